"""What a round's updates reveal about their senders. The default rule and guard both act on it.

Honest gradients are noisy in a few directions and quiet in the rest, where an optimizer such as
Adam is easiest to push. So every update is seen twice: as sent, and whitened by recent honest ones.
"""

from dataclasses import dataclass

import numpy as np

from compiled import kernel
from strategies.contract import Floats, Integers, State, Trusted
from strategies.rules.geometry import (
    Doubles,
    combine,
    directions,
    inverse,
    middle,
    norms,
    shrinkage,
    unit,
    weighted_median,
)

_MEMORY = 32
"""Recent honest updates that define the whitening."""
_RIDGE = 0.003
"""Directions with less than this share of their variance count as quiet."""
_PEER_SAMPLES = 4
"""Updates a round that enter the memory when the server has none of its own."""
_USUAL_LENGTHS = (2.5, 2.0)
"""Multiples of the median length, as sent and whitened, that cost an update nothing."""
_PLAUSIBLE_LENGTHS = (1 / 20, 6.0)
"""Multiples of the trusted length outside which an update hardly counts toward that median."""
_ALIKE = 0.6
"""The whitened cosine above which two updates begin to share a voice."""
_GROUP = 256
"""More clients than this are compared in random groups, so the cost stays linear."""
_FORGETTING = 0.95
_TOLERATED = 0.2
"""Disagreement, in standard deviations a round, that adds no suspicion."""
_TOLERATED_LENGTH = 0.3
"""The logarithm of a length over the median that adds nothing to a client's record of length."""
_SELDOM_LONG, _MOST_OVERLENGTH = 1.2, 4.0
"""The record at which a habit begins, and its limit. No one round adds as much as 1."""
_MOST_AGREEMENT = 7.0
"""One flagrant round is enough to exclude a client."""
_DOUBTED, _EXCLUDED, _MOST_SUSPICION = 4.0, 6.5, 15.0


@dataclass(frozen=True)
class Evidence:
    """One value per update."""

    fit: Doubles
    """min(1, usual length / length), in whichever view is worse."""
    voice: Doubles
    """1 / the number of look-alikes, relative to a typical update's and at most 1."""
    agreement: Doubles
    """Standard score of this round's alignment with the reference. Negative is against it."""
    suspicion: Doubles
    """Disagreement, summed over rounds and slowly forgotten."""
    restraint: Doubles
    """Like `fit`, but far stricter with a client whose updates are often long.

    The honest client that meets a rare event, such as a fall, has the most to teach. Its update is
    only cut to the usual length.
    """

    @property
    def say(self) -> Doubles:
        """From 0 to 1. Look-alikes share one voice, and more than two share less than one."""
        heard = self.voice * np.minimum(2 * self.voice, 1)
        return _standing(self.suspicion) * heard * self.restraint


def weigh(
    updates: Floats,
    clients: Integers,
    trusted: Trusted | None,
    rng: np.random.Generator,
    state: State,
) -> Evidence:
    """Judge this round's updates, and carry the findings forward in `state`."""
    memory = state.get("memory", updates[:0])
    suspicion, overlength = (_record(state, key, clients) for key in ("suspicion", "overlength"))

    whitening = _Whitening(memory)
    views = (updates, whitening(updates))
    lengths = [norms(view) for view in views]
    votes = _plausibility(lengths[0], trusted)
    typical = [weighted_median(length, votes) for length in lengths]
    fit = np.minimum(*map(shrinkage, lengths, np.multiply(_USUAL_LENGTHS, typical)))
    voice = _voice(views[1], lengths[1], rng)

    earlier = _standing(suspicion[clients]) * voice * fit**2
    own = [None, None] if trusted is None else [trusted.update, whitening(trusted.update)]
    scores = [_agreement(*view, earlier) for view in zip(views, lengths, typical, own, strict=True)]
    # The two views mostly agree, so their sum has a deviation of about 1.6.
    agreement = ((scores[0] + scores[1]) / 1.6).clip(-_MOST_AGREEMENT, _MOST_AGREEMENT)
    record = _FORGETTING * suspicion[clients] - agreement - _TOLERATED
    suspicion[clients] = record.clip(0, _MOST_SUSPICION)

    to_median = np.minimum(*map(shrinkage, lengths, typical))
    restraint, overlength[clients] = _restraint(fit, to_median, overlength[clients])

    evidence = Evidence(fit, voice, agreement, suspicion[clients], restraint)
    honest = trusted.updates if trusted else updates[_draw(evidence.say * fit, clients, rng)]
    state["memory"] = np.concatenate([directions(honest[:_MEMORY]), memory])[:_MEMORY]
    state |= {"suspicion": suspicion, "overlength": overlength}
    return evidence


def _record(state: State, key: str, clients: Integers) -> Doubles:
    """A copy of one number for each client id, with 0 for newcomers."""
    known = state.get(key, np.zeros(0))
    return np.concatenate([known, np.zeros(max(0, clients.max() + 1 - len(known)))])


