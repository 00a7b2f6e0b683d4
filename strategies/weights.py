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
        rows: dict[int, Floats] = {}
        dropped = {self._ids[node]: "no reply" for node in self._asked}
        seen = set()
        for reply in replies:
            if reply.metadata.src_node_id not in self._asked:
                continue
            client = self._ids[reply.metadata.src_node_id]
            try:
                if client in seen:
                    raise MalformedError("repeated client")
                seen.add(client)
                rows[client] = self._update_in(reply)
                del dropped[client]
            except MalformedError as fault:
                rows.pop(client, None)
                dropped[client] = str(fault)
        clients = sorted(rows)
        values = np.array([rows[c] for c in clients], np.float32).reshape(len(clients), self._size)
        return Updates(np.array(clients, np.int64), values, dropped)

    def weights(self, clients: Integers) -> Floats:
        return np.ones(len(clients), np.float32)

    def efforts(self, clients: Integers) -> None:
        return None

    def trusted(self) -> Trusted | None:
        if self._train_fn and self._trusted is None:
            update = self._difference(self._train_fn(self._round, self._record))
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

    def _update_in(self, reply: Message) -> Floats:
        if reply.has_error():
            raise MalformedError(error_reason(reply))
        records = list(reply.content.array_records.values())
        if len(records) != 1:
            raise MalformedError("not exactly one array record")
        return self._difference(records[0])

    def _difference(self, record: ArrayRecord) -> Floats:
        if set(record) != set(self._sent):
            raise MalformedError("wrong arrays")
        got = {key: _decode(record[key], like) for key, like in self._sent.items()}
        with np.errstate(over="ignore", invalid="ignore"):
            parts = [np.subtract(got[k], self._sent[k], dtype=float).ravel() for k in self._learned]
        update = np.concatenate(parts)
        if fault := faults(update[None]):
            raise MalformedError(fault[0])
        return update.astype(np.float32)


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
