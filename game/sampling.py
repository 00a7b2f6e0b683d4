"""Monte Carlo over signals: what the searches of large games are built from."""

import numpy as np

from game.arrays import Floats, Mask
from game.protection import Game

_CELLS = 1 << 22


def balanced_errors(game: Game, samples: int, accuracy: float, rng: np.random.Generator) -> Mask:
    """Which flags the channel gets wrong, shaped (samples, K).

    Each client gets its expected number of errors, which removes most of an estimate's variance.
    """
    ranks = np.arange(samples) + rng.random((game.size, 1))
    return np.ascontiguousarray(rng.permuted(ranks >= accuracy * samples, axis=1).T)


def mean_damages(game: Game, sets: Mask, errors: Mask) -> Floats:
    """H(x) for each row of `sets`, estimated with the same channel errors for all."""
    means = []
    for batch in np.array_split(sets, min(len(sets), 1 + len(sets) * errors.size // _CELLS)):
        attacked = game.forgetful.solve((batch[:, None] ^ errors).reshape(-1, game.size))
        counts = attacked.reshape(len(batch), *errors.shape).sum(axis=1, dtype=np.int32)
        means.append((counts * game.exposure(batch)).sum(axis=1) / len(errors))
    return np.concatenate(means)


def attack_rates(signals: Mask, attacked: Mask) -> Floats:
    """How often each client was attacked when it looked open (row 0) and protected (row 1)."""
    seen = np.array([~signals, signals])
    return (seen & attacked).sum(axis=1) / np.maximum(seen.sum(axis=1), 1)


def protection_gains(game: Game, rates: Floats, price: Floats | float) -> Floats:
    """The damage that protecting each client would save, given its `attack_rates`.

    An attack that is deterred frees budget, which does `price` damage a unit elsewhere.
    """
    q, elsewhere = game.accuracy, price * game.attack_cost
    if_open, if_protected = q * rates[0] + (1 - q) * rates[1], q * rates[1] + (1 - q) * rates[0]
    return if_open * (game.damage - elsewhere) - if_protected * (
        game.damage * (1 - game.strength) - elsewhere
    )
