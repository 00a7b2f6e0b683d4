"""What the rest of fedward sees of learning: flat float32 vectors in, flat vectors out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]
State = dict[str, np.ndarray]
"""Arrays that outlive a round, by name. They are checkpointed."""


class Play(IntEnum):
    """How an action is chosen from the policy's distribution."""

    SAMPLE = 0
    GREEDY = 1
    FLIP = 2
    RANDOM = 3


@dataclass(frozen=True)
class Layout:
    """Where everything sits in the flat parameter vector."""

    shapes: Mapping[str, tuple[int, ...]]
    """Each tensor's shape, in the vector's order."""
    tensors: Mapping[str, slice]
    blocks: Mapping[str, slice]
    """Parts of unlike scale that are defended apart: `actor` first, then any others."""
    size: int


@dataclass(frozen=True)
class Jobs:
    """One round of work for n clients. Negative ids are the server's own trusted workers."""

    round: int
    clients: Integers
    keys: Keys
    """The only source of each client's randomness in this round."""
    efforts: Integers
    """Episodes, or rollout fragments."""
    plays: Mapping[int, Play] = field(default_factory=dict)
    """By client id, for those that do not sample honestly."""
    rewards: Mapping[int, Callable[[Floats], Floats]] = field(default_factory=dict)
    """By client id, an elementwise change to the rewards that the client learns from."""


@dataclass(frozen=True)
class Results:
    """What n clients made of their jobs."""

    updates: Floats
    """(n, parameters), pointing uphill. Its expectation does not depend on the effort."""
    steps: Integers
    returns: Floats
    """Mean true return of the episodes that ended in this round, NaN where none did."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    loss: Callable[[Floats], Floats] | None = None
    """The surrogate loss of (m, parameters) candidate models on this round's experience."""


class Optimizer(Protocol):
    """The server's step. Its whole memory is `state`, which is checkpointed and restored."""

    state: State

    def preview(self, parameters: Floats, updates: Floats) -> Floats:
        """The models that each of (m, parameters) updates would lead to. Changes nothing."""

    def step(self, parameters: Floats, update: Floats) -> Floats:
        """The next model. Model and state stay finite for any update of magnitude below 1e15."""


class Learner(Protocol):
    """One algorithm on one task. A client's result never depends on who shares its batch."""

    layout: Layout
    period: int
    """Clients start fresh episodes in rounds 1, period + 1, and so on. 1 keeps no state."""

    def initial(self, key: int) -> Floats:
        """The untrained model."""

    def train(self, parameters: Floats, jobs: Jobs, *, with_loss: bool = False) -> Results:
        """Collect experience and compute each client's update."""

    def evaluate(self, parameters: Floats, keys: Keys, play: Play = Play.SAMPLE) -> Floats:
        """The return of one whole episode per key. Leaves the clients' episodes alone."""

    def optimizer(self) -> Optimizer:
        """A new server optimizer."""

    def close(self) -> None:
        """Close every environment that was opened."""
