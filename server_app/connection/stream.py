"""The server's end of the stream: it admits the invited nodes and works their lines."""

import secrets
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import grpc

from federation import stream
from federation.errors import RunError
from federation.network import is_loopback, join_address
from federation.stream import Invitation
from server_app.connection.certificates import issue
from server_app.connection.lines import Switchboard

_SPARE_CALLS = 16
_GRACE_SECONDS = 2.0
# gRPC drops the call of a frame beyond its limit and cannot say why. Slack lets us name the cause.
_SLACK_BYTES = 2**20
_LOST = "connection lost, or a reply far over the size limit"


@contextmanager
def listening(
    board: Switchboard, nodes: Collection[int], host: str, port: int
) -> Iterator[dict[int, Invitation]]:
    """Serve the stream for one run, and give each node's invitation. Port 0 is any free one."""
    credentials = issue([stream.SERVER_NAME])
    tokens = {str(node): secrets.token_hex(32) for node in nodes}
    handler = grpc.stream_stream_rpc_method_handler(partial(_rounds, board, tokens))
    calls = 2 * len(nodes) + _SPARE_CALLS
    server = grpc.server(
        ThreadPoolExecutor(calls, thread_name_prefix="stream"),
        [grpc.method_handlers_generic_handler(stream.SERVICE, {stream.METHOD: handler})],
        maximum_concurrent_rpcs=calls,
        options=[
            *stream.CHANNEL_OPTIONS,
            ("grpc.max_receive_message_length", _frame_limit(board.max_reply_bytes)),
            ("grpc.max_concurrent_streams", 1),
            ("grpc.max_connection_idle_ms", 30_000),
            ("grpc.server_handshake_timeout_ms", 20_000),
            # Two runs must never share a port, as gRPC would let them.
            ("grpc.so_reuseport", 0),
        ],
    )
    tls = grpc.ssl_server_credentials([(credentials.key, credentials.certificate)])
    try:
        port = server.add_secure_port(join_address(host if is_loopback(host) else "::", port), tls)
    except RuntimeError:
        raise RunError(
            f"Cannot listen on port {port} for the stream. If another run is using it, wait for "
            "that run or end it with `flwr stop`. Otherwise set stream-address to a free port."
        ) from None
    server.start()
    try:
        address = join_address(host, port)
        yield {n: Invitation(address, credentials.authority, tokens[str(n)]) for n in nodes}
    finally:
        board.close()
        server.stop(_GRACE_SECONDS).wait()


def _frame_limit(max_reply_bytes: int) -> int:
    return min(max_reply_bytes + _SLACK_BYTES, 2**31 - 1)


def _rounds(
    board: Switchboard,
    tokens: dict[str, str],
    frames: Iterator[bytes],
    call: grpc.ServicerContext,
) -> Iterator[bytes]:
    """One node's call. It reads a frame only after an order, so a flood stays in the network."""
    headers = dict(call.invocation_metadata())
    node, token = str(headers.get(stream.NODE_HEADER)), str(headers.get(stream.TOKEN_HEADER))
    if node not in tokens or not secrets.compare_digest(token.encode(), tokens[node].encode()):
        call.abort(grpc.StatusCode.UNAUTHENTICATED, "not invited to this run")
    line = board.open(int(node))
    hang_up = partial(board.hang_up, line, _LOST)
    try:
        if not call.add_callback(hang_up):
            return
        call.send_initial_metadata([(stream.NODE_HEADER, node)])
        with suppress(grpc.RpcError, StopIteration):
            for order in iter(line.orders.get, None):
                yield order
                board.deliver(line, stream.unframe(next(frames)))
    finally:
        hang_up()
