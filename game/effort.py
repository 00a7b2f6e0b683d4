"""The effort game of Liu, Wang and Zuazua (arXiv 2411.11793), in all four of its kinds.

Efforts are shaped (clients, rounds). In round t, client i is paid λ·s̄ᵗ·sᵢᵗ, where s̄ is the
ρ-weighted mean effort, and bears the cost α·s or α·s².
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from compiled import kernel
from game.arrays import Floats


@dataclass(frozen=True, eq=False)
class Workers:
    """The clients: weights ρ (raw sizes are normalized), cost rates α, and bounds on effort."""

    weight: Floats
    cost_rate: Floats
    min_effort: Floats
    max_effort: Floats

    def __post_init__(self) -> None:
        for name in ("weight", "cost_rate", "min_effort", "max_effort"):
            column = np.array(getattr(self, name), dtype=np.float64)
            if column.ndim != 1 or column.shape != np.shape(self.weight):
                raise ValueError(f"{name} must hold one number for each client.")
            if not np.all(np.isfinite(column) & (column >= 0)):
                raise ValueError(f"Every {name} must be finite and at least 0.")
            object.__setattr__(self, name, column)
        if not (self.weight.all() and self.cost_rate.all()):
            raise ValueError("Every weight and cost_rate must be above 0.")
        if (self.max_effort < self.min_effort).any() or not self.max_effort.any():
            raise ValueError("Every max_effort must be at least min_effort, and one above 0.")
        object.__setattr__(self, "weight", self.weight / self.weight.sum())


@dataclass(frozen=True)
class EffortGame:
    """The workers under the reward factor λ.

    The bounds hold for each round's effort if `strategies` is stationary, and else for its total.
    """

    workers: Workers
    factor: float
    rounds: int = 1
    strategies: Literal["stationary", "total-budget"] = "stationary"
    cost: Literal["quadratic", "linear"] = "quadratic"

    def __post_init__(self) -> None:
        if not 0 <= self.factor <= 1e100:
            raise ValueError(f"The reward factor must be between 0 and 1e100, not {self.factor}.")
        if self.rounds < 1:
            raise ValueError(f"The game needs at least 1 round, not {self.rounds}.")
        if self.strategies not in ("stationary", "total-budget"):
            raise ValueError(f"Strategies are stationary or total-budget, not {self.strategies!r}.")
        if self.cost not in ("quadratic", "linear"):
            raise ValueError(f"The cost is quadratic or linear, not {self.cost!r}.")

    def payments(self, efforts: Floats) -> Floats:
        """What each client is paid over all rounds."""
        return self.factor * efforts @ (self.workers.weight @ efforts)

    def costs(self, efforts: Floats) -> Floats:
        """What each client spends over all rounds."""
        power = 2 if self.cost == "quadratic" else 1
        return self.workers.cost_rate * (efforts**power).sum(axis=1)

    def payoffs(self, efforts: Floats) -> Floats:
        """Pᵢ, payment less cost."""
        return self.payments(efforts) - self.costs(efforts)

    def potential(self, efforts: Floats) -> float:
        """The weighted potential: a lone deviation changes it by ρᵢ times the change in Pᵢ."""
        weighted = self.workers.weight[:, None] * efforts
        rewards = self.factor / 2 * ((weighted**2).sum() + (weighted.sum(axis=0) ** 2).sum())
        return float(rewards - self.workers.weight @ self.costs(efforts))

    def deviation_gain(self, efforts: Floats) -> float:
        """The most that any one client could gain by changing its effort. 0 at an equilibrium."""
        return self._respond(np.array(efforts, dtype=np.float64, order="C"), move=False)[0]

    def sweep(self, efforts: Floats) -> float:
        """Let each client in turn take its best response, in place. Returns the largest move."""
        return self._respond(efforts, move=True)[1]

    def _respond(self, efforts: Floats, *, move: bool) -> tuple[float, float]:
        workers, quadratic = self.workers, self.cost == "quadratic"
        return _respond(
            efforts,
            self.factor * workers.weight,
            workers.cost_rate * quadratic,
            workers.cost_rate * (not quadratic),
            workers.min_effort,
            workers.max_effort,
            self.strategies == "stationary",
            move,
        )


@kernel
def _respond(
    efforts: Floats,
    influence: Floats,
    quadratic_cost: Floats,
    linear_cost: Floats,
    least: Floats,
    most: Floats,
    stationary: bool,
    move: bool,
) -> tuple[float, float]:
    """The largest gain and the largest move of a best response. `influence` is λρ."""
    clients, rounds = efforts.shape
    price, slope, best = np.zeros(rounds), np.zeros(rounds), np.zeros(rounds)
    for i in range(clients):
        for t in range(rounds):
            price[t] += influence[i] * efforts[i, t]
    largest_gain = largest_move = 0.0
    for i in range(clients):
        # Given the others, the client's payoff is Σ slope·s + curvature·s².
        curvature = influence[i] - quadratic_cost[i]
        for t in range(rounds):
            slope[t] = price[t] - influence[i] * efforts[i, t] - linear_cost[i]
        if stationary:
            best[:] = _best_level(slope.sum() / rounds, curvature, least[i], most[i])
        else:
            _best_spread(slope, curvature, least[i], most[i], best)
        gain = 0.0
        for t in range(rounds):
            gain += (best[t] - efforts[i, t]) * (slope[t] + curvature * (best[t] + efforts[i, t]))
        largest_gain = max(largest_gain, gain)
        if move and (gain > 0 or curvature < 0):
            for t in range(rounds):
                largest_move = max(largest_move, abs(best[t] - efforts[i, t]))
                price[t] += influence[i] * (best[t] - efforts[i, t])
                efforts[i, t] = best[t]
    return largest_gain, largest_move


@kernel
def _best_level(slope: float, curvature: float, least: float, most: float) -> float:
    """The s in [least, most] that maximizes slope·s + curvature·s²."""
    if curvature < 0:
        return min(max(slope / (-2 * curvature), least), most)
    return most if slope + curvature * (least + most) > 0 else least


@kernel
def _best_spread(slope: Floats, curvature: float, least: float, most: float, best: Floats) -> None:
    """The same over all rounds, when the bounds hold for the total."""
    if curvature >= 0:  # A convex payoff peaks in a corner: everything in the best-paid round.
        best[:] = 0
        best[slope.argmax()] = _best_level(slope.max(), curvature, least, most)
        return
    for t in range(len(best)):  # Only quadratic costs are concave, so no slope is negative.
        best[t] = slope[t] / (-2 * curvature)
    total = min(max(best.sum(), least), most)
    # Water-filling: shift all rounds alike until those above zero add up to the total.
    shift, before = -np.inf, len(best) + 1
    while True:
        excess, active = -total, 0
        for wish in best:
            if wish > shift:
                excess, active = excess + wish, active + 1
        if active >= before or not active:
            break
        shift, before = excess / active, active
    for t in range(len(best)):
        best[t] = max(best[t] - shift, 0.0)
