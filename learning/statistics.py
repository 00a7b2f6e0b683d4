"""Shared running means and deviations, learned through updates that a defense can judge.

A client reports its moments in units of the shared deviation. An honest update is then of order 1
for any task, and the server can bound what one round may change.
"""

import numpy as np

from learning.contract import Floats, Integers
from learning.inference import LARGEST_INPUT

LARGEST = 1e9
DEVIATION_RANGE = (1e-3, LARGEST)


def initial(size: int) -> Floats:
    """Means of 0, then deviations of 1."""
    return np.repeat(np.array([0, 1], np.float32), size)


def updates(scores: Floats, steps: Integers) -> Floats:
    """Each client's mean of z, then of z² − 1, for (steps, size) normalized values z."""
    moments = np.add.reduceat(np.hstack([scores, scores * scores - 1]), steps.cumsum() - steps)
    return np.divide(moments, steps[:, None], dtype=np.float32)


def move(statistics: Floats, updates: Floats, step: int) -> Floats:
    """A running average that forgets the first rounds soon, and later changes ever less."""
    rate = max(4 / (step + 7), 1e-3)
    (mean, deviation), (shift, growth) = np.split(statistics, 2), np.split(updates, 2, axis=-1)
    mean = mean + rate * deviation * shift.clip(-LARGEST_INPUT, LARGEST_INPUT)
    deviation = deviation * np.sqrt(1 + rate * growth.clip(-1, LARGEST_INPUT**2 - 1))
    return np.concatenate([mean, deviation.clip(*DEVIATION_RANGE)], axis=-1)


def loss(statistics: Floats, values: Floats) -> np.ndarray:
    """The normal negative log likelihood of each of (steps, size) values, per dimension."""
    mean, deviation = np.split(statistics.astype(np.float64), 2)
    return (0.5 * ((values - mean) / deviation) ** 2 + np.log(deviation)).mean(axis=1)
