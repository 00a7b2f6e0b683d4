"""The stream over real TLS sockets on loopback, with nodes as threads."""

import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from queue import SimpleQueue
from threading import Event, Thread

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from client_app.dial import attend
from federation import stream
from federation.errors import RunError
from federation.network import LOOPBACK, split_address
from server_app.connection.lines import ABSENT, LATE, OVERSIZED, Switchboard
from server_app.connection.stream import listening

LIMIT = 1000
PATIENCE = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Run:
    def __init__(self, stack, deadline=PATIENCE, port=0):
        self.board = Switchboard(deadline=deadline, max_reply_bytes=LIMIT)
        self.invitations = stack.enter_context(listening(self.board, [1, 2], LOOPBACK, port))
        self.ticket = 0

    def join(self, node, respond=bytes.upper, invitation=None, **options):
        def work():
            with suppress(RunError):
                attend(invitation or self.invitations[node], node, respond, **options)

        thread = Thread(target=work, daemon=True)
        thread.start()
        until(lambda: node in self.board.connected())
        return thread

    def ask(self, node, payload=b"order"):
        self.ticket += 1
        self.board.send(node, self.ticket, payload)
        while (got := self.board.receive(PATIENCE)).ticket != self.ticket:
            pass
        assert got.node == node
        return got.outcome


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def run(stack):
    return Run(stack)


def test_nodes_answer_for_themselves_and_leave_when_the_run_ends(stack, run):
    threads = [run.join(1), run.join(2, lambda order: "no simulator")]
    assert [run.ask(1), run.ask(2), run.ask(1, b"next")] == [b"ORDER", "no simulator", b"NEXT"]
    stack.close()
    for thread in threads:
        thread.join(PATIENCE)
        assert not thread.is_alive()


@pytest.mark.parametrize("case", ["wrong", "empty", "other node's", "other run's", "stranger"])
def test_a_bad_token_is_refused_and_the_owner_keeps_its_line(stack, run, case):
    run.join(1)
    token = {
        "wrong": "0" * 64,
        "empty": "",
        "other node's": run.invitations[2].token,
        "other run's": Run(stack).invitations[1].token,
        "stranger": run.invitations[1].token,
    }[case]
    with pytest.raises(RunError, match="not invited"):
        attend(replace(run.invitations[1], token=token), 3 if case == "stranger" else 1, bytes)
    assert run.board.connected() == [1]
    assert run.ask(1) == b"ORDER"


def test_a_node_trusts_only_this_runs_certificate(stack, run):
    elsewhere = replace(run.invitations[1], address=Run(stack).invitations[1].address)
    with pytest.raises(RunError, match="CERTIFICATE_VERIFY_FAILED"):
        attend(elsewhere, 1, bytes)


def test_a_node_gives_up_on_a_run_that_is_gone(stack, run):
    stack.close()
    with pytest.raises(RunError, match=r"Open that port.*Connection refused"):
        attend(run.invitations[1], 1, bytes)
    assert attend(replace(run.invitations[1], spare=True), 1, bytes) is None


def test_plaintext_is_refused_even_with_the_right_token(run):
    invitation = run.invitations[1]
    headers = [(stream.NODE_HEADER, "1"), (stream.TOKEN_HEADER, invitation.token)]
    with grpc.insecure_channel(invitation.address, [("grpc.enable_http_proxy", 0)]) as channel:
        rounds = channel.stream_stream(f"/{stream.SERVICE}/{stream.METHOD}")
        with pytest.raises(grpc.RpcError) as refusal:
            next(rounds(iter([]), metadata=headers, timeout=PATIENCE))
    assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    assert run.board.connected() == []


def test_two_runs_cannot_share_a_port(stack, run):
    with pytest.raises(RunError, match="another run"):
        Run(stack, port=split_address(run.invitations[1].address)[1])


def test_replies_are_capped_and_their_sender_stays_welcome(run):
    run.join(1, lambda order: bytes(int(order)))
    assert run.ask(1, b"%d" % LIMIT) == bytes(LIMIT)
    assert run.ask(1, b"%d" % (LIMIT + 1)) == OVERSIZED
    assert "size limit" in run.ask(1, b"%d" % 2**24)
    until(lambda: run.ask(1, b"3") == bytes(3))


def test_a_late_node_is_not_waited_for_until_it_is_on_time_again(stack):
    run, orders, go = Run(stack, deadline=0.5), [], Event()

    def slow_once(order):
        orders.append(order)
        go.wait(PATIENCE)
        return order

    run.join(1, slow_once)
    run.board.send(1, 0, b"first")
    assert run.board.receive(0.6) is None
    assert [run.ask(1, b"while busy") for _ in range(100)] == [LATE] * 100
    assert run.board.nodes() == []
    go.set()
    assert run.board.receive(PATIENCE).outcome == LATE
    assert run.ask(1, b"probation") == LATE
    until(lambda: run.ask(1, b"back") == b"back")
    assert orders[:2] == [b"first", b"probation"]


def test_a_stuck_node_does_not_hold_up_another(run):
    go = Event()
    run.join(1, lambda order: go.wait(PATIENCE) and order)
    run.join(2)
    run.board.send(1, 0, b"stuck")
    assert [run.ask(2) for _ in range(20)] == [b"ORDER"] * 20
    go.set()
    assert run.board.receive(PATIENCE).outcome == b"stuck"


class Cable:
    """A TCP relay that can silently stop passing the bytes of the connections that it has."""

    def __init__(self, stack, target):
        self._stack, self._target, self._cuts = stack, split_address(target), []
        self._listener = stack.enter_context(socket.create_server((LOOPBACK, 0)))
        self.address = f"{LOOPBACK}:{self._listener.getsockname()[1]}"
        Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for cut in self._cuts:
            cut.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._stack.enter_context(self._listener.accept()[0])
                far = self._stack.enter_context(socket.create_connection(self._target))
                self._cuts.append(cut := Event())
                for ends in ((near, far), (far, near)):
                    Thread(target=self._pass, args=(*ends, cut), daemon=True).start()

    @staticmethod
    def _pass(source, sink, cut):
        with suppress(OSError):
            while (data := source.recv(65536)) and not cut.is_set():
                sink.sendall(data)


def test_a_silent_partition_is_noticed_at_both_ends_and_the_node_returns(stack, run):
    cable, breaks = Cable(stack, run.invitations[1].address), SimpleQueue()
    through_cable = replace(run.invitations[1], address=cable.address)
    run.join(1, invitation=through_cable, on_break=lambda: breaks.put("environments closed"))
    assert run.ask(1) == b"ORDER"
    cable.cut()
    assert "connection" in run.ask(1)
    assert breaks.get(timeout=PATIENCE)
    until(lambda: run.ask(1) == b"ORDER")


def test_an_absent_node_fails_at_once(run):
    assert run.ask(2) == ABSENT


@given(st.binary() | st.text(max_size=100))
def test_a_frame_keeps_its_payload_or_error(outcome):
    assert stream.unframe(stream.frame(outcome)) == outcome


@given(st.sampled_from([b"", b"E", b"X"]), st.binary())
def test_any_frame_is_read_within_bounds(tag, body):
    outcome = stream.unframe(tag + body * 1000)
    assert isinstance(outcome, bytes) or len(outcome) <= stream.MAX_ERROR_BYTES
