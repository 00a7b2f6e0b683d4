"""Nodes on this machine, without Flower's runtimes: this process, and workers behind pipes."""

import multiprocessing
import secrets
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from flwr.app import Context, RecordDict

from client_app.app import app
from client_app.host import release
from compiled import start_numba
from federation.errors import RunError
from federation.grid import Answer, CarrierGrid, answer
from federation.stream import frame, unframe

_HERE = 1
_SECONDS_TO_CLOSE = 5


class _Pipes:
    """A carrier whose first node works in this process, while the server would only wait."""

    def __init__(self, context: Context, pipes: Mapping[int, Connection]) -> None:
        self._context, self._pipes = context, pipes
        self._own: tuple[int, bytes] | None = None
        self._busy: dict[Connection, tuple[int, int]] = {}

    def nodes(self) -> list[int]:
        return [_HERE, *self._pipes]

    def send(self, node: int, ticket: int, payload: bytes) -> None:
        if node == _HERE:
            self._own = (ticket, payload)
            return
        with _worker_alive():
            self._pipes[node].send_bytes(payload)
        self._busy[self._pipes[node]] = (node, ticket)

    def receive(self, timeout: float) -> Answer | None:
        if self._own:
            (ticket, payload), self._own = self._own, None
            return answer(app, self._context, ticket, payload)
        for pipe in wait(self._busy, timeout):
            assert isinstance(pipe, Connection)
            with _worker_alive():
                outcome = unframe(pipe.recv_bytes())
            return Answer(*self._busy.pop(pipe), outcome)
        return None


@contextmanager
def _worker_alive() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError):
        raise RunError(
            "A worker process died: the task crashed it, or memory ran out. "
            "Resume the run with --workers 1 to see the cause."
        ) from None


def _work(pipe: Connection, servers_ends: list[Connection], context: Context) -> None:
    """Serve until the server closes the pipe or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the server's to handle.
    for end in servers_ends:  # A forked copy would keep the pipe open after the server's death.
        end.close()
    with suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(frame(answer(app, context, 0, pipe.recv_bytes()).outcome))
    release(context)


@contextmanager
def local_grid(run_config: Mapping[str, Any], nodes: int) -> Iterator[CarrierGrid]:
    """A grid of `nodes` nodes that keep their clients' episodes from round to round."""
    config, run_id = {**run_config, "transport": "stream"}, secrets.randbits(63)
    here, *others = (Context(run_id, _HERE + n, {}, RecordDict(), config) for n in range(nodes))
    pipes: dict[int, Connection] = {}
    workers = []
    start_numba()  # Once, for the forked workers too.
    try:
        for context in others:
            pipes[context.node_id], theirs = multiprocessing.Pipe()
            arguments = (theirs, list(pipes.values()), context)
            workers.append(multiprocessing.Process(target=_work, args=arguments, daemon=True))
            workers[-1].start()
            theirs.close()
        yield CarrierGrid(_Pipes(here, pipes))
    finally:
        release(here)
        for pipe in pipes.values():
            pipe.close()
        for worker in workers:
            worker.join(_SECONDS_TO_CLOSE)
            worker.kill()
