"""The wire format of the stream: one gRPC call per node, which lasts the whole run.

The node dials. From then on the two ends take turns: the server sends an order's payload, and the
node sends one frame back. A frame is a tag byte followed by a payload or by the text of an error.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Self, cast

from flwr.app import ConfigRecord, RecordDict

ATTACH = "query.attach"
"""The type of the Flower message that carries an invitation."""
SERVICE = "fedward.v1.Stream"
METHOD = "Rounds"
SERVER_NAME = "stream.fedward.invalid"
"""The name in every certificate of a run. A node trusts that run's authority, not a host name."""
NODE_HEADER = "fedward-node"
TOKEN_HEADER = "fedward-token"
MAX_ORDER_BYTES = 2**28
MAX_ERROR_BYTES = 2000

CHANNEL_OPTIONS = (
    # An end that is dead, frozen or cut off is noticed within the sum of these two.
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
    # No compression, so a frame never grows after its size was checked.
    ("grpc.compression_enabled_algorithms_bitset", 1),
)

_PAYLOAD, _ERROR = b"P", b"E"
_RECORD = "invitation"


@dataclass(frozen=True)
class Invitation:
    """All that one node needs to dial. It travels over Flower's authenticated messaging."""

    address: str
    authority: bytes
    token: str = field(repr=False)
    spare: bool = False
    """The run may end before this node gets its turn to dial, as in a simulation."""

    def content(self) -> RecordDict:
        """The content of the opening message."""
        return RecordDict({_RECORD: ConfigRecord(asdict(self))})

    @classmethod
    def read(cls, content: RecordDict) -> Self:
        """The invitation in an opening message."""
        return cls(**cast(dict[str, Any], content[_RECORD]))


def frame(outcome: bytes | str) -> bytes:
    """What a node sends for a payload, or for the text of an error."""
    if isinstance(outcome, bytes):
        return _PAYLOAD + outcome
    return _ERROR + outcome.encode(errors="replace")[:MAX_ERROR_BYTES]


def unframe(data: bytes) -> bytes | str:
    """The payload or error in a frame from anyone."""
    if data.startswith(_PAYLOAD):
        return data[1:]
    if data.startswith(_ERROR):
        return data[1 : 1 + MAX_ERROR_BYTES].decode(errors="replace")
    return "unreadable frame"
