"""The protection game: who can do what, what the attacker sees, and what it then believes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from game.arrays import Floats, Mask
from game.knapsack import Knapsack, favor_earlier


@dataclass(frozen=True, eq=False)
class Game:
    """K clients, two budgets, the signal's accuracy q and the guard's strength δ."""

    damage: Floats
    defense_cost: Floats
    attack_cost: Floats
    defense_budget: float
    attack_budget: float
    accuracy: float
    strength: float

    def __post_init__(self) -> None:
        for name in ("damage", "defense_cost", "attack_cost"):
            column = np.array(getattr(self, name), dtype=np.float64)
            if column.ndim != 1 or not column.size or column.shape != np.shape(self.damage):
                raise ValueError(f"{name} must hold one number for each client, and at least one.")
            if not np.all(np.isfinite(column) & (column >= 0)):
                raise ValueError(f"Every {name} must be finite and at least 0.")
            object.__setattr__(self, name, column)
        for name in ("defense_budget", "attack_budget"):
            if not 0 <= (budget := getattr(self, name)) < np.inf:
                label = name.replace("_", " ")
                raise ValueError(f"The {label} must be finite and at least 0, not {budget}.")
        if not 0 < self.accuracy <= 1:
            raise ValueError(f"The accuracy must be above 0 and at most 1, not {self.accuracy}.")
        if not 0 <= self.strength <= 1:
            raise ValueError(f"The strength must be between 0 and 1, not {self.strength}.")

    @classmethod
    def from_shares(
        cls,
        damage: ArrayLike,
        defense_cost: ArrayLike,
        attack_cost: ArrayLike,
        *,
        defense_share: float,
        attack_share: float,
        accuracy: float,
        strength: float,
    ) -> Self:
        """The game whose budgets are these shares of the total costs."""
        harm, defense, attack = (np.asarray(c, float) for c in (damage, defense_cost, attack_cost))
        budgets = float(defense_share * defense.sum()), float(attack_share * attack.sum())
        return cls(harm, defense, attack, *budgets, accuracy, strength)

    @property
    def size(self) -> int:
        """K, the number of clients."""
        return len(self.damage)

    @property
    def interchangeable(self) -> bool:
        """Whether all clients are alike."""
        return not np.ptp([self.damage, self.defense_cost, self.attack_cost], axis=1).any()

    @cached_property
    def prior(self) -> float:
        """π₀, the attacker's belief that any one client is protected."""
        total = float(self.defense_cost.sum())
        return 1.0 if self.defense_budget >= total else self.defense_budget / total

    @cached_property
    def forgetful(self) -> Knapsack:
        """The problem of the paper's attacker, whose prior is always π₀."""
        return self.knapsack(self.prior)

    def values(self, prior: Floats | float) -> Floats:
        """w·(1 − δ·posterior), shaped (2, K): if the client looks open, and if it does not."""
        return favor_earlier(self.damage * (1 - self.strength * posterior(prior, self.accuracy)))

    def knapsack(self, prior: Floats | float) -> Knapsack:
        """Equation 4, for an attacker with this prior."""
        return Knapsack.of(self.values(prior).reshape(1, -1), self.attack_cost, self.attack_budget)

    def exposure(self, protected: Mask) -> Floats:
        """w·(1 − δx), the expected damage of an attack on each client."""
        return self.damage * (1 - self.strength * protected)


@dataclass(frozen=True)
class Turn:
    """What a placement or an attacker gets in one round, beside the game."""

    round: int
    rng: np.random.Generator
    state: dict[str, NDArray]
    """All that the player remembers. It is checkpointed, and emptied at a reshuffle."""
    feedback: Mask | None = None
    """Last round's noisy "was attacked" flags. None in the first round after a reshuffle."""


def observe(truth: Mask, accuracy: float, rng: np.random.Generator) -> Mask:
    """The symmetric channel: each flag is seen correctly with probability `accuracy`."""
    return truth ^ (rng.random(truth.shape) >= accuracy)


def posterior(prior: Floats | float, accuracy: float) -> Floats:
    """Equations 1 and 2: P(protected | signal), with a row for signal 0 and one for signal 1."""
    if accuracy == 1:  # A perfect signal overrules any prior, also where Bayes' rule gives 0/0.
        return np.array([[0.0], [1.0]])
    if_protected = np.array([[1 - accuracy], [accuracy]])
    joint = if_protected * prior
    return joint / (joint + (1 - if_protected) * (1 - prior))
