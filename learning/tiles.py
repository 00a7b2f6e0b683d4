"""Per-client gradients in batched torch.

Each client's steps are cut into tiles of one fixed length, and only its last tile is padded. A
tile has its own row of weights, so one backward pass gives a gradient per tile, and a client's
gradient is the sum of its tiles' in order. No shape and no order of summation depends on the
other clients, so neither does any bit of the result.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from compiled import kernel
from learning.contract import Floats, Integers

ALIGNMENT = 32
"""Tile lengths and rows of weights are multiples of this, so no kernel has a scalar remainder."""

Objective = Callable[[Tensor, slice], Tensor]
"""(a row of weights per tile, which tiles) to a term for each step, as (tiles, 1, time)."""


class Tiles:
    """The tiling of n clients' steps."""

    def __init__(self, steps: Integers, length: int, *, chunk_steps: int) -> None:
        self._steps, self._length = steps, -(-length // ALIGNMENT) * ALIGNMENT
        self._owners = np.repeat(np.arange(len(steps)), -(-steps // self._length))
        self._most = max(1, chunk_steps // self._length)

    def pack(self, values: Floats) -> Tensor:
        """(steps, features) or (steps,) as (tiles, features, time), padded with zeros."""
        columns = values.reshape(len(values), -1)
        return torch.from_numpy(_pack(columns, self._steps, len(self._owners), self._length))

    def gradients(self, objective: Objective, weights: Floats, shares: Tensor) -> Floats:
        """Each client's gradient of Σ share · term, at shared weights or at a row for each."""
        totals = np.zeros((len(self._steps), weights.shape[-1]), np.float32)
        for chunk, rows in self._chunks(weights):
            with torch.enable_grad():
                terms = objective(rows.requires_grad_(), chunk)
                (gradient,) = torch.autograd.grad((terms * shares[chunk]).sum(), rows)
            _accumulate(totals, self._owners[chunk], gradient.contiguous().numpy())
        return totals

    @torch.no_grad()
    def terms(self, objective: Objective, weights: Floats) -> Tensor:
        """The objective at every step."""
        return torch.cat([objective(rows, chunk) for chunk, rows in self._chunks(weights)])

    def _chunks(self, weights: Floats) -> Iterator[tuple[slice, Tensor]]:
        """Runs of tiles whose activations fit in the cache, with their rows of weights."""
        size, tiles = weights.shape[-1], len(self._owners)
        count = -(-tiles // -(-tiles // self._most))
        for start in range(0, tiles, count):
            owners = self._owners[start : start + count]
            if weights.ndim == 1:
                rows = torch.tensor(weights).expand(len(owners), size)
            else:
                rows = torch.empty(len(owners), size + -size % ALIGNMENT)[:, :size]
                rows.numpy()[:] = weights[owners]
            yield slice(start, start + count), rows


@kernel
def _pack(values: Floats, steps: Integers, tiles: int, length: int) -> Floats:
    packed = np.zeros((tiles, values.shape[1], length), np.float32)
    tile, first = 0, 0
    for count in steps:
        for start in range(first, first + count, length):
            part = values[start : min(start + length, first + count)]
            for feature in range(values.shape[1]):
                for time in range(len(part)):
                    packed[tile, feature, time] = part[time, feature]
            tile += 1
        first += count
    return packed


@kernel
def _accumulate(totals: Floats, owners: Integers, rows: Floats) -> None:
    for row, owner in enumerate(owners):
        for i in range(rows.shape[1]):
            totals[owner, i] += rows[row, i]
