"""Child processes that call nobody outside, and never outlive the command that started them."""

import os
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from federation.network import LOOPBACK
from federation.settings import home

Command = Sequence[str | Path]
Log = IO[Any] | None
"""Where a child prints. None is our standard error."""

_GRACE_SECONDS = 8
_SWITCHES = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "PYTHONUNBUFFERED": "1",
    # Refused connections are part of the design, and gRPC would log each one.
    "GRPC_VERBOSITY": "NONE",
}
# The read returns when our end of the pipe closes, which happens even if we die of SIGKILL.
_WATCHDOG = f"read _; kill -TERM -$0; kill -CONT -$0; sleep {_GRACE_SECONDS}; kill -KILL -$0"


def environment(flower_home: Path) -> dict[str, str]:
    """The environment of a Flower process. Flower finds its own programs on the path."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    direct = ",".join(filter(None, [LOOPBACK, os.getenv("no_proxy", os.getenv("NO_PROXY"))]))
    ours = {"FLWR_HOME": str(flower_home), "PATH": path, "no_proxy": direct}
    return os.environ | _SWITCHES | ours


@contextmanager
def running(
    command: Command, variables: Mapping[str, str], output: Log | int = None
) -> Iterator[subprocess.Popen[bytes]]:
    """A process for the length of the block. Whatever it starts ends with it."""
    process = subprocess.Popen(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=output or sys.stderr,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, str(process.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with watchdog, process:
        try:
            yield process
        finally:
            _end_group(process)
            watchdog.kill()


def _end_group(leader: subprocess.Popen[bytes]) -> None:
    """Ask first, so that environments are closed, then insist."""
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        try:
            os.killpg(leader.pid, signal.SIGTERM)
            while time.monotonic() < deadline:
                time.sleep(0.05)
                leader.poll()
                os.killpg(leader.pid, 0)
        finally:
            os.killpg(leader.pid, signal.SIGKILL)


def interrupt_on_termination() -> None:
    """Make `systemctl stop`, `docker stop` and a closed terminal unwind as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def state_folder(name: str) -> Path:
    """A service's own Flower folder. It keeps the apps that were run."""
    return home() / "state" / name
