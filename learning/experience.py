"""What every rollout path hands to every algorithm."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from learning.contract import Floats, Integers, Jobs, Keys, Play
from learning.policy import Agent

Ends = NDArray[np.uint8]

GOES_ON, TERMINATED, CUT = 0, 1, 2
"""What follows a step. `CUT` is a time limit or the end of a fragment: the future still counts."""


@dataclass(frozen=True)
class Experience:
    """The steps of n clients, one client after another and each in the order of time."""

    observations: Floats
    actions: Floats
    """(steps, size) in the policy's units and unclipped, or (steps, 1) indices."""
    rewards: Floats
    ends: Ends
    """A client's last step is never `GOES_ON`, so no transition spans two clients."""
    cut_observations: Floats
    """The observation that followed each `CUT` step, before any reset."""
    steps: Integers
    returns: Floats
    """Each client's mean return over the episodes that ended, NaN where none did."""

    def tampered(self, jobs: Jobs) -> Self:
        """The same steps with the rewards that poisoned clients learn from."""
        if not jobs.rewards:
            return self
        rewards, stops = self.rewards.copy(), self.steps.cumsum()
        for client, stop, steps in zip(jobs.clients.tolist(), stops, self.steps, strict=True):
            if client in jobs.rewards:
                rewards[stop - steps : stop] = jobs.rewards[client](rewards[stop - steps : stop])
        return replace(self, rewards=rewards)


class Rollouts(Protocol):
    """A way to run a policy on the task."""

    def collect(self, agent: Agent, jobs: Jobs) -> Experience:
        """Each client's effort in episodes or fragments."""

    def evaluate(self, agent: Agent, keys: Keys, play: Play) -> Floats:
        """The return of one whole episode per key."""

    def close(self) -> None:
        """Close every environment that was opened."""


def plays_of(jobs: Jobs) -> Integers:
    """Each client's way of choosing actions."""
    return np.array([int(jobs.plays.get(c, 0)) for c in jobs.clients.tolist()], np.int64)


def groups(jobs: Jobs, most_effort: int) -> Iterator[Jobs]:
    """Split the jobs into runs of about `most_effort`, so that memory does not grow with n."""
    totals = jobs.efforts.cumsum()
    parts = -(-int(totals[-1]) // most_effort)
    labels = (totals - 1) * parts // totals[-1]
    edges = [0, *np.flatnonzero(labels[1:] != labels[:-1]) + 1, len(labels)]
    for part in map(slice, edges, edges[1:]):
        yield replace(
            jobs,
            clients=jobs.clients[part],
            keys=np.array(jobs.keys[part], np.uint64),
            efforts=np.array(jobs.efforts[part], np.int64),
        )
