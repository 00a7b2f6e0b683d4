"""What an aggregation rule and a guard are given, and what they give back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from game.arrays import Mask
from learning.contract import Floats, Integers, State

LARGEST_VALUE = 1e12
"""Replies beyond this magnitude are dropped, so squared norms stay finite in float32."""


@dataclass(frozen=True)
class Trusted:
    """The server's own experience in this round."""

    updates: Floats
    """(m, parameters): m independent updates of one unit of effort each."""
    loss: Callable[[Floats], Floats] | None = None
    """The server's loss after stepping along each of (k, parameters) candidate updates."""

    @property
    def update(self) -> Floats:
        """g₀."""
        mean: Floats = self.updates.mean(axis=0)
        return mean


@dataclass
class Context:
    """All that a rule knows besides the n updates, whose rows are in the order of `clients`."""

    clients: Integers
    """Ids that stay the same for the whole run: 0, 1, 2 and so on. Some may be absent."""
    weights: Floats
    """From the server's own table, never from a reply. They sum to 1."""
    rng: np.random.Generator
    round: int = 1
    assumed_attackers: int | None = None
    """f as the user set it, or None to let the rule choose."""
    trusted: Trusted | None = None
    """Present when the rule declares `trusted = "required"` or, if possible, `"optional"`."""
    state: State = field(default_factory=dict)
    """Arrays that the rule keeps between rounds. Checkpointed."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Numbers that the rule wants recorded for this round."""
    accepted: Floats | None = None
    """Set by a rule that singles clients out: each one's say, from 0 (excluded) to 1 (full)."""
    other_blocks: Mapping[str, Floats] = field(default_factory=dict)
    """`accepted` in the blocks of the model that are judged already. The policy's comes last."""


class Rule(Protocol):
    """An aggregator or a step before one. It must not write to `updates`."""

    def __call__(self, updates: Floats, context: Context, /) -> Floats | None:
        """A vector (the aggregate), a matrix (for the next step), or None to trust nobody."""


class Replay(Protocol):
    """Recomputes the updates that honest clients would have sent in this round."""

    def __call__(self, clients: Integers, nudged: bool = False) -> Floats:
        """With `nudged`, from the next float32 model up, to show what rounding alone can do."""


@dataclass
class Inspection:
    """All that a guard knows besides the n updates. It never holds the red team's truth."""

    clients: Integers
    protected: Mask
    """Which of the n rows the defense budget pays to check."""
    names: list[str]
    blocks: Mapping[str, slice]
    rng: np.random.Generator
    round: int = 1
    efforts: Integers | None = None
    trusted: Trusted | None = None
    replay: Replay | None = None
    """For a guard that declares `replays`."""
    state: State = field(default_factory=dict)


class Guard(Protocol):
    """A check on protected clients. Its attribute `strength`, if any, is its measured δ."""

    def __call__(self, updates: Floats, inspection: Inspection, /) -> Mask:
        """The rows that raise an alarm. Alarms on unprotected rows are ignored."""
