"""Rules that judge each update against a reference: the median, or the server's own experience."""

import numpy as np

from federation.errors import UserError
from strategies.contract import Context, Floats, Trusted
from strategies.rules.columns import column_median
from strategies.rules.geometry import Doubles, average, cosines, inverse, lowest, norm, norms
from strategies.rules.traits import declares

_ROUNDING = 1e-5
"""What float32 leaves of 1 − cos between equal directions."""


def fltg(updates: Floats, context: Context) -> Floats | None:
    """Weights max(0, cos) to the coordinate median, at the median's norm (FRL-CDPS, equation 8)."""
    return _by_angle(updates, context, column_median(updates))


@declares(trusted="required")
def fltrust(updates: Floats, context: Context) -> Floats | None:
    """Weights max(0, cos) to the server's own update g₀, at the norm of g₀."""
    return _by_angle(updates, context, _trusted(context).update)


@declares(trusted="required")
def fltg_trusted(updates: Floats, context: Context) -> Floats | None:
    """Of the updates that agree with g₀, favor those unlike the one that strays most.

    That one is the survivor least aligned with last round's aggregate, or at first with g₀.
    Weights are 1 − cos to it. Survivors that all point one way share the say equally.
    """
    own, lengths = _trusted(context).update, norms(updates)
    survivors = cosines(updates, lengths, own) > 0
    alignment = cosines(updates, lengths, context.state.get("previous", own))
    stray = updates[np.where(survivors, alignment, np.inf).argmin()]
    scores = np.where(survivors, np.maximum(1 - cosines(updates, lengths, stray), _ROUNDING), 0)
    result = _rescaled_average(updates, context, scores, lengths, own)
    context.state["previous"] = own if result is None else result.copy()
    return result


@declares(trusted="required")
def fedgreed_trusted(updates: Floats, context: Context) -> Floats | None:
    """Rank the updates by the server's loss, and average more of them until that loss rises."""
    loss = _trusted(context).loss
    if loss is None:
        raise UserError("'fedgreed-trusted' needs the server's loss. Give one, or use 'fedgreed'.")
    losses = loss(updates)
    order = np.argsort(losses, kind="stable")
    best, least, count = updates[order[0]].copy(), losses[order[0]], 1
    for row in order[1:]:
        candidate = best + (updates[row] - best) / np.float32(count + 1)
        value = loss(candidate[None])[0]
        if not value <= least:
            break
        best, least, count = candidate, value, count + 1
    context.accepted = lowest(losses, count)
    return best


@declares(trusted="required")
def trusted_only(updates: Floats, context: Context) -> Floats:
    """The server's own update alone: the control that a defense has to beat."""
    context.accepted = np.zeros(len(updates), np.float32)
    return _trusted(context).update


def _trusted(context: Context) -> Trusted:
    if context.trusted is None:
        raise UserError("This aggregator needs the server's own update. Give one, or use 'fltg'.")
    return context.trusted


def _by_angle(updates: Floats, context: Context, reference: Floats) -> Floats | None:
    lengths = norms(updates)
    scores = np.maximum(cosines(updates, lengths, reference), 0)
    return _rescaled_average(updates, context, scores, lengths, reference)


def _rescaled_average(
    updates: Floats, context: Context, scores: Doubles, lengths: Doubles, reference: Floats
) -> Floats | None:
    """The mean by score of the updates, each at the reference's norm."""
    context.accepted = (scores / (scores.max() or 1)).astype(np.float32)
    return average(updates, context.weights * scores, norm(reference) * inverse(lengths))
