"""Flower's own messaging: it delivers the invitations, and with transport "flower" every round."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from threading import Event, Lock

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from federation.messages import MalformedError, unwrap, wrap
from server_app.connection.lines import ABSENT, Switchboard

# Flower's default of 12 hours would end a longer run, which is one message to each node.
_TTL_SECONDS = 365 * 86_400.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_DIRECTORY_SECONDS = 0.5


@dataclass(frozen=True)
class Presence:
    """What the SuperLink knows of a node that is online."""

    name: str
    last_left: str
    """When it last went offline. A message from before a change of this may never be answered."""


class Post:
    """Exchanges of one message and its reply. Any number of threads may use it at once."""

    def __init__(self, grid: Grid) -> None:
        self.closed = Event()
        self._grid = grid
        self._lock = Lock()
        self._online: dict[int, Presence] = {}
        self._stale_at = 0.0

    def online(self) -> dict[int, Presence]:
        """The nodes that the SuperLink hears from."""
        with self._lock:
            if time.monotonic() >= self._stale_at:
                self._online = {
                    node.node_id: Presence(node.name, node.last_deactivated_at)
                    for node in self._grid.get_nodes()
                }
                self._stale_at = time.monotonic() + _DIRECTORY_SECONDS
            return self._online

    def exchange(
        self, node: int, kind: str, content: RecordDict, busy: Callable[[], bool] = bool
    ) -> Message | str:
        """The node's own reply, or why none will come. No one looks for it while `busy`."""
        try:
            return self._exchange(node, Message(content, node, kind, ttl=_TTL_SECONDS), busy)
        except Exception as error:  # Flower decodes the node's bytes here, and may raise anything.
            return f"unreadable reply ({type(error).__name__})"

    def _exchange(self, node: int, message: Message, busy: Callable[[], bool]) -> Message | str:
        presence = self.online().get(node)
        sent = list(filter(None, self._grid.push_messages([message]))) if presence else []
        started = time.monotonic()
        while sent and not self.closed.wait(_pause(time.monotonic() - started)):
            if busy():
                continue
            for reply in self._grid.pull_messages(sent):
                # When a node is gone, the SuperLink answers in its place.
                return reply if reply.metadata.src_node_id == node else ABSENT
            if self.online().get(node) != presence:
                break
        return ABSENT


def _pause(waited: float) -> float:
    """Ask often at first, so that polling adds a twentieth to a wait of any length."""
    return min(max(waited / 20, _FIRST_PAUSE), _LONGEST_PAUSE)


def relay(post: Post, board: Switchboard, node: int) -> None:
    """Work one node's line over Flower's messaging whenever it is online, until the run ends."""
    while not post.closed.wait(_DIRECTORY_SECONDS):
        if node not in post.online():
            continue
        line = board.open(node)
        for order in iter(line.orders.get, None):
            reply = post.exchange(node, MessageType.TRAIN, wrap(order))
            if reply is ABSENT:
                board.hang_up(line, ABSENT)
            else:
                board.deliver(line, _outcome(reply))


def _outcome(reply: Message | str) -> bytes | str:
    if isinstance(reply, str):
        return reply
    if reply.has_error():
        return reply.error.reason or "error"
    with suppress(MalformedError, ValueError):
        return unwrap(reply)
    return "no payload"
