"""The node's end of the stream: dial the server, and answer its orders until the run ends."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from logging import getLogger
from queue import SimpleQueue

import grpc
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from client_app.host import host_of, release
from federation import stream
from federation.errors import RunError
from federation.grid import answer
from federation.stream import Invitation

_log = getLogger("flwr")

_PAUSE_SECONDS = 1.0
_FIRST_PATIENCE, _PATIENCE = 20.0, 120.0
"""Seconds of trying to dial, and to redial. After that the server must invite the node again."""
_GONE = ("Connection refused", "CERTIFICATE_VERIFY_FAILED", "not invited")
"""Signs of a closed port or of another run on it. Waiting would only keep us from the next run."""
_OPTIONS = (
    *stream.CHANNEL_OPTIONS,
    ("grpc.ssl_target_name_override", stream.SERVER_NAME),
    ("grpc.max_receive_message_length", stream.MAX_ORDER_BYTES),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.min_reconnect_backoff_ms", 5000),  # Despite its name, the time allowed for one attempt.
)


@dataclass(frozen=True)
class _Break:
    """How a call ended, when it was not by the end of the run."""

    admitted: bool
    reason: str


def serve(app: ClientApp, message: Message, context: Context) -> Message:
    """Handle the opening message. The reply to it goes out when the run is over."""
    host_of(context)  # Imports and a bad node config must not wait for the first round's deadline.
    attend(
        Invitation.read(message.content),
        context.node_id,
        respond=lambda order: answer(app, context, 0, order).outcome,
        on_break=lambda: release(context),
    )
    return Message(RecordDict(), reply_to=message)


def attend(
    invitation: Invitation,
    node: int,
    respond: Callable[[bytes], bytes | str],
    on_break: Callable[[], None] = lambda: None,
) -> None:
    """Answer orders until the server ends the run, and redial whenever the connection breaks."""
    give_up_at = time.monotonic() + _FIRST_PATIENCE
    while broken := _call(invitation, node, respond):
        gone = any(sign in broken.reason for sign in _GONE)
        if broken.admitted:
            _log.warning("Lost the stream (%s). Redialling.", broken.reason)
            on_break()
            give_up_at = time.monotonic() + _PATIENCE
        elif gone and invitation.spare:
            return
        elif gone or time.monotonic() > give_up_at:
            raise RunError(
                f"Cannot reach the stream at {invitation.address}. Open that port, or set "
                f'stream-address or transport = "flower". Cause: {broken.reason}'
            )
        time.sleep(_PAUSE_SECONDS)


def _call(
    invitation: Invitation, node: int, respond: Callable[[bytes], bytes | str]
) -> _Break | None:
    frames: SimpleQueue[bytes | None] = SimpleQueue()
    headers = [(stream.NODE_HEADER, str(node)), (stream.TOKEN_HEADER, invitation.token)]
    tls = grpc.ssl_channel_credentials(invitation.authority)
    with grpc.secure_channel(invitation.address, tls, _OPTIONS) as channel:
        rounds = channel.stream_stream(f"/{stream.SERVICE}/{stream.METHOD}")
        call = rounds(iter(frames.get, None), metadata=headers)
        try:
            for order in call:
                frames.put(stream.frame(respond(order)))
        except grpc.RpcError:
            return _Break(stream.NODE_HEADER in dict(call.initial_metadata()), call.details())
        finally:
            frames.put(None)
    return None
