"""Nash equilibria of the effort game, and the factors at which they change."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from game.arrays import Floats
from game.effort import EffortGame, Workers

_SAME = 1e-12
_MOST_SWEEPS = 100_000


@dataclass(frozen=True)
class Thresholds:
    """The landmarks of the stationary game with quadratic costs."""

    activation: float
    """λ₁. Below it every client does its least."""
    critical: float
    """λ*, where effort pays for the effort that it calls forth."""
    saturation: float
    """λ₂. Above it every client does its most."""
    before_jump: float
    """c₁. If there is a jump, mean effort approaches it from below λ*."""
    after_jump: float
    """c₂, the same from above."""

    @property
    def jump(self) -> float | None:
        """λ*, or None when effort rises without a jump."""
        return self.critical if self.before_jump < self.after_jump else None


@dataclass(frozen=True)
class Equilibrium:
    """Efforts shaped (clients, rounds), with the proof of how good an equilibrium they are."""

    efforts: Floats
    deviation_gain: float
    unique: bool | None
    """None when no other equilibrium was found, but none can be ruled out."""


def thresholds(workers: Workers) -> Thresholds:
    """λ₁, λ*, λ₂, c₁ and c₂. Clients that have no choice of effort set neither λ₁ nor λ₂."""
    rho, alpha = workers.weight, workers.cost_rate
    least, most = workers.min_effort, workers.max_effort
    working, free = most > 0, least < most
    reach = (alpha / rho)[working]
    # At λ = min α/ρ one term is 1 already, and no term has reached its pole.
    critical = brentq(lambda f: (f / (2 * reach - f)).sum() - 1, 0, reach.min(), xtol=1e-300)

    def turning_points(efforts: Floats) -> Floats:
        return 2 * (alpha * efforts)[free] / (rho @ efforts + (rho * efforts)[free])

    activation = turning_points(least).min() if free.any() and least.any() else critical
    saturation = turning_points(most).max() if free.any() else critical
    stretch = (2 * alpha / critical - rho)[working]
    bounds = (least[working] * stretch).max(), (most[working] * stretch).min()
    return Thresholds(*map(float, (activation, critical, saturation, *bounds)))


def stationary_efforts(workers: Workers, factor: float) -> Floats:
    """Each client's effort with quadratic costs, as one root in s̄. Of several, the highest."""
    rho, least, most = workers.weight, workers.min_effort, workers.max_effort
    concave = workers.cost_rate > factor * rho
    response = factor / np.where(concave, 2 * workers.cost_rate - factor * rho, np.inf)
    floor = np.where(concave, least, most)  # A convex payoff rises all the way.

    def efforts(mean: float) -> Floats:
        return np.minimum(np.maximum(response * mean, floor), most)

    def surplus(log_mean: float) -> float:
        """Never rises. At λ* it is flat across the jump, where the margin selects the top."""
        mean = np.exp(log_mean)
        return float(rho @ efforts(mean) / mean - 1 + _SAME)

    top = float(rho @ most)
    high = np.log(top)
    low = np.log(float(rho @ floor)) if floor.any() else high - 200
    if surplus(high) >= 0:
        return efforts(top)
    if surplus(low) <= 0:
        return floor
    return efforts(np.exp(brentq(surplus, low, high, xtol=1e-14, maxiter=500)))


def equilibrium(game: EffortGame) -> Equilibrium:
    """A Nash equilibrium of any kind of game. Of those found, the one with the most potential."""
    if game.cost == "quadratic" and (game.strategies == "stationary" or game.rounds == 1):
        levels = stationary_efforts(game.workers, game.factor)
        efforts = np.repeat(levels[:, None], game.rounds, axis=1)
        return Equilibrium(efforts, game.deviation_gain(efforts), _root_is_unique(game, levels))
    found = [_settle(game, start) for start in _starts(game)]
    efforts = max(found, key=game.potential)
    # Rounds are alike, so reordering those of an uneven equilibrium gives another one.
    others = [*found, np.roll(efforts, 1, axis=1)]
    unique: bool | None = all(np.allclose(efforts, o, atol=1e-7 * efforts.max()) for o in others)
    concave = game.cost == "quadratic" and game.factor < thresholds(game.workers).critical
    if unique and not (concave or game.strategies == "stationary" or game.rounds == 1):
        unique = None
    return Equilibrium(efforts, game.deviation_gain(efforts), unique)


def _root_is_unique(game: EffortGame, levels: Floats) -> bool:
    """There are others at the jump, and where all could as well stay at zero effort."""
    workers = game.workers
    jump = thresholds(workers).jump
    if jump is not None and abs(game.factor / jump - 1) <= 2 * _SAME:
        return False
    idle = np.zeros((len(levels), game.rounds))
    return bool(workers.min_effort.any() or not levels.any() or game.deviation_gain(idle) > 0)


def _starts(game: EffortGame) -> list[Floats]:
    """Least and most effort. Efforts are complements, so stationary equilibria lie in between."""
    workers = game.workers
    even = np.ones(game.rounds) / (1 if game.strategies == "stationary" else game.rounds)
    starts = [np.outer(workers.min_effort, even), np.outer(workers.max_effort, even)]
    if game.strategies == "total-budget":
        starts.append(np.outer(workers.max_effort, np.arange(game.rounds) == 0))
    return starts


def _settle(game: EffortGame, efforts: Floats) -> Floats:
    """Best-response sweeps, which never lower the potential, until nobody moves."""
    for _ in range(_MOST_SWEEPS):
        if game.sweep(efforts) <= _SAME * game.workers.max_effort.max():
            break
    return efforts
