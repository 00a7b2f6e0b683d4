"""A node's machine: one SuperNode, started again whenever it ends."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import tomli_w

from federation.network import LOOPBACK
from fedward.deployment.folders import NodeFolder, free_ports
from fedward.deployment.processes import Log, environment, running

NodeConfig = Mapping[str, str | float | bool]

_RESTART_SECONDS = 5


@contextmanager
def running_node(
    folder: NodeFolder, home: Path, config: NodeConfig, log: Log = None
) -> Iterator[subprocess.Popen[bytes]]:
    """A SuperNode whose ClientApps see `config` as their node config."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A file, since Flower's syntax for the command line cannot hold both kinds of quotes.
    (config_file := home / "node-config.toml").write_text(tomli_w.dumps(config), encoding="utf-8")
    command: list[str | Path] = [
        "flower-supernode",
        *("--superlink", folder.superlink),
        *("--root-certificates", folder.path / "ca.pem"),
        *("--auth-supernode-private-key", folder.path / "node.key"),
        *("--host", LOOPBACK, "--port", str(free_ports(1)[0])),
        *("--node-config", config_file),
    ]
    # Our own import path, so that a module in the working directory is found, and found last.
    imports = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    with running(command, environment(home) | {"PYTHONPATH": imports}, log) as process:
        yield process


def keep_running(folder: NodeFolder, home: Path, config: NodeConfig) -> NoReturn:
    """Outlast restarts of the server, and the minute in which Flower refuses a node that died."""
    while True:
        with running_node(folder, home, config) as process:
            status = process.wait()
        print(
            f"fedward: the SuperNode ended with status {status}, and starts again in "
            f"{_RESTART_SECONDS} s. If this goes on for over a minute, check that the server has "
            f"nodes/{folder.name}.pub, and that no other process uses this key.",
            file=sys.stderr,
        )
        time.sleep(_RESTART_SECONDS)
