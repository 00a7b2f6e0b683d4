"""The paper's two defender searches (section 4.3), kept as the baseline that they are."""

import numpy as np

from game.arrays import Floats, Mask
from game.exact import affordable_sets, every_reply, to_masks
from game.knapsack import pack
from game.protection import Game, observe

_ENUMERATED_CLIENTS = 15
_PILOT, _MOST_SAMPLES = 100, 1000
_ERROR, _Z = 0.02, 1.96


def ratio_greedy(game: Game) -> Mask:
    """Pack by damage per unit of defense cost."""
    ratio = game.damage / np.maximum(game.defense_cost, 1e-200)
    return pack(ratio, game.defense_cost, game.defense_budget)


def paper_search(game: Game, rng: np.random.Generator, candidates: int) -> Mask:
    """The best by Monte Carlo: of all sets up to 15 clients, else of greedy and random ones."""
    errors = observe(np.zeros((_MOST_SAMPLES, game.size), dtype=bool), game.accuracy, rng)
    if game.size <= _ENUMERATED_CLIENTS:
        sets = list(to_masks(np.flatnonzero(affordable_sets(game)), game.size))
        replies, bits = to_masks(every_reply(game), game.size), 1 << np.arange(game.size)
    else:
        orders = (rng.random(game.size) for _ in range(candidates))
        sets = [ratio_greedy(game)]
        sets += [pack(order, game.defense_cost, game.defense_budget) for order in orders]

    def damages(protected: Mask, start: int, stop: int) -> Floats:
        signals = protected ^ errors[start:stop]
        if game.size <= _ENUMERATED_CLIENTS:
            return replies[signals @ bits] @ game.exposure(protected)
        return game.forgetful.solve(signals) @ game.exposure(protected)

    def estimate(protected: Mask) -> float:
        pilot = damages(protected, 0, _PILOT)
        needed = int(min(_MOST_SAMPLES, np.ceil((_Z * pilot.std() / _ERROR) ** 2)))
        return float(np.concatenate((pilot, damages(protected, _PILOT, needed))).mean())

    return min(sets, key=estimate)
