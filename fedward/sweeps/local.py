"""Run jobs in long-lived processes on this machine. A process that dies fails only its own job."""

import faulthandler
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from fedward.startup import spare_the_collector
from fedward.sweeps.folder import SweepFolder
from fedward.sweeps.jobs import Job, Outcomes, execute

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def run_locally(jobs: Sequence[Job], folder: SweepFolder, workers: int) -> Outcomes:
    """Keep `workers` processes busy, replacing any that dies."""
    waiting = deque(jobs)
    processes: dict[Connection, BaseProcess] = {}
    busy: dict[Connection, Job] = {}

    def assign(pipe: Connection) -> None:
        busy[pipe] = job = waiting.popleft()
        with suppress(OSError):  # The worker has died, which reading its pipe reveals.
            pipe.send((job, folder.run(job.id), folder.log(job.id)))

    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                pipe, processes[pipe] = _start()
                assign(pipe)
            for pipe in _answered(busy, processes):
                job, process = busy.pop(pipe), processes[pipe]
                try:
                    if not pipe.poll():
                        raise EOFError
                    failure, alive = pipe.recv(), True
                except (EOFError, OSError):
                    process.join(timeout=5)
                    failure, alive = _death(process.exitcode), False
                if alive and waiting:
                    assign(pipe)
                else:
                    _stop(pipe, processes.pop(pipe))
                yield job, failure
    finally:
        for pipe, process in processes.items():
            _stop(pipe, process)


def _answered(
    busy: dict[Connection, Job], processes: dict[Connection, BaseProcess]
) -> list[Connection]:
    """A simulator forked by a dead worker may hold its pipe open, so look at the process too."""
    ready = wait(list(busy), timeout=1)
    return [pipe for pipe in busy if pipe in ready or not processes[pipe].is_alive()]


def _start() -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,))
    process.start()
    theirs.close()
    return ours, process


def _stop(pipe: Connection, process: BaseProcess) -> None:
    """Killing loses nothing, as an unfinished run continues from its checkpoint."""
    process.kill()
    process.join()
    process.close()
    pipe.close()


def _death(code: int | None) -> str:
    if code is not None and code < 0:
        return f"Its process was ended by signal {-code} ({signal.strsignal(-code)})."
    return f"Its process exited with status {code}."


def _serve(pipe: Connection) -> None:
    spare_the_collector()
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        while True:
            pipe.send(execute(*pipe.recv()))


def _exit_with_parent() -> None:
    """An orphan would hold the lock on its run, and keep a restarted sweep out."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
