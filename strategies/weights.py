"""The exchange of an ordinary Flower app: each node is one client and returns model weights."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from federation.errors import UserError
from federation.messages import MalformedError
from strategies.contract import Floats, Integers, Trusted
from strategies.exchange import Updates, error_reason, faults

TrainFn = Callable[[int, ArrayRecord], ArrayRecord]
LossFn = Callable[[ArrayRecord], float]

_HEADER_BYTES = 4096


class WeightsExchange:
    """Updates are the returned floating-point arrays minus those sent. Others stay as sent."""

    def __init__(
        self, sampler: Strategy, train_fn: TrainFn | None = None, loss_fn: LossFn | None = None
    ) -> None:
        self.names: list[str] = []
        self.blocks: Mapping[str, slice] = {"model": slice(None)}
        self._sampler, self._train_fn, self._loss_fn = sampler, train_fn, loss_fn
        self._ids: dict[int, int] = {}
        self._trusted: Trusted | None = None

    def messages(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        messages = list(self._sampler.configure_train(server_round, arrays, config, grid))
        self._round, self._record, self._trusted = server_round, arrays, None
        self._sent = {key: array.numpy() for key, array in arrays.items()}
        self._learned = [key for key, array in self._sent.items() if array.dtype.kind == "f"]
        self._size = sum(self._sent[key].size for key in self._learned)
        self._asked = {message.metadata.dst_node_id for message in messages}
        for node in sorted((self._asked | set(grid.get_node_ids())) - self._ids.keys()):
            self._ids[node] = len(self.names)
            self.names.append(str(node))
        return messages

    def read(self, replies: Iterable[Message]) -> Updates:
        by_client: dict[int, list[Message]] = {self._ids[node]: [] for node in self._asked}
        for reply in replies:
            if reply.metadata.src_node_id in self._asked:
                by_client[self._ids[reply.metadata.src_node_id]].append(reply)
        values = np.empty((len(by_client), self._size), np.float32)
        clients: list[int] = []
        dropped = {}
        for client, own in sorted(by_client.items()):
            try:
                self._difference(_record_in(own), out=values[len(clients)])
                clients.append(client)
            except MalformedError as fault:
                dropped[client] = str(fault)
        return Updates(np.array(clients, np.int64), values[: len(clients)], dropped)

    def weights(self, clients: Integers) -> Floats:
        return np.ones(len(clients), np.float32)

    def efforts(self, clients: Integers) -> None:
        return None

    def trusted(self) -> Trusted | None:
        if self._train_fn and self._trusted is None:
            update = np.empty(self._size, np.float32)
            self._difference(self._train_fn(self._round, self._record), out=update)
            self._trusted = Trusted(update[None], self._losses if self._loss_fn else None)
        return self._trusted

    def replay(self, clients: Integers, nudged: bool = False) -> Floats:
        raise UserError("Replay needs fedward's own clients. Use the guard 'screen' in this app.")

    def apply(self, update: Floats) -> ArrayRecord | None:
        arrays, start = dict(self._record), 0
        for key in self._learned:
            sent = self._sent[key]
            change = update[start : start + sent.size].reshape(sent.shape)
            with np.errstate(over="ignore"):
                moved = np.asarray(sent + change, sent.dtype)
            if not np.isfinite(moved).all():
                return None
            arrays[key], start = Array(moved), start + sent.size
        return ArrayRecord(arrays)

    def _losses(self, candidates: Floats) -> Floats:
        assert self._loss_fn
        models = map(self.apply, candidates)
        return np.array([np.inf if m is None else self._loss_fn(m) for m in models], np.float32)

    def _difference(self, record: ArrayRecord, out: Floats) -> None:
        if record.keys() != self._sent.keys():
            raise MalformedError("wrong arrays")
        got, start = {key: _decode(record[key], like) for key, like in self._sent.items()}, 0
        with np.errstate(over="ignore", invalid="ignore"):
            for key in self._learned:
                sent = self._sent[key]
                part = out[start : (start := start + sent.size)].reshape(sent.shape)
                np.subtract(got[key], sent, out=part, dtype=np.promote_types(sent.dtype, "f"))
        if fault := faults(out[None]):
            raise MalformedError(fault[0])


def _record_in(replies: list[Message]) -> ArrayRecord:
    """The arrays in one client's replies."""
    if len(replies) != 1:
        raise MalformedError("repeated client" if replies else "no reply")
    if replies[0].has_error():
        raise MalformedError(error_reason(replies[0]))
    records = list(replies[0].content.array_records.values())
    if len(records) != 1:
        raise MalformedError("not exactly one array record")
    return records[0]


def _decode(array: Array, like: np.ndarray) -> np.ndarray:
    """The array's data, judged by what it holds and not by the shape and type that it claims."""
    if len(array.data) > 8 * like.size + _HEADER_BYTES:
        raise MalformedError("wrong shape")
    try:
        values = array.numpy()  # Flower reads it with pickles refused.
    except Exception as error:  # The bytes are the client's, so any failure is the client's.
        raise MalformedError("unreadable array") from error
    if not isinstance(values, np.ndarray) or values.dtype.kind != like.dtype.kind:
        raise MalformedError("wrong type")
    if values.shape != like.shape:
        raise MalformedError("wrong shape")
    return values
