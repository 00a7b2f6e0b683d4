"""A perceptron as one operation for autograd, with compiled passes in both directions.

With layers this small, torch's time goes into moving activations, not into arithmetic. Here a
tile passes through all layers while it is in the cache. Tiles have one shape, so the order of
every sum is fixed.
"""

from typing import Any

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  Numba's BLAS. Limits on threads reach it once loaded.
import torch
from torch import Tensor

from compiled import kernel, kernel_with
from learning.contract import Floats, Integers
from learning.inference import activate, forward, workspace

_FEW_WEIGHTS = 1000
"""Up to this many, plain loops are faster than calls to BLAS."""

# Sums over time vectorize only if they may be reordered.
_summing = kernel_with(fastmath={"reassoc"})


class FusedPerceptron(torch.autograd.Function):
    """(tiles, outputs, time) from (tiles, features, time). Only the weights get a gradient."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, inputs: Tensor, sizes: Integers, tanh: bool) -> Tensor:
        matrix = weights.detach().contiguous().numpy()
        rows = _activations(matrix, sizes, tanh, inputs.numpy())
        ctx.arguments = (matrix, sizes, tanh, rows)
        return torch.from_numpy(rows[:, -sizes[-1] :].copy())

    @staticmethod
    def backward(ctx: Any, *pulls: Tensor) -> tuple[Tensor, None, None, None]:
        weights, sizes, tanh, rows = ctx.arguments
        gradients = _gradients(weights, sizes, tanh, rows, pulls[0].contiguous().numpy())
        return torch.from_numpy(gradients), None, None, None


@kernel
def _copy(source: Floats, target: Floats) -> None:
    for row in range(len(source)):
        for time in range(source.shape[1]):
            target[row, time] = source[row, time]


@kernel
def _activations(weights: Floats, sizes: Integers, tanh: bool, inputs: Floats) -> Floats:
    """A filled `workspace` for each tile."""
    rows = np.empty((len(inputs), sizes.sum(), inputs.shape[2]), np.float32)
    for tile in range(len(inputs)):
        _copy(inputs[tile], rows[tile])
        if weights.shape[1] <= _FEW_WEIGHTS:
            forward(weights[tile], sizes, tanh, rows[tile])
        else:
            _forward_by_blas(weights[tile], sizes, tanh, rows[tile])
    return rows


@kernel
def _forward_by_blas(weights: Floats, sizes: Integers, tanh: bool, rows: Floats) -> None:
    first = at = 0
    for layer in range(len(sizes) - 1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        x, y = rows[first : first + inputs], rows[first + inputs : first + inputs + outputs]
        np.dot(weights[at : at + inputs * outputs].reshape(outputs, inputs), x, y)
        for unit in range(outputs):
            bias = weights[at + inputs * outputs + unit]
            for time in range(rows.shape[1]):
                y[unit, time] += bias
        first, at = first + inputs, at + (inputs + 1) * outputs
        if layer < len(sizes) - 2:
            activate(y.reshape(-1), tanh)


@kernel
def _gradients(
    weights: Floats, sizes: Integers, tanh: bool, rows: Floats, output_pulls: Floats
) -> Floats:
    pulls, gradients = workspace(sizes, rows.shape[2]), np.empty_like(weights)
    for tile in range(len(rows)):
        _copy(output_pulls[tile], pulls[-sizes[-1] :])
        _backward(weights[tile], sizes, tanh, rows[tile], pulls, gradients[tile])
    return gradients


@_summing
def _backward(
    weights: Floats, sizes: Integers, tanh: bool, rows: Floats, pulls: Floats, gradient: Floats
) -> None:
    """`pulls` has the shape of `rows`: the objective's derivative by each unit's input."""
    few, above, at = len(weights) <= _FEW_WEIGHTS, len(rows), len(weights)
    for layer in range(len(sizes) - 2, -1, -1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        above, at = above - outputs, at - (inputs + 1) * outputs
        x, below = rows[above - inputs : above], pulls[above - inputs : above]
        y, span = pulls[above : above + outputs], slice(at, at + inputs * outputs)
        for unit in range(outputs):
            total = np.float32(0)
            for time in range(y.shape[1]):
                total += y[unit, time]
            gradient[span.stop + unit] = total
        _slopes(y, x, gradient[span].reshape(outputs, inputs), few)
        if layer:
            _pull_back(weights[span].reshape(outputs, inputs), y, below, few)
            for i in range(inputs):
                for time in range(x.shape[1]):
                    value = x[i, time]
                    slope = np.float32(1) - value * value if tanh else np.float32(value > 0)
                    below[i, time] *= slope


@_summing
def _slopes(y: Floats, x: Floats, out: Floats, few: bool) -> None:
    """out = y xᵀ."""
    if not few:
        np.dot(y, x.T, out)
        return
    for unit in range(len(y)):
        for i in range(len(x)):
            total = np.float32(0)
            for time in range(x.shape[1]):
                total += y[unit, time] * x[i, time]
            out[unit, i] = total


@kernel
def _pull_back(matrix: Floats, y: Floats, out: Floats, few: bool) -> None:
    """out = matrixᵀ y."""
    if not few:
        np.dot(matrix.T, y, out)
        return
    for i in range(len(out)):
        for time in range(y.shape[1]):
            out[i, time] = 0
        for unit in range(len(y)):
            weight = matrix[unit, i]
            for time in range(y.shape[1]):
                out[i, time] += weight * y[unit, time]
