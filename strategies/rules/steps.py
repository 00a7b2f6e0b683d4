"""Steps that go before a rule: a matrix in, a matrix out."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from strategies.contract import Context, Floats
from strategies.rules.geometry import combine, middle, norms, shrinkage, squared_distances
from strategies.rules.traits import MAJORITY, declares


@declares(step=True)
def clip(updates: Floats, context: Context, *, factor: PositiveFloat = 2.0) -> Floats:
    """Shorten each update to at most `factor` times the median norm."""
    lengths = norms(updates)
    scales = shrinkage(lengths, factor * middle(lengths))
    return updates if scales.min() == 1 else updates * scales.astype(np.float32)[:, None]


@declares(step=True, least_clients=MAJORITY)
def nnm(updates: Floats, context: Context) -> Floats:
    """Nearest-neighbor mixing: each update becomes the mean of its n − f nearest, itself too."""
    count = len(updates) - MAJORITY.attackers(context)
    nearest = np.argsort(squared_distances(updates), axis=1, kind="stable")[:, :count]
    mixing = np.zeros((len(updates), len(updates)), np.float32)
    np.put_along_axis(mixing, nearest, 1 / count, axis=1)
    return combine(updates, mixing)


@dataclass(frozen=True)
class Bucket:
    """Shuffle the updates and average them in groups of `size`."""

    size: PositiveInt = 2
    step: ClassVar[bool] = True

    def __call__(self, updates: Floats, context: Context) -> Floats:
        order = context.rng.permutation(len(updates))
        groups = [order[start : start + self.size] for start in range(0, len(order), self.size)]
        means = np.empty((len(groups), updates.shape[1]), np.float32)
        for mean, group in zip(means, groups, strict=True):
            np.matmul(np.full(len(group), 1 / len(group), np.float32), updates[group], out=mean)
        context.weights = np.add.reduceat(context.weights[order], range(0, len(order), self.size))
        return means

    def rows_for(self, rows: int) -> int:
        """The fewest updates that make `rows` groups."""
        return (rows - 1) * self.size + 1
