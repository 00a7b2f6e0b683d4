"""Rules that trust the updates nearest to the others."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from strategies.contract import Context, Floats
from strategies.rules.columns import column_mean_around_median, column_median
from strategies.rules.geometry import (
    Doubles,
    average,
    combine,
    distances,
    inverse,
    lowest,
    middle,
    norm,
    shrinkage,
    squared_distances,
)
from strategies.rules.traits import Quorum, declares, share_of

Iterations = Annotated[int, Field(ge=1, le=1000)]

_KRUM = Quorum(2, 3)
_BULYAN = Quorum(4, 3)


def fedgreed(
    updates: Floats, context: Context, *, keep: Annotated[float, Field(gt=0, le=1)] = 0.7
) -> Floats | None:
    """The mean of the updates nearest the coordinate median (FRL-CDPS, equations 9 and 10)."""
    count = max(1, share_of(len(updates), keep))
    context.accepted = lowest(distances(updates, column_median(updates)), count)
    return average(updates, context.weights * context.accepted)


@declares(least_clients=_KRUM)
def krum(updates: Floats, context: Context) -> Floats:
    """The one update nearest to its n − f − 2 nearest neighbors."""
    context.accepted = lowest(_krum_scores(updates, _KRUM.attackers(context)), 1)
    chosen: Floats = updates[context.accepted.argmax()].copy()
    return chosen


@declares(least_clients=_KRUM)
def multi_krum(
    updates: Floats, context: Context, *, count: PositiveInt | None = None
) -> Floats | None:
    """The mean of the `count` updates with the best Krum scores, by default n − f."""
    attackers = _KRUM.attackers(context)
    context.accepted = lowest(_krum_scores(updates, attackers), count or len(updates) - attackers)
    return average(updates, context.weights * context.accepted)


@declares(least_clients=_BULYAN)
def bulyan(updates: Floats, context: Context) -> Floats:
    """Of the n − 2f best by Krum, the mean of each coordinate's n − 4f most central values.

    As in Flower, one Multi-Krum pass selects. The original runs Krum once for every selection.
    """
    attackers = _BULYAN.attackers(context)
    context.accepted = lowest(_krum_scores(updates, attackers), len(updates) - 2 * attackers)
    chosen = np.flatnonzero(context.accepted)
    return column_mean_around_median(updates, chosen, len(updates) - 4 * attackers)


def geometric_median(
    updates: Floats,
    context: Context,
    *,
    iterations: Iterations = 50,
    tolerance: PositiveFloat = 1e-3,
) -> Floats:
    """The point with the least weighted sum of distances to the updates.

    Weiszfeld's iteration, with Vardi and Zhang's step for a point that sits on an update. It stops
    when the updates' net pull, a weighted mean of unit vectors, is shorter than `tolerance`.
    """
    point = column_median(updates)
    for _ in range(iterations):
        pulls = context.weights * inverse(distances(updates, point))
        target = average(updates, pulls)
        if target is None:
            break
        force = norm(target - point) * pulls.sum()
        anchored = context.weights[pulls == 0].sum()
        if force <= anchored + tolerance:
            break
        point = target + np.float32(anchored / force) * (point - target)
    return point


def centered_clip(
    updates: Floats, context: Context, *, factor: PositiveFloat = 1.0, iterations: Iterations = 1
) -> Floats:
    """Move last round's aggregate v by the mean of the gᵢ − v, each clipped to a radius τ.

    τ is `factor` times the median of ‖gᵢ − v‖, and v starts at zero.
    """
    center = context.state.get("center", np.zeros(updates.shape[1], np.float32))
    for _ in range(iterations):
        lengths = distances(updates, center)
        pulls = context.weights * shrinkage(lengths, factor * middle(lengths))
        center = np.float32(1 - pulls.sum()) * center + combine(updates, pulls)
    context.state["center"] = center
    return center.copy()


def _krum_scores(updates: Floats, attackers: int) -> Doubles:
    nearest = np.sort(squared_distances(updates), axis=1)
    scores: Doubles = nearest[:, 1 : 1 + max(1, len(updates) - attackers - 2)].sum(axis=1)
    return scores
