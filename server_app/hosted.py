"""The exchange with fedward's own nodes, each of which answers for many clients at once."""

import heapq
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType
from flwr.serverapp import Grid
from numpy.typing import NDArray

from federation.errors import UserError, listed
from federation.grid import instruction
from federation.messages import MalformedError, Order, Report, bytes_in, bytes_record, unwrap, wrap
from federation.seeds import Root, generator
from federation.settings import Settings
from server_app.own_work import OwnWork
from server_app.roster import Roster
from strategies.contract import LARGEST_VALUE, Floats, Integers, Mask, Trusted
from strategies.exchange import Updates, error_reason, faults

Hosts = NDArray[np.uint64]
"""Each client's node id."""

_MOST_STEPS = 10**10


def record_of(parameters: Floats) -> ArrayRecord:
    """The model as strategies pass it on."""
    return bytes_record(parameters.tobytes())


def parameters_in(arrays: ArrayRecord) -> Floats:
    """The inverse of `record_of`."""
    return np.frombuffer(bytes_in(arrays), np.float32).copy()


def deal(
    efforts: Integers, nodes: Mapping[int, str], pinned: Sequence[str] | None, head_start: int
) -> Hosts:
    """Each client's node: as `pinned` by name, or else so that the efforts come out even.

    `head_start` is work that the first node has besides, when it shares the server's process.
    """
    if pinned:
        ids = {name: node for node, name in nodes.items()}
        if missing := sorted(set(pinned) - ids.keys()):
            raise UserError(
                f"The client table names nodes that are not connected: {listed(missing)}. "
                f"Connected: {listed(sorted(ids))}. Start them, or correct the node column."
            )
        return np.array([ids[name] for name in pinned], np.uint64)
    order = sorted(nodes, key=nodes.__getitem__)
    loads = sorted((0 if rank else head_start, rank) for rank in range(len(order)))
    hosts = []
    for effort in efforts.tolist():
        load, rank = loads[0]
        heapq.heapreplace(loads, (load + effort, rank))
        hosts.append(order[rank])
    return np.array(hosts, np.uint64)


class HostedExchange:
    """Sends one order to each node, and holds every row of its report to the server's own deal."""

    def __init__(
        self, roster: Roster, hosts: Hosts, own: OwnWork, settings: Settings, secret: Root
    ) -> None:
        self.names, self.blocks = roster.names, own.learner.layout.blocks
        self.hosts = hosts
        self._terms, self._own, self._secret = roster.terms, own, secret
        self._fraction, self._quorum = settings.fraction_train, settings.quorum
        self._orders: dict[int, Integers] = {}
        self.asked: Mask = np.zeros(len(self.names), bool)
        self.steps: Integers = np.zeros(len(self.names), np.int64)
        self.returns: Floats = np.zeros(len(self.names), np.float32)
        """With `steps`, what each client claimed in the replies last read. Only recorded."""
        self.impostors: set[int] = set()
        """Nodes that, in those replies, answered for a client that is not theirs."""
        self.quorate = False
        """Whether enough of those replies were valid for the round to count."""

    def messages(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        parameters = parameters_in(arrays)
        self._own.begin(server_round, parameters)
        self.asked = self._sample(server_round)
        self._orders, messages = {}, []
        for node in grid.get_node_ids():
            clients = np.flatnonzero(self.asked & (self.hosts == node))
            if len(clients):
                honest = np.full(len(clients), np.nan, np.float32)
                order = Order(server_round, parameters, clients, self.efforts(clients), honest)
                self._orders[node] = clients
                messages.append(instruction(wrap(order.encode()), node, MessageType.TRAIN))
        return messages

    def read(self, replies: Iterable[Message]) -> Updates:
        count = len(self.names)
        values = np.empty((count, self._own.learner.layout.size), np.float32)
        self.steps, self.returns = np.zeros(count, np.int64), np.full(count, np.nan, np.float32)
        arrived = np.zeros(count, bool)
        dropped: dict[int, str] = {}
        self.impostors = set()
        for reply in replies:
            node = reply.metadata.src_node_id
            if node not in self._orders:
                continue
            try:
                report = _report_in(reply, values.shape[1])
            except MalformedError as fault:
                dropped |= dict.fromkeys(self._orders[node].tolist(), str(fault))
                continue
            own = self._own_rows(node, report.clients)
            clients = report.clients[own]
            values[clients] = report.updates[own]
            self.steps[clients], self.returns[clients] = report.steps[own], report.returns[own]
            repeated = np.bincount(clients, minlength=count) + arrived > 1
            dropped |= _reasons(repeated, "repeated client")
            arrived[clients] = True
        return self._validated(values, arrived, dropped)

    def weights(self, clients: Integers) -> Floats:
        return self._terms.weights[clients]

    def efforts(self, clients: Integers) -> Integers:
        return self._terms.efforts[clients]

    def trusted(self) -> Trusted | None:
        return self._own.trusted()

    def replay(self, clients: Integers, nudged: bool = False) -> Floats:
        return self._own.replay(clients, self.efforts(clients), nudged)

    def apply(self, update: Floats) -> ArrayRecord | None:
        if not self.quorate:
            return None
        parameters = self._own.step(update)
        return record_of(parameters) if np.isfinite(parameters).all() else None

    def enough(self, clients: Mask) -> bool:
        """Whether these clients make a quorum of those last asked."""
        needed = round(self._quorum * np.count_nonzero(self.asked), 6)
        return bool(np.count_nonzero(clients & self.asked) >= needed)

    def _sample(self, server_round: int) -> Mask:
        asked = self._terms.efforts > 0
        if self._fraction < 1:
            working = generator(self._secret, "participation", server_round).permutation(
                np.flatnonzero(asked)
            )
            asked[working[max(1, round(self._fraction * len(working))) :]] = False
        return asked

    def _own_rows(self, node: int, claimed: Integers) -> Mask | slice:
        """The rows for clients that this node was asked about."""
        if np.array_equal(claimed, self._orders[node]):
            return slice(None)
        own = np.isin(claimed, self._orders[node])
        if not own.all():
            self.impostors.add(node)
        return own

    def _validated(self, values: Floats, arrived: Mask, dropped: dict[int, str]) -> Updates:
        values[~arrived] = 0
        absurd = (self.steps < 0) | (self.steps > _MOST_STEPS) | (abs(self.returns) > LARGEST_VALUE)
        dropped = (
            _reasons(self.asked & ~arrived, "no reply")
            | _reasons(absurd, "impossible steps or return")
            | faults(values)
            | dropped
        )
        if dropped:
            gone = list(dropped)
            arrived[gone], self.steps[gone], self.returns[gone] = False, 0, np.nan
        self.quorate = self.enough(arrived)
        return Updates(
            np.flatnonzero(arrived), values if arrived.all() else values[arrived], dropped
        )


def _reasons(clients: Mask, reason: str) -> dict[int, str]:
    return dict.fromkeys(clients.nonzero()[0].tolist(), reason)


def _report_in(reply: Message, size: int) -> Report:
    if reply.has_error():
        raise MalformedError(error_reason(reply))
    report = Report.decode(unwrap(reply))
    rows = len(report.clients)
    if report.updates.shape != (rows, size) or not len(report.steps) == len(report.returns) == rows:
        raise MalformedError("wrong shape")
    return report
