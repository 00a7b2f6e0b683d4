"""Distributions over affordable sets, against an attacker who knows the distribution.

A mixture is a dictionary of arrays, so that it can live in a placement's state: either `sets`
with their `cumulative` chances, or a `score` for each client, from which `draw` builds sets.
"""

from collections.abc import Mapping
from math import ceil

import numpy as np
from numpy.typing import NDArray

from game.arrays import Floats, Mask
from game.exact import affordable_sets, subset_sums, to_masks
from game.knapsack import allowance, best_sets
from game.protection import Game
from game.sampling import attack_rates, balanced_errors, protection_gains

MINIMAX_CLIENTS = 8

_GAP = 0.002
_MOST_ITERATIONS = 5000
_STEPS = 30
_DRAWS = 48
_FIRST_SCORE = 5.0
_STEP_SIZE = 2.0


def plan_mixture(game: Game, rng: np.random.Generator, effort: float) -> dict[str, NDArray]:
    """The minimax distribution in tiny games, and tuned scores in all others."""
    if game.interchangeable:
        return {"score": np.full(game.size, _FIRST_SCORE)}
    if game.size > MINIMAX_CLIENTS:
        return {"score": _tuned_scores(game, rng, ceil(_STEPS * effort))}
    sets, chances = minimax_mixture(game)
    return {"sets": sets, "cumulative": chances.cumsum()}


def draw(game: Game, mixture: Mapping[str, NDArray], count: int, rng: np.random.Generator) -> Mask:
    """`count` independent sets.

    With scores, a set is the best knapsack after fresh noise is added to each client's value per
    unit of cost. So it is always affordable, and no short list of sets exists to be recognized.
    """
    if "sets" in mixture:
        rows = mixture["cumulative"][:-1].searchsorted(rng.random(count), side="right")
        return mixture["sets"][rows].astype(bool)
    density = np.maximum(mixture["score"] + rng.standard_normal((count, game.size)), 1e-3)
    values = density * np.maximum(game.defense_cost, 1e-100)
    return best_sets(values, game.defense_cost, game.defense_budget)


def minimax_mixture(game: Game) -> tuple[Mask, Floats]:
    """The affordable sets and their chances, within 0.2% of the least damage that can be secured.

    This attacker also knows which clients are protected together. The game is zero-sum, so both
    sides run regret matching (CFR+) until their best replies bracket its value that closely.
    """
    everything = to_masks(np.arange(1 << game.size), game.size)
    sets = everything[affordable_sets(game)]
    left = allowance(game.attack_budget) - subset_sums(game.attack_cost)
    full = (everything | (game.attack_cost > left[:, None])).all(axis=1)
    attacks = everything[(left >= 0) & full].astype(float)
    exposure = game.exposure(sets)
    channel = np.where(everything[:, None] == sets, game.accuracy, 1 - game.accuracy).prod(axis=2)

    def payoff_of_attacks(chances: Floats) -> Floats:
        return channel @ (chances[:, None] * exposure) @ attacks.T

    def damage_of_sets(targets: Floats) -> Floats:
        return (channel.T @ targets * exposure).sum(axis=1)

    defender, attacker = np.zeros(len(sets)), np.zeros((len(everything), len(attacks)))
    mean_chances, mean_targets = np.zeros(len(sets)), np.zeros(everything.shape)
    chances, replies = _in_proportion(defender), _in_proportion(attacker)
    for iteration in range(1, _MOST_ITERATIONS + 1):
        payoff = payoff_of_attacks(chances)
        attacker = np.maximum(attacker + payoff - (payoff * replies).sum(axis=1, keepdims=True), 0)
        replies = _in_proportion(attacker)
        targets = replies @ attacks
        damage = damage_of_sets(targets)
        defender = np.maximum(defender + damage @ chances - damage, 0)
        chances = _in_proportion(defender)
        newest = 3 / (iteration + 2)
        mean_chances += newest * (chances - mean_chances)
        mean_targets += newest * (targets - mean_targets)
        if iteration % 10 == 0:
            upper = payoff_of_attacks(mean_chances).max(axis=1).sum()
            if upper <= (1 + _GAP) * damage_of_sets(mean_targets).min():
                break
    # Chances this small are what the average remembers of its first iterations.
    used = mean_chances > 1e-6
    return sets[used], mean_chances[used] / mean_chances[used].sum()


def _in_proportion(regrets: Floats) -> Floats:
    weights = regrets + 1e-200
    return weights / weights.sum(axis=-1, keepdims=True)


def _tuned_scores(game: Game, rng: np.random.Generator, steps: int) -> Floats:
    """Follow the perturbed leader: a score sums what protecting the client would have saved."""
    cost = game.defense_cost
    scores = [np.full(game.size, _FIRST_SCORE)]
    for step in range(steps):
        sets = draw(game, {"score": scores[-1]}, _DRAWS, rng)
        prior = sets.mean(axis=0).clip(0.01, 0.99)
        # Every client must be seen under both signals, however accurate the real channel is.
        signals = sets ^ balanced_errors(game, _DRAWS, min(max(game.accuracy, 0.1), 0.9), rng)
        rates = attack_rates(signals, game.knapsack(prior).solve(signals))
        marginal = rates * (1 - rates) + 1e-9
        price = (marginal * game.values(prior)).sum() / ((marginal @ game.attack_cost).sum() or 1)
        gains = np.where(cost > 0, protection_gains(game, rates, price), 0)
        undecided = prior * (1 - prior)
        typical = (undecided @ np.abs(gains)) / ((undecided @ cost) or 1) or 1
        change = gains / np.maximum(cost, 1e-100) / typical
        scores.append(scores[-1] + _STEP_SIZE / np.sqrt(step + 1) * change)
    return np.mean(scores[len(scores) // 2 :], axis=0)
