"""The two messages of a round, each a single safetensors payload.

One payload is one request on Flower's messaging and one frame on the stream, and reading it runs
no code of the sender's.
"""

from dataclasses import dataclass, fields
from typing import ClassVar, Self

import numpy as np
from flwr.app import Array, ArrayRecord, Message, RecordDict
from safetensors import SafetensorError
from safetensors.numpy import load, save

from learning.contract import Floats, Integers

_KEY = "payload"


class MalformedError(ValueError):
    """A message that does not follow the layout. The text is the reason to record."""


def bytes_record(data: bytes) -> ArrayRecord:
    """A record that holds `data` as it is, which spares a NumPy header in every round."""
    record = ArrayRecord()
    record[_KEY] = Array(dtype="uint8", shape=(len(data),), stype="bytes", data=data)
    return record


def bytes_in(record: object) -> bytes:
    """The inverse of `bytes_record`."""
    if not isinstance(record, ArrayRecord) or _KEY not in record:
        raise MalformedError("no payload")
    return record[_KEY].data


def wrap(payload: bytes) -> RecordDict:
    """Message content that holds `payload`."""
    return RecordDict({_KEY: bytes_record(payload)})


def unwrap(message: Message) -> bytes:
    """The payload of a message made with `wrap`."""
    return bytes_in(message.content.get(_KEY))


@dataclass(frozen=True)
class _Arrays:
    TYPES: ClassVar[dict[str, tuple[type, int]]]
    """Each field's element type and number of axes."""

    def encode(self) -> bytes:
        """The payload."""
        return save(
            {
                name: np.asarray(getattr(self, name), dtype, order="C")
                for name, (dtype, _) in self.TYPES.items()
            }
        )

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        """Read a payload from anyone, or raise `MalformedError`."""
        try:
            arrays = load(payload)
        except (SafetensorError, KeyError, ValueError, TypeError) as error:
            raise MalformedError("unreadable payload") from error
        if arrays.keys() != {f.name for f in fields(cls)}:
            raise MalformedError("wrong fields")
        for name, (dtype, axes) in cls.TYPES.items():
            if arrays[name].dtype != dtype:
                raise MalformedError("wrong type")
            if arrays[name].ndim != axes:
                raise MalformedError("wrong shape")
        return cls(**arrays)


@dataclass(frozen=True)
class Order(_Arrays):
    """What the server asks of one node's clients in a round."""

    round: np.ndarray | int
    parameters: Floats
    clients: Integers
    efforts: Integers
    strengths: Floats
    """Set by the red team: η·w / w_ref for a compromised client, and NaN for an honest one."""

    TYPES: ClassVar = {
        "round": (np.int64, 0),
        "parameters": (np.float32, 1),
        "clients": (np.int64, 1),
        "efforts": (np.int64, 1),
        "strengths": (np.float32, 1),
    }


@dataclass(frozen=True)
class Report(_Arrays):
    """A node's answer, with one row per client. No trajectory is part of it."""

    clients: Integers
    updates: Floats
    steps: Integers
    returns: Floats
    """NaN where no episode ended."""

    TYPES: ClassVar = {
        "clients": (np.int64, 1),
        "updates": (np.float32, 2),
        "steps": (np.int64, 1),
        "returns": (np.float32, 1),
    }
