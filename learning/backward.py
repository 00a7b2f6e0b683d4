"""A small perceptron as one operation for autograd, with a compiled backward pass.

With a few inputs and outputs, torch's time goes into moving activations, not into arithmetic.
Here a tile's activations stay in the first-level cache, and the backward pass computes them anew.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from learning.compiled import kernel
from learning.contract import Floats, Integers
from learning.inference import forward, workspace

LARGEST_FUSED = 1000
"""Beyond this many weights, torch's matrix products are faster."""


class FusedPerceptron(torch.autograd.Function):
    """(tiles, outputs, time) from (tiles, features, time). Only the weights get a gradient."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, inputs: Tensor, sizes: Integers, tanh: bool) -> Tensor:
        ctx.arguments = (weights.detach().contiguous().numpy(), sizes, tanh, inputs.numpy())
        return torch.from_numpy(_outputs(*ctx.arguments))

    @staticmethod
    def backward(ctx: Any, *pulls: Tensor) -> tuple[Tensor, None, None, None]:
        weights, sizes, tanh, inputs = ctx.arguments
        gradients = _gradients(weights, sizes, tanh, inputs, pulls[0].contiguous().numpy())
        return torch.from_numpy(gradients), None, None, None


@kernel
def _copy(source: Floats, target: Floats) -> None:
    for row in range(len(source)):
        for time in range(source.shape[1]):
            target[row, time] = source[row, time]


@kernel
def _outputs(weights: Floats, sizes: Integers, tanh: bool, inputs: Floats) -> Floats:
    rows = workspace(sizes, inputs.shape[2])
    outputs = np.empty((len(inputs), sizes[-1], inputs.shape[2]), np.float32)
    for tile in range(len(inputs)):
        _copy(inputs[tile], rows)
        forward(weights[tile], sizes, tanh, rows)
        _copy(rows[-sizes[-1] :], outputs[tile])
    return outputs


@kernel
def _gradients(
    weights: Floats, sizes: Integers, tanh: bool, inputs: Floats, output_pulls: Floats
) -> Floats:
    rows, pulls = workspace(sizes, inputs.shape[2]), workspace(sizes, inputs.shape[2])
    gradients = np.empty_like(weights)
    for tile in range(len(inputs)):
        _copy(inputs[tile], rows)
        forward(weights[tile], sizes, tanh, rows)
        _copy(output_pulls[tile], pulls[-sizes[-1] :])
        _backward(weights[tile], sizes, tanh, rows, pulls, gradients[tile])
    return gradients


# Sums over time vectorize only if reordered. Tiles have one length, so the order never varies.
@numba.njit(cache=True, error_model="numpy", fastmath={"reassoc"})
def _backward(
    weights: Floats, sizes: Integers, tanh: bool, rows: Floats, pulls: Floats, gradient: Floats
) -> None:
    """`pulls` has the shape of `rows`: the objective's derivative by each unit's input."""
    times, above, at = rows.shape[1], len(rows), len(weights)
    for layer in range(len(sizes) - 2, -1, -1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        above, at = above - outputs, at - (inputs + 1) * outputs
        for unit in range(outputs):
            y, total = np.uint64(above + unit), np.float32(0)
            for time in range(times):
                total += pulls[y, time]
            gradient[at + inputs * outputs + unit] = total
            for i in range(inputs):
                x, total = np.uint64(above - inputs + i), np.float32(0)
                for time in range(times):
                    total += pulls[y, time] * rows[x, time]
                gradient[at + unit * inputs + i] = total
        for i in range(inputs if layer else 0):
            x = np.uint64(above - inputs + i)
            for time in range(times):
                pulls[x, time] = 0
            for unit in range(outputs):
                y, weight = np.uint64(above + unit), weights[at + unit * inputs + i]
                for time in range(times):
                    pulls[x, time] += weight * pulls[y, time]
            for time in range(times):
                value = rows[x, time]
                pulls[x, time] *= np.float32(1) - value * value if tanh else np.float32(value > 0)
