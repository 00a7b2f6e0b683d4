"""The two kinds of action space, described without Gymnasium."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from learning.contract import Floats

WIDEST_BOUND = 1e6
"""A bound beyond this, such as the largest float, is taken to mean that there is no scale."""


@dataclass(frozen=True)
class Discrete:
    """The actions `start` to `start + size - 1`. The policy gives a logit for each."""

    size: int
    start: int = 0


@dataclass(frozen=True)
class Box:
    """Real actions. The policy works in units in which each bounded dimension is [−1, 1]."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: tuple[int, ...]
    integer: bool = False

    @property
    def size(self) -> int:
        """The number of dimensions."""
        return math.prod(self.shape)

    @cached_property
    def units(self) -> tuple[Floats, Floats]:
        """The center and the radius that turn the policy's units into the environment's."""
        low, high = np.array(self.low), np.array(self.high)
        has_low, has_high = np.abs(low) < WIDEST_BOUND, np.abs(high) < WIDEST_BOUND
        low = np.where(has_low, low, np.where(has_high, high - 2, -1))
        high = np.where(has_high, high, low + 2)
        return ((high + low) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)


Actions = Discrete | Box
