"""A Flower `Grid` whose messages travel over a carrier of ours: pipes, or the gRPC stream."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

from flwr.app import DEFAULT_TTL, Context, Error, Message, MessageType, Metadata, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from federation.messages import unwrap, wrap

_PULL_SECONDS = 0.1


@dataclass(frozen=True)
class Answer:
    """A node's reply to one ticket: its payload, or as text the reason why there is none."""

    node: int
    ticket: int
    outcome: bytes | str


class Carrier(Protocol):
    """Moves payloads between the server and the nodes."""

    def nodes(self) -> list[int]:
        """The nodes that can be reached now."""

    def send(self, node: int, ticket: int, payload: bytes) -> None:
        """Start sending, without waiting for the node. A failure becomes an `Answer`."""

    def receive(self, timeout: float) -> Answer | None:
        """The next answer. Its `node` is who the carrier knows sent it, never a claim."""


def instruction(content: RecordDict, node: int, kind: str, ticket: int = 0) -> Message:
    """A message to `node` that, unlike Flower's short form, can be made in any process."""
    metadata = _metadata(kind, 0, node, message_id=str(ticket))
    return Message(content, metadata=metadata)  # type: ignore[call-overload]


def answer(app: ClientApp, context: Context, ticket: int, payload: bytes) -> Answer:
    """The node's side of a carrier: put one payload through the ClientApp."""
    try:
        reply = app(instruction(wrap(payload), context.node_id, MessageType.TRAIN, ticket), context)
    except Exception as error:  # As in Flower's runtimes, a failure becomes an error reply.
        return Answer(context.node_id, ticket, f"{type(error).__name__}: {error}")
    outcome = reply.error.reason or "error" if reply.has_error() else unwrap(reply)
    return Answer(context.node_id, ticket, outcome)


def replies(grid: Grid, message_ids: Iterable[str], timeout: float | None) -> Iterator[Message]:
    """Replies as they come, until all are in or the time is up. Later ones are never read."""
    pending = set(message_ids)
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while pending:
        started = time.monotonic()
        for reply in grid.pull_messages(list(pending)):
            if reply.metadata.reply_to_message_id in pending:
                pending.remove(reply.metadata.reply_to_message_id)
                yield reply
        if not pending or time.monotonic() >= deadline:
            return
        time.sleep(max(0.0, started + _PULL_SECONDS / 2 - time.monotonic()))


class PollingGrid(Grid):
    """The parts of `Grid` that follow from pushing and pulling."""

    def set_run(self, run: Any) -> None:
        self._run = run

    @property
    def run(self) -> Any:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return instruction(content, dst_node_id, message_type)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        return list(replies(self, self.push_messages(list(messages)), timeout))


class CarrierGrid(PollingGrid):
    """Sends each train message's payload over a carrier."""

    def __init__(self, carrier: Carrier) -> None:
        self._carrier = carrier
        self._tickets = count(1)
        self._open: dict[int, int] = {}  # Node → the one ticket that it may still answer.

    def get_node_ids(self) -> list[int]:
        return self._carrier.nodes()

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        for message in messages:
            node = message.metadata.dst_node_id
            self._open[node] = ticket = next(self._tickets)
            self._carrier.send(node, ticket, unwrap(message))
            ids.append(str(ticket))
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        wanted, received = {int(ticket) for ticket in message_ids}, []
        deadline = time.monotonic() + _PULL_SECONDS
        while wanted and (left := deadline - time.monotonic()) > 0:
            got = self._carrier.receive(left)
            if got and got.ticket in wanted and self._open.get(got.node) == got.ticket:
                wanted.remove(self._open.pop(got.node))
                received.append(_reply(got))
        return received


def _reply(got: Answer) -> Message:
    metadata = _metadata(MessageType.TRAIN, got.node, 0, reply_to=str(got.ticket))
    if isinstance(got.outcome, str):
        return Message(Error(code=0, reason=got.outcome), metadata=metadata)  # type: ignore[call-overload]
    return Message(wrap(got.outcome), metadata=metadata)  # type: ignore[call-overload]


def _metadata(
    kind: str, source: int, destination: int, message_id: str = "", reply_to: str = ""
) -> Metadata:
    return Metadata(
        0, message_id, source, destination, reply_to, "", time.time(), DEFAULT_TTL, kind
    )