class _Whitening:
    """x ↦ (I + MᵀM / λ)^(−½) x for the remembered directions M, without forming that matrix."""

    def __init__(self, memory: Floats) -> None:
        variances, axes = np.linalg.eigh((memory @ memory.T).astype(np.float64))
        ridge = _RIDGE * len(memory)
        total = variances + ridge
        self._memory = memory
        self._core = ((axes / (total + np.sqrt(ridge * total))) @ axes.T).astype(np.float32)

    def __call__(self, rows: Floats) -> Floats:
        noisy_part = rows @ self._memory.T @ self._core @ self._memory
        return np.subtract(rows, noisy_part, out=noisy_part)


@kernel
def _restraint(fit: Doubles, to_median: Doubles, record: Doubles) -> tuple[Doubles, Doubles]:
    """From `fit` for a clean record to (median / length)² for a habit, and the next record."""
    habit = np.minimum(np.maximum(record - _SELDOM_LONG, 0), 1)
    excess = -np.log(np.maximum(to_median, 1 / np.e)) - _TOLERATED_LENGTH
    record = np.minimum(np.maximum(_FORGETTING * record + excess, 0), _MOST_OVERLENGTH)
    return fit ** (1 - habit) * to_median ** (2 * habit), record


def _standing(suspicion: Doubles) -> Doubles:
    return ((_EXCLUDED - suspicion) / (_EXCLUDED - _DOUBTED)).clip(0, 1)


def _plausibility(lengths: Doubles, trusted: Trusted | None) -> Doubles:
    """Votes on the usual length. With trusted updates, even a majority cannot set an absurd one."""
    if trusted is None:
        return np.ones_like(lengths)
    least, most = np.multiply(_PLAUSIBLE_LENGTHS, middle(norms(trusted.updates)))
    nearness = shrinkage(lengths, most) * np.minimum(lengths * inverse(least), 1)
    return nearness**2 + 1e-3


def _voice(rows: Floats, lengths: Doubles, rng: np.random.Generator) -> Doubles:
    """Honest noise is independent, so a minority of look-alikes counts as one client."""
    groups: list[slice] | list[Integers] = [slice(None)]
    if len(rows) > _GROUP:
        groups = np.array_split(rng.permutation(len(rows)), -(-len(rows) // _GROUP))
    crowds, scales = np.empty(len(rows)), inverse(lengths)
    for group in groups:
        members = rows[group]
        cosines = (members @ members.T) * scales[group] * scales[group, None]
        likeness = ((cosines - _ALIKE) / (1 - _ALIKE)).clip(0, 1)
        crowds[group] = np.maximum((likeness**2).sum(axis=1), 1)
    return shrinkage(crowds, weighted_median(crowds, np.ones_like(crowds)))


def _agreement(
    rows: Floats, lengths: Doubles, typical: float, own: Floats | None, say: Doubles
) -> Doubles:
    """Standard scores of alignment with the server's update `own`, or else with the other rows."""
    scales = inverse(lengths)
    sizes = np.minimum(lengths * inverse(typical), 1.5)
    cosines = (
        _cosines_to_others(rows, scales, say * sizes) if own is None else rows @ unit(own) * scales
    )
    return _standard_scores(sizes * cosines, say + 1e-6, own is not None)


@kernel
def _standard_scores(alignment: Doubles, weights: Doubles, overrules: bool) -> Doubles:
    """Deviations from a mark. Only the server's own update `overrules` a majority.

    The mark is half the typical alignment, so that an honest client which only differs from the
    others still scores above zero.
    """
    center = weighted_median(alignment, weights)
    deviation = 1.48 * weighted_median(np.abs(alignment - center), weights)
    # This keeps the spread from vanishing among few clients, or identical ones.
    floor = (weights * alignment**2).sum() / weights.sum() / len(alignment) + 1e-6
    mark = center / 2 if overrules else min(center, center / 2)
    scores: Doubles = (alignment - mark) / np.sqrt(deviation**2 + floor)
    return scores


def _cosines_to_others(rows: Floats, scales: Doubles, pulls: Doubles) -> Doubles:
    """Each row's cosine to the sum of all the other directions, weighted by `pulls`."""
    total = combine(rows, pulls * scales)
    along = rows @ total * scales
    rest = float(total @ total) - 2 * pulls * along + pulls**2
    cosines: Doubles = (along - pulls) / np.sqrt(np.maximum(rest, 1e-2))
    return cosines


def _draw(say: Doubles, clients: Integers, rng: np.random.Generator) -> Integers:
    """A few rows by chance, in proportion to their say and whatever their order."""
    luck = rng.exponential(size=clients.max() + 1)[clients]
    return np.argsort(luck / (say + 1e-12))[: min(_PEER_SAMPLES, (len(say) + 1) // 2)]
