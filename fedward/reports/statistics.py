"""Estimates over seeds. Whatever the seeds cannot tell is NaN."""

from collections.abc import Mapping
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

Floats = NDArray[np.float64]

_RESAMPLES = 4000


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float = nan
    low: float = nan
    high: float = nan


def mean_and_sd(values: ArrayLike) -> tuple[float, float]:
    """The mean and the sample standard deviation."""
    x = np.asarray(values, float)
    return float(x.mean()) if x.size else nan, float(x.std(ddof=1)) if x.size > 1 else nan


def interquartile_mean(values: ArrayLike) -> Estimate:
    """The mean without the lowest and highest ⌊n/4⌋ values, with a percentile bootstrap."""
    x = np.sort(np.asarray(values, float))
    if len(x) < 2:
        return Estimate(*x)
    middle = slice(len(x) // 4, len(x) - len(x) // 4)
    resampled = np.sort(x[_resamples(len(x))], axis=1)[:, middle].mean(axis=1)
    return Estimate(float(x[middle].mean()), *np.quantile(resampled, [0.025, 0.975]))


def pair(ours: Mapping[int, float], theirs: Mapping[int, float]) -> tuple[Floats, Floats]:
    """The values on the seeds that both have."""
    seeds = sorted(ours.keys() & theirs.keys())
    return np.array([ours[s] for s in seeds]), np.array([theirs[s] for s in seeds])


def paired_difference(ours: Floats, theirs: Floats) -> Estimate:
    """Mean of ours − theirs, with Student's interval: a bootstrap on few seeds is too narrow."""
    mean, sd = mean_and_sd(ours - theirs)
    half = _half_width(sd, len(ours))
    return Estimate(mean, mean - half, mean + half)


def paired_share(ours: Floats, theirs: Floats) -> Estimate:
    """r = mean(ours) / mean(theirs), with Student's interval on (ours − r·theirs) / mean(theirs).

    A share of a baseline that is not positive means nothing.
    """
    if not len(ours) or theirs.mean() <= 0:
        return Estimate()
    share = float(ours.mean() / theirs.mean())
    _, sd = mean_and_sd((ours - share * theirs) / theirs.mean())
    half = _half_width(sd, len(ours))
    return Estimate(share, share - half, share + half)


def first_reaching(rounds: Floats, returns: Floats, target: float) -> float:
    """The first round whose return is at least `target`, or infinity."""
    return float(rounds[returns >= target].min(initial=np.inf))


def band(curves: list[tuple[Floats, Floats]], points: int) -> tuple[Floats, Floats, Floats]:
    """Rounds, mean and sd over curves, each first averaged within at most `points` windows."""
    rounds = np.unique(np.concatenate([x for x, _ in curves]))
    window = np.arange(len(rounds)) // max(1, -(-len(rounds) // points))
    windows = len(np.unique(window))

    def averaged(x: Floats, y: Floats) -> np.ma.MaskedArray:
        which = window[np.searchsorted(rounds, x)]
        return np.ma.divide(np.bincount(which, y, windows), np.bincount(which, None, windows))

    each = np.ma.stack([averaged(x, y) for x, y in curves])
    sd = each.std(axis=0, ddof=1).filled(0) if len(curves) > 1 else np.zeros(windows)
    return averaged(rounds, rounds).filled(nan), each.mean(axis=0).filled(nan), sd


def _half_width(sd: float, n: int) -> float:
    return float(stdtrit(n - 1, 0.975) * sd / np.sqrt(n)) if n > 1 else nan


def _resamples(n: int) -> NDArray[np.int32]:
    """Seeded, so that equal results give equal tables."""
    return np.random.default_rng(0).integers(n, size=(_RESAMPLES, n), dtype=np.int32)
