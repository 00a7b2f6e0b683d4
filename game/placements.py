"""How the server picks whom to protect in a round. Every set is within the defense budget."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from annotated_types import Interval

from game.arrays import Floats, Mask
from game.exact import exact_search
from game.knapsack import EXACT_CLIENTS, pack
from game.mixture import draw, plan_mixture
from game.paper import paper_search, ratio_greedy
from game.protection import Game, Turn
from game.search import local_search

Placement = Callable[[Game, Turn], Mask]
Effort = Annotated[float, Interval(ge=0.1, le=1000)]


def none(game: Game, turn: Turn) -> Mask:
    """Protect nobody."""
    return np.zeros(game.size, dtype=bool)


def random(game: Game, turn: Turn) -> Mask:
    """Fill the budget in a new random order each round."""
    return pack(turn.rng.random(game.size), game.defense_cost, game.defense_budget)


def greedy(game: Game, turn: Turn) -> Mask:
    """Fill the budget by damage per unit of defense cost."""
    return _kept(turn, lambda: ratio_greedy(game))


def ucb(game: Game, turn: Turn, *, c: Annotated[float, Interval(ge=0)] = 1.0) -> Mask:
    """Equation 6: rank by damage times an upper bound on the rate of being attacked."""
    attacks, rounds = _tally(game, turn)
    bound = attacks / rounds + c * np.sqrt(np.log(rounds + 1) / rounds) if rounds else 1.0
    return pack(game.damage * bound, game.defense_cost, game.defense_budget)


def thompson(game: Game, turn: Turn) -> Mask:
    """Equation 7: rank by damage times a draw from the Beta posterior of that rate."""
    attacks, rounds = _tally(game, turn)
    rate = turn.rng.beta(1 + attacks, 1 + rounds - attacks)
    return pack(game.damage * rate, game.defense_cost, game.defense_budget)


def stackelberg_paper(
    game: Game, turn: Turn, *, candidates: Annotated[int, Interval(ge=0, le=10_000)] = 200
) -> Mask:
    """The paper's Monte Carlo search, with this many random candidates above 15 clients."""
    return _kept(turn, lambda: paper_search(game, turn.rng, candidates))


def stackelberg(game: Game, turn: Turn, *, effort: Effort = 1.0) -> Mask:
    """The best fixed set: exact up to 20 clients, then searched for longer with more `effort`."""
    if game.size <= EXACT_CLIENTS:
        return _kept(turn, lambda: exact_search(game))
    return _kept(turn, lambda: local_search(game, turn.rng, effort))


def stackelberg_mixed(game: Game, turn: Turn, *, effort: Effort = 1.0) -> Mask:
    """A secret draw each round, from the distribution that best resists an attacker who learns."""
    if "score" not in turn.state and "sets" not in turn.state:
        turn.state.update(plan_mixture(game, turn.rng, effort))
    return draw(game, turn.state, 1, turn.rng)[0]


def _kept(turn: Turn, plan: Callable[[], Mask]) -> Mask:
    """Plan once, and keep the set until the state is emptied."""
    if "protected" not in turn.state:
        turn.state["protected"] = plan()
    return turn.state["protected"].astype(bool)


def _tally(game: Game, turn: Turn) -> tuple[Floats, float]:
    """Count in this round's feedback: each client's reported attacks, and the rounds observed."""
    attacks = turn.state.get("attacks", np.zeros(game.size))
    rounds = turn.state.get("rounds", np.zeros(1))
    if turn.feedback is not None:
        attacks, rounds = attacks + turn.feedback, rounds + 1
        turn.state.update(attacks=attacks, rounds=rounds)
    return attacks, float(rounds[0])


PLACEMENTS: dict[str, Placement] = {
    "none": none,
    "random": random,
    "ucb": ucb,
    "thompson": thompson,
    "greedy": greedy,
    "stackelberg-paper": stackelberg_paper,
    "stackelberg": stackelberg,
    "stackelberg-mixed": stackelberg_mixed,
}
