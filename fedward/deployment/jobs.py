"""Submit a run to a server on this machine, follow it, and learn how it really ended."""

import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from federation.errors import RunError, UserError
from fedward.deployment.bundle import assemble
from fedward.deployment.flower_cli import FlowerCli
from fedward.deployment.folders import ServerFolder
from fedward.deployment.processes import running
from server_app.preparation import Prepared
from server_app.run_folder import RunFolder

_STOP_SECONDS = 60
_TRACEBACK = "ServerApp raised an exception"
_CHATTER = re.compile(r"\S*INFO |Using SuperLink|Successfully installed")
_FAILURE = "ServerApp failed with exception: "


def submit(server: ServerFolder, job: Prepared) -> dict[str, Any]:
    """Run `job`, whose `out` is an absolute path, and return its summary."""
    folder = RunFolder(Path(job.settings.out))
    with tempfile.TemporaryDirectory(prefix="fedward-") as scratch:
        app, config = Path(scratch, "app"), Path(scratch, "run.toml")
        # With server-env none, the server has not imported the environment's module.
        module, named, _ = job.settings.env.partition(":")
        assemble(app, [*job.plugin_files, *([module] if named else [])])
        config.write_text(tomli_w.dumps(job.settings.flat()), encoding="utf-8")
        flwr = FlowerCli(server, Path(scratch, "flower"))
        try:
            run = flwr("run", app, "--run-config", config)["run-id"]
        except RunError as error:
            raise RunError(f"Is `fedward deploy server` running on this machine? {error}") from None
        try:
            traceback = _follow(flwr, run)
        except KeyboardInterrupt:
            with suppress(RunError):
                flwr("stop", run)
                # The ServerApp learns of that seconds later, and a resume would find it there.
                folder.await_release(_STOP_SECONDS)
            raise
        _check_status(flwr, run, traceback)
    return folder.summary() or {}


def _follow(flwr: FlowerCli, run: str) -> str:
    """Show the ServerApp's output until it ends. Flower's report of a failure is held back."""
    held = ""
    with running(["flwr", "log", run, "--stream"], flwr.variables, subprocess.PIPE) as process:
        for data in process.stdout or ():
            line = data.decode(errors="replace")
            if held or _TRACEBACK in line:
                held += line
            elif not _CHATTER.match(line):
                print(line, end="", file=sys.stderr, flush=True)
    return held


def _check_status(flwr: FlowerCli, run: str, traceback: str) -> None:
    """`flwr run` and `flwr log` succeed whatever became of the run, so ask."""
    try:
        (record,) = flwr("ls", "--run-id", run)["runs"]
    except RunError:
        raise RunError("Lost the server. Start it again, then repeat this with --resume.") from None
    if record["status"] == "finished:completed":
        return
    message = record["status-details"].partition(_FAILURE)[2]
    for kind in (UserError, RunError):
        if f"\n{kind.__module__}.{kind.__name__}: " in traceback:
            raise kind(message)
    print(traceback, end="", file=sys.stderr)
    raise RunError(f"Run {run} is {record['status']}. {message or 'Continue it with --resume.'}")
