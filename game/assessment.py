"""What a placement is worth: its expected damage against both kinds of attacker."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from game.arrays import Floats, Mask
from game.attackers import Attacker, bayesian, learning
from game.exact import attack_chances
from game.knapsack import EXACT_CLIENTS
from game.placements import Placement
from game.protection import Game, Turn, observe

_BATCHES = 20


@dataclass(frozen=True)
class Outcome:
    """Expected damage a round against one attacker. The standard error is 0 when it is exact."""

    damage: float
    standard_error: float
    attack_chance: Floats


@dataclass(frozen=True)
class Assessment:
    """How often each client is protected, and what the two attackers then achieve."""

    protection_chance: Floats
    forgetful: Outcome
    learning: Outcome


def assess_sets(game: Game, sets: Mask, rng: np.random.Generator) -> Assessment:
    """Assess independent draws of a placement, or its one fixed set, on fresh signals.

    The attacker who learns has watched for long enough to know each client's rate of protection.
    """
    rates = sets.mean(axis=0)
    learned = game.knapsack(game.prior if game.accuracy == 0.5 else rates)
    fixed = bool((sets == sets[0]).all())
    if fixed:
        sets = np.broadcast_to(sets[0], (5 * sample_size(game), game.size))
    signals = observe(sets, game.accuracy, rng)
    if not fixed:
        outcomes = (_sampled(game, sets, k.solve(signals)) for k in (game.forgetful, learned))
        return Assessment(rates, *outcomes)
    if game.size <= EXACT_CLIENTS:
        forgetful = _exact(game, sets[0], attack_chances(game, sets[0]))
    else:
        forgetful = _sampled(game, sets, game.forgetful.solve(signals))
    # Once the set is known, the signal adds nothing, so any one signal gives the reply.
    return Assessment(rates, forgetful, _exact(game, sets[0], learned.solve(signals[:1])[0]))


def assess_play(
    game: Game, placement: Placement, state: dict[str, NDArray], rng: np.random.Generator
) -> Assessment:
    """Assess a placement that may react to feedback, by playing it against each attacker.

    `state` is left as the placement has it after playing the forgetful one.
    """
    rounds = sample_size(game)
    sets, attacked = play(game, placement, bayesian, rounds, rng, state)
    if (sets == sets[0]).all():
        return assess_sets(game, sets, rng)
    against_learning = _sampled(game, *play(game, placement, learning, rounds, rng, {}), _BATCHES)
    return Assessment(sets.mean(axis=0), _sampled(game, sets, attacked, _BATCHES), against_learning)


def play(
    game: Game,
    placement: Placement,
    attacker: Attacker,
    rounds: int,
    rng: np.random.Generator,
    state: dict[str, NDArray],
) -> tuple[Mask, Mask]:
    """Who was protected and who was attacked in each round, as in training without reshuffles."""
    protected, attacked = np.zeros((2, rounds, game.size), dtype=bool)
    feedback = None
    memory: dict[str, NDArray] = {}
    for row in range(rounds):
        protected[row] = placement(game, Turn(row + 1, rng, state, feedback))
        signal = observe(protected[row], game.accuracy, rng)
        attacked[row] = attacker(game, signal, Turn(row + 1, rng, memory))
        feedback = observe(attacked[row], game.accuracy, rng)
    return protected, attacked


def sample_size(game: Game) -> int:
    """Rounds to sample. Large games need fewer, as their damage varies less for its size."""
    return min(max(1_000_000 // game.size, 200), 4000)


def _exact(game: Game, protected: Mask, chance: Floats | Mask) -> Outcome:
    return Outcome(float(game.exposure(protected) @ chance), 0.0, chance.astype(float))


def _sampled(game: Game, sets: Mask, attacked: Mask, batches: int | None = None) -> Outcome:
    """Rounds that depend on each other get their standard error from the means of `batches`."""
    damages = np.einsum("rk,k->r", attacked & ~sets, game.damage)
    damages += np.einsum("rk,k->r", attacked & sets, game.damage) * (1 - game.strength)
    means = np.array([b.mean() for b in np.array_split(damages, batches)]) if batches else damages
    error = (means - means[0]).std(ddof=1) / np.sqrt(len(means))
    return Outcome(float(damages.mean()), float(error), attacked.mean(axis=0))
