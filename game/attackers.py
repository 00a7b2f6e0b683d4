"""How an attacker picks its targets from this round's signal. None of them sees the truth."""

from collections.abc import Callable

import numpy as np

from game.arrays import Floats, Mask
from game.knapsack import allowance
from game.protection import Game, Turn

Attacker = Callable[[Game, Mask, Turn], Mask]

_RATES = np.linspace(0, 1, 33)


def bayesian(game: Game, signal: Mask, turn: Turn, *, exact: bool = True) -> Mask:
    """The paper's attacker. `exact=False` keeps it to the greedy route of Algorithm 1."""
    return game.forgetful.solve(np.array([signal], dtype=bool), exact=exact)[0]


def single(game: Game, signal: Mask, turn: Turn) -> Mask:
    """The one affordable client with the highest estimated value."""
    looks_open, looks_protected = game.values(game.prior)
    affordable = game.attack_cost <= allowance(game.attack_budget)
    value = np.where(signal, looks_protected, looks_open) * affordable
    return (np.arange(game.size) == value.argmax()) & (value > 0)


def learning(game: Game, signal: Mask, turn: Turn) -> Mask:
    """Like `bayesian`, but its prior for each client is the rate that past signals suggest."""
    seen = turn.state.get("seen", np.zeros(game.size))
    rounds = turn.state.get("rounds", np.zeros(1))
    turn.state.update(seen=seen + signal, rounds=rounds + 1)
    prior = estimated_rates(game, seen, float(rounds[0]))
    return game.knapsack(prior).solve(np.array([signal], dtype=bool))[0]


def estimated_rates(game: Game, seen: Floats, rounds: float) -> Floats:
    """The posterior mean of each client's rate of protection, after `seen` positive signals.

    The prior has mean π₀. It favors "never" and "always", and spreads the rest evenly between.
    """
    spread = min(game.prior, 1 - game.prior)
    prior = np.full(len(_RATES), spread / len(_RATES) + 1e-12)
    prior[0] += 1 - game.prior - spread / 2
    prior[-1] += game.prior - spread / 2
    accuracy = min(game.accuracy, 1 - 1e-12)
    positive = 1 - accuracy + (2 * accuracy - 1) * _RATES
    evidence = seen[:, None] * np.log(positive / (1 - positive)) + rounds * np.log(1 - positive)
    belief = prior * np.exp(np.maximum(evidence - evidence.max(axis=1, keepdims=True), -100))
    return belief @ _RATES / belief.sum(axis=1)


ATTACKERS: dict[str, Attacker] = {"bayesian": bayesian, "single": single, "learning": learning}
