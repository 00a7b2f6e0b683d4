"""The compiled forward pass of a multilayer perceptron, vectorized across lanes."""

import numpy as np

from compiled import kernel
from learning.arithmetic import polynomial
from learning.contract import Floats, Integers

VECTOR = 8
"""Lanes come in multiples of this, to fill vector registers."""
LARGEST_INPUT = 10.0
"""Normalized observations are clipped to this many deviations."""

_TANH_ABOVE = tuple(
    np.array([78, 75075, 18378360, 1571349780, 45831035250, 316234143225], np.float32)
)
_TANH_BELOW = tuple(
    np.array([1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225], np.float32)
)


@kernel
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, cut after 12 terms: within 1e-6, and it vectorizes."""
    x = min(max(x, np.float32(-8)), np.float32(8))
    return x * polynomial(_TANH_ABOVE, x * x) / polynomial(_TANH_BELOW, x * x)


@kernel
def workspace(sizes: Integers, lanes: int) -> Floats:
    """Room for the activations of every layer. The caller writes inputs to the first rows."""
    return np.zeros((sizes.sum(), -(-lanes // VECTOR) * VECTOR), np.float32)


@kernel
def forward(weights: Floats, sizes: Integers, tanh: bool, rows: Floats) -> None:
    """Fill a `workspace` from its first rows to its last, which are the outputs."""
    lanes, first, at = rows.shape[1], 0, 0
    for layer in range(len(sizes) - 1):
        inputs, outputs = sizes[layer], sizes[layer + 1]
        for unit in range(outputs):
            row = np.uint64(first + inputs + unit)
            bias = weights[at + inputs * outputs + unit]
            for lane in range(lanes):
                rows[row, lane] = bias
            # Four inputs to a pass keep the sum in a register for longer.
            for i in range(0, inputs - 3, 4):
                w, x = at + unit * inputs + i, np.uint64(first + i)
                a, b, c, d = weights[w], weights[w + 1], weights[w + 2], weights[w + 3]
                for lane in range(lanes):
                    rows[row, lane] += (a * rows[x, lane] + b * rows[x + np.uint64(1), lane]) + (
                        c * rows[x + np.uint64(2), lane] + d * rows[x + np.uint64(3), lane]
                    )
            for i in range(inputs - inputs % 4, inputs):
                a, x = weights[at + unit * inputs + i], np.uint64(first + i)
                for lane in range(lanes):
                    rows[row, lane] += a * rows[x, lane]
        first, at = first + inputs, at + (inputs + 1) * outputs
        if layer < len(sizes) - 2:
            activate(rows[first : first + outputs].reshape(-1), tanh)


@kernel
def activate(values: Floats, tanh: bool) -> None:
    """Apply tanh or ReLU to a vector, in place."""
    if tanh:
        for i in range(len(values)):
            values[i] = _tanh(values[i])
    else:
        for i in range(len(values)):
            values[i] = max(values[i], np.float32(0))


@kernel
def predict(weights: Floats, sizes: Integers, tanh: bool, inputs: Floats) -> Floats:
    """(outputs, n) for (n, features) inputs."""
    outputs = np.empty((sizes[-1], len(inputs)), np.float32)
    rows = workspace(sizes, min(len(inputs), 64))
    for start in range(0, len(inputs), 64):
        lanes = min(64, len(inputs) - start)
        for lane in range(lanes):
            for feature in range(sizes[0]):
                rows[feature, lane] = inputs[start + lane, feature]
        forward(weights, sizes, tanh, rows)
        for output in range(sizes[-1]):
            for lane in range(lanes):
                outputs[output, start + lane] = rows[len(rows) - sizes[-1] + output, lane]
    return outputs


@kernel
def normalize(values: Floats, mean: Floats, deviation: Floats) -> Floats:
    """(n, features) values as clipped deviations from the mean."""
    scores, limit = np.empty_like(values), np.float32(LARGEST_INPUT)
    for row in range(len(values)):
        for i in range(len(mean)):
            scores[row, i] = min(max((values[row, i] - mean[i]) / deviation[i], -limit), limit)
    return scores
