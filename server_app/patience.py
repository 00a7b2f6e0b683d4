"""When a run that is making no steps waits, and when it gives up."""

import time
from collections import Counter

import numpy as np

from federation.errors import RunError, listed
from server_app.connection.opening import Connection
from server_app.hosted import HostedExchange
from server_app.outcome import Outcome

MOST_SKIPS = 50
"""Rounds in a row without a step."""

_POLL_SECONDS = 0.2


class Patience:
    """Watches skipped rounds. Below quorum it waits a bounded time for nodes to return."""

    def __init__(self, exchange: HostedExchange, connection: Connection, wait: float) -> None:
        self._exchange, self._connection, self._wait = exchange, connection, wait
        self._skips = 0
        self._deadline: float | None = None
        self._latest_skip: Outcome | None = None

    def lost_quorum(self, outcome: Outcome) -> bool:
        """Whether this is the first round of a spell below quorum."""
        return not outcome.quorate and self._deadline is None

    def after(self, outcome: Outcome) -> None:
        """Return when the next round is worth trying, or raise `RunError`."""
        self._skips = self._skips + 1 if outcome.skipped else 0
        if outcome.skipped:
            self._latest_skip = outcome
        if self._skips >= MOST_SKIPS:
            raise self._failure(f"No step was possible for {self._skips} rounds in a row")
        if outcome.quorate:
            self._deadline = None
            return
        self._deadline = self._deadline or time.monotonic() + self._wait
        while time.monotonic() < self._deadline:
            connected = np.fromiter(self._connection.grid.get_node_ids(), np.uint64)
            if self._exchange.enough(np.isin(self._exchange.hosts, connected)):
                return
            time.sleep(_POLL_SECONDS)
        raise self._failure(f"Below quorum for {self._wait:g} s")

    def finish(self, skipped: int, rounds: int) -> None:
        """Refuse to call a run finished when it skipped most of its steps."""
        if 2 * skipped > rounds:
            raise self._failure(f"{skipped} of {rounds} rounds took no step")

    def _failure(self, what: str) -> RunError:
        outcome = self._latest_skip
        if outcome is None or outcome.quorate:
            return RunError(f"{what}: the defense trusted no update. See events.jsonl for why.")
        nodes = {self._connection.nodes[int(self._exchange.hosts[c])] for c in outcome.dropped}
        reasons = Counter(outcome.dropped.values()).most_common(3)
        return RunError(
            f"{what}. Missing or unusable nodes: {listed(sorted(nodes))}. "
            f"Clients dropped in round {outcome.round}: "
            f"{'; '.join(f'{count} for {reason}' for reason, count in reasons)}. "
            "Fix those nodes, then resume the run."
        )
