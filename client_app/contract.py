"""What an attack is given, and where in a client's round it strikes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from learning.contract import Floats

Stage = Literal["actions", "rewards", "update", "collusion"]
Attack = Callable[..., Any]
"""By stage, with options as keyword-only parameters:

- `actions`: `(scene) -> Play`
- `rewards`: `(rewards, scene) -> rewards`, elementwise
- `update`, the default: `(update, scene) -> update`
- `collusion`: `(honest updates, scene) -> the update that every colluder sends`
"""

A = TypeVar("A")


@dataclass(frozen=True)
class Scene:
    """What the attacker knows."""

    strength: float
    """η·w / w_ref for this client. Colluders get η."""
    tensors: Mapping[str, slice]
    blocks: Mapping[str, slice]
    rng: np.random.Generator
    round: int = 1
    aggregate: Callable[[Floats], Floats] | None = None
    """Colluders only: what the deployed rule would make of the round if they all sent this."""


def stage(name: Stage) -> Callable[[A], A]:
    """Mark a function or class as an attack on that stage."""

    def mark(attack: A) -> A:
        attack.stage = name  # type: ignore[attr-defined]
        return attack

    return mark


def stage_of(attack: Attack) -> Stage:
    """Where `attack` strikes."""
    return getattr(attack, "stage", "update")
