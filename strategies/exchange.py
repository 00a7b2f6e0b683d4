"""How a strategy talks to clients: the protocol, and the validated updates that it yields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from strategies.contract import LARGEST_VALUE, Floats, Integers, Mask, Trusted

_REASON_LENGTH = 300


@dataclass(frozen=True)
class Updates:
    """The usable updates of a round, in order of client id, and why the others are missing."""

    clients: Integers
    values: Floats
    dropped: Mapping[int, str]

    def without(self, rows: Mask, reason: str) -> Self:
        """These updates, less the given rows."""
        if not rows.any():
            return self
        dropped = {**self.dropped, **dict.fromkeys(self.clients[rows].tolist(), reason)}
        return type(self)(self.clients[~rows], self.values[~rows], dropped)


def faults(values: np.ndarray) -> dict[int, str]:
    """The rows that must not reach a rule, each with its reason."""
    if values.min(initial=0) >= -LARGEST_VALUE and values.max(initial=0) <= LARGEST_VALUE:
        return {}
    peaks = np.maximum(values.max(axis=1, initial=0), -values.min(axis=1, initial=0))
    return {
        row: "NaN" if np.isnan(peaks[row]) else "infinity" if np.isinf(peaks[row]) else "overflow"
        for row in np.flatnonzero(~(peaks <= LARGEST_VALUE)).tolist()
    }


def error_reason(reply: Message) -> str:
    """An error reply's text, cut short and made safe to print: a client wrote it."""
    text = str(reply.error.reason)[:_REASON_LENGTH]
    return "error: " + "".join(c if c.isprintable() else " " for c in text)


class Exchange(Protocol):
    """Turns a model into messages, replies into updates, and an aggregate into the next model."""

    names: list[str]
    """By client id."""
    blocks: Mapping[str, slice]

    def messages(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """This round's instructions."""

    def read(self, replies: Iterable[Message]) -> Updates:
        """Validate each reply alone. Never raises, whatever a client sent."""

    def weights(self, clients: Integers) -> Floats:
        """The server's own weights for these clients, in any scale."""

    def efforts(self, clients: Integers) -> Integers | None:
        """The work that these clients were asked for, if the server sets it."""

    def trusted(self) -> Trusted | None:
        """The server's own experience in this round, if it has any."""

    def replay(self, clients: Integers, nudged: bool = False) -> Floats:
        """See `contract.Replay`."""

    def apply(self, update: Floats) -> ArrayRecord | None:
        """The next model, or None if the step cannot be taken."""
