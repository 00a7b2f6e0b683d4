"""The defender's search in games that are too large to enumerate.

A step estimates what protecting each client is worth, repacks the budget by knapsack in many
slightly different ways, and races those sets against the best so far on common signals.
"""

from math import ceil

import numpy as np

from game.arrays import Floats, Mask
from game.knapsack import best_sets, pack
from game.paper import ratio_greedy
from game.protection import Game
from game.sampling import attack_rates, balanced_errors, mean_damages, protection_gains

_STEPS = 5
_PROPOSALS = 24
_PROBES = 256
_HEAT, _LAST_HEAT, _FINAL = 24, 160, 1000
_MOST_FLAGS = 10_000_000


def local_search(game: Game, rng: np.random.Generator, effort: float) -> Mask:
    """The best set found. The first descent starts from the greedy set, and others at random."""
    greedy = ratio_greedy(game)
    if game.interchangeable or not game.damage.any():
        return greedy
    starts = [greedy, *(_race(game, _random_sets(game, rng), rng) for _ in range(ceil(effort) - 1))]
    leaders = [greedy]
    for protected in starts:
        for _ in range(ceil(_STEPS * min(effort, 1))):
            protected = _race(game, [protected, *_proposals(game, protected, rng)], rng)
            leaders.append(protected)
    # A short race can be won by luck, so all that ever led meet again in a long one.
    final = min(ceil(_FINAL * effort), _MOST_FLAGS // game.size)
    return _race(game, leaders, rng, _LAST_HEAT, final)


def _random_sets(game: Game, rng: np.random.Generator) -> list[Mask]:
    orders = rng.random((_PROPOSALS, game.size))
    return [pack(order, game.defense_cost, game.defense_budget) for order in orders]


def _proposals(game: Game, protected: Mask, rng: np.random.Generator) -> Mask:
    """Sets that look good if the attacker keeps its habits, under varied guesses and noise."""
    # Every client must be seen under both signals, however accurate the real channel is.
    signals = protected ^ balanced_errors(game, _PROBES, np.clip(game.accuracy, 0.06, 0.94), rng)
    rates = attack_rates(signals, game.forgetful.solve(signals))
    # Freed budget goes to the clients that are attacked only sometimes.
    marginal = (rates * (1 - rates)).sum(axis=0) + 1e-9
    price = (marginal @ game.damage) / max(marginal @ game.attack_cost, 1e-200)
    column = (_PROPOSALS, 1)
    gains = protection_gains(game, rates, price * rng.uniform(0, 1.2, column))

    cost = game.defense_cost
    typical = np.abs(gains).sum(axis=1, keepdims=True) * cost / max(cost.sum(), 1e-200)
    inertia = 2 * rng.random(column) ** 2 * (protected - 0.5)
    noise = 2 * rng.random(column) ** 2 * rng.standard_normal(gains.shape)
    values = gains + typical * (inertia + noise)
    # Estimates at the margin miss what one large client changes, so some sets flip one by force.
    forced = rng.choice(game.size, _PROPOSALS // 3, p=game.damage / game.damage.sum())
    force = np.abs(values).sum(axis=1).max()
    values[np.arange(len(forced)), forced] = np.where(protected[forced], -force, force)
    return best_sets(values, cost, game.defense_budget)


def _race(
    game: Game,
    sets: list[Mask],
    rng: np.random.Generator,
    samples: int = _HEAT,
    last_samples: int = _LAST_HEAT,
) -> Mask:
    """The best of `sets`. Each heat keeps the first set and the best quarter, on more signals."""
    field = np.array(list({mask.tobytes(): mask for mask in sets}.values()))
    score = np.zeros(len(field))

    def heat(count: int) -> Floats:
        return count * mean_damages(game, field, balanced_errors(game, count, game.accuracy, rng))

    while len(field) > 3:
        score += heat(samples)
        kept = np.append(0, 1 + score[1:].argsort(kind="stable")[: max(2, len(field) // 4)])
        field, score, samples = field[kept], score[kept], 3 * samples
    return field[(score + heat(last_samples)).argmin()] if len(field) > 1 else field[0]
