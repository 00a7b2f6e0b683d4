"""Lengths, angles and averages of the rows of an (n, parameters) matrix.

Sums of squares are float64, so neither a huge nor a tiny update distorts them.
"""

import numpy as np
from numpy.typing import NDArray

from compiled import kernel, kernel_with
from strategies.contract import Floats

Doubles = NDArray[np.float64]

_NEGLIGIBLE = 1e-20
"""A shorter vector has no direction: scaling it up would overflow float32."""


@kernel_with(fastmath={"reassoc", "contract"})
def norms(rows: Floats) -> Doubles:
    """‖gᵢ‖."""
    result = np.empty(len(rows))
    for i in range(len(rows)):
        total = 0.0
        for j in range(rows.shape[1]):
            total += np.float64(rows[i, j]) ** 2
        result[i] = np.sqrt(total)
    return result


@kernel_with(fastmath={"reassoc", "contract"})
def distances(rows: Floats, point: Floats) -> Doubles:
    """‖gᵢ − point‖."""
    result = np.empty(len(rows))
    for i in range(len(rows)):
        total = 0.0
        for j in range(rows.shape[1]):
            total += np.float64(rows[i, j] - point[j]) ** 2
        result[i] = np.sqrt(total)
    return result


def norm(vector: Floats) -> float:
    """‖vector‖."""
    return float(norms(vector[None])[0])


def inverse(lengths: Doubles | float) -> Doubles:
    """1 / length, and 0 for a vector without direction."""
    return (lengths > _NEGLIGIBLE) / np.maximum(lengths, _NEGLIGIBLE)


def directions(rows: Floats) -> Floats:
    """Each row at length 1, or zeros if it has no direction."""
    return rows * inverse(norms(rows)).astype(np.float32)[:, None]


def unit(vector: Floats) -> Floats:
    """The direction of `vector`, or zeros if it has none."""
    direction: Floats = directions(vector[None])[0]
    return direction


def cosines(rows: Floats, lengths: Doubles, reference: Floats) -> Doubles:
    """cos(gᵢ, reference), and 0 where either has no direction."""
    return (rows @ unit(reference)) * inverse(lengths)


def squared_distances(rows: Floats) -> Doubles:
    """(n, n): ‖gᵢ − gⱼ‖²."""
    gram = (rows @ rows.T).astype(np.float64)
    squares = gram.diagonal()
    return np.maximum(squares[:, None] + squares - 2 * gram, 0)


def shrinkage(lengths: Doubles, radius: float) -> Doubles:
    """min(1, radius / length)."""
    return np.divide(radius, lengths, out=np.ones_like(lengths), where=lengths > radius)


def middle(values: np.ndarray) -> float:
    """The median of a vector, at a tenth of `np.median`'s cost per call."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


@kernel
def weighted_median(values: Doubles, weights: Doubles) -> float:
    """The least value that has half of the weight at or below it."""
    half, below = weights.sum() * (0.5 - 1e-9), 0.0
    for index in values.argsort():
        below += weights[index]
        if below >= half:
            break
    return float(values[index])


def combine(rows: Floats, coefficients: np.ndarray) -> Floats:
    """Σ cᵢgᵢ."""
    return coefficients.astype(np.float32, copy=False) @ rows


def average(rows: Floats, weights: np.ndarray, scales: np.ndarray | float = 1.0) -> Floats | None:
    """Σ wᵢsᵢgᵢ / Σ wᵢ, or None when no row has any weight."""
    total = weights.sum()
    return combine(rows, weights / total * scales) if total > 0 else None


def lowest(scores: np.ndarray, count: int) -> Floats:
    """1 for the `count` lowest scores and 0 for the rest. Ties go to the earlier row."""
    chosen = np.zeros(len(scores), np.float32)
    chosen[np.argsort(scores, kind="stable")[:count]] = 1
    return chosen
