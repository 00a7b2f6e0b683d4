"""The carrier of both transports: a line per node, with at most one order on it at a time.

Each line is worked by a thread of its own, so no node can hold up another, and nothing queues.
A node that misses a deadline is put on probation: it still gets orders whenever it is free, but
the server does not wait for it until it has answered one of them in time.
"""

import time
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Lock

from federation.grid import Answer

LATE = "too slow for round-timeout"
ABSENT = "not connected"
OVERSIZED = "oversized reply"


@dataclass(eq=False)
class Line:
    """One connection to one node."""

    node: int
    orders: SimpleQueue[bytes | None] = field(default_factory=SimpleQueue)
    """Payloads for the line's thread to send. None tells it to end."""
    ticket: int | None = None
    sent_at: float = 0.0


class Switchboard:
    """The server calls the `Carrier` methods, and the lines' threads call the others."""

    def __init__(self, *, deadline: float, max_reply_bytes: int) -> None:
        self.max_reply_bytes = max_reply_bytes
        self._deadline = deadline
        self._lines: dict[int, Line] = {}
        self._on_probation: set[int] = set()
        self._answers: SimpleQueue[Answer] = SimpleQueue()
        self._lock = Lock()
        self._closed = False

    def nodes(self) -> list[int]:
        with self._lock:
            return [node for node, line in self._lines.items() if line.ticket is None]

    def send(self, node: int, ticket: int, payload: bytes) -> None:
        with self._lock:
            line = self._lines.get(node)
            if line is None or line.ticket is not None or node in self._on_probation:
                self._answers.put(Answer(node, ticket, LATE if line else ABSENT))
            if line and line.ticket is None:
                line.ticket, line.sent_at = ticket, time.monotonic()
                line.orders.put(payload)

    def receive(self, timeout: float) -> Answer | None:
        try:
            return self._answers.get(timeout=timeout)
        except Empty:
            return None

    def connected(self) -> list[int]:
        """The nodes that have a line. `nodes` leaves out those that still owe a reply."""
        with self._lock:
            return sorted(self._lines)

    def open(self, node: int) -> Line:
        """A new line to a node that has proved who it is. It replaces any older one."""
        line = Line(node)
        with self._lock:
            if older := self._lines.get(node):
                self._end(older, "connection replaced")
            if self._closed:
                line.orders.put(None)
            else:
                self._lines[node] = line
        return line

    def deliver(self, line: Line, outcome: bytes | str) -> None:
        """Hand in the reply to the order that is on `line`, or the reason why there is none."""
        if isinstance(outcome, bytes) and len(outcome) > self.max_reply_bytes:
            outcome = OVERSIZED
        with self._lock:
            if line.ticket is not None:
                self._on_probation.discard(line.node)
                self._settle(line, outcome)

    def hang_up(self, line: Line, reason: str) -> None:
        """End a line, and fail the order that is on it."""
        with self._lock:
            if self._lines.get(line.node) is line:
                self._end(line, reason)

    def close(self) -> None:
        """End every line, now and from now on."""
        with self._lock:
            self._closed = True
            for line in list(self._lines.values()):
                self._end(line, "the run is over")

    def _end(self, line: Line, reason: str) -> None:
        del self._lines[line.node]
        self._settle(line, reason)
        line.orders.put(None)

    def _settle(self, line: Line, outcome: bytes | str) -> None:
        if line.ticket is None:
            return
        if time.monotonic() - line.sent_at > self._deadline:
            self._on_probation.add(line.node)
            outcome = LATE
        self._answers.put(Answer(line.node, line.ticket, outcome))
        line.ticket = None
