"""The server's machine: a SuperLink on loopback, the runner of ServerApps, and the proxy."""

import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from federation.errors import RunError, UserError
from federation.network import LOOPBACK, SITE_VARIABLE, Site, join_address
from fedward.deployment.flower_cli import FlowerCli
from fedward.deployment.folders import ServerFolder
from fedward.deployment.processes import Command, Log, running

Services = Mapping[str, subprocess.Popen[bytes]]

_START_SECONDS = 300
_POLL_SECONDS = 0.1
_PARALLEL_REGISTRATIONS = 4


@contextmanager
def running_server(
    folder: ServerFolder, home: Path, nginx: str | None, log: Log = None
) -> Iterator[Services]:
    """The server, ready for nodes and runs. Without `nginx`, only this machine can reach it.

    The SuperLink keeps no database. The public keys in the folder say who may join, the run
    folders hold the results, and a restart leaves no dead run behind for nodes to wait on.
    """
    ports, keys = folder.ports, folder.public_keys()
    if not keys:
        raise UserError(f"{folder.path} lists no node. Make one with `fedward deploy add`.")
    _check_free(ports.control)
    flwr, site = FlowerCli(folder, home), home / "site.json"
    site.unlink(missing_ok=True)
    variables = flwr.variables | {SITE_VARIABLE: str(site)}
    services: dict[str, subprocess.Popen[bytes]] = {}
    with ExitStack() as stack:

        def start(name: str, command: Command) -> None:
            services[name] = stack.enter_context(running(command, variables, log))

        start("flower-superlink", _superlink(folder))
        _await_port(ports.control, services)
        start("flower-superexec", _superexec(folder))
        stream = join_address(folder.host, ports.stream)
        nodes = _register(flwr, keys)
        site.write_text(Site(stream_address=stream, nodes=nodes).model_dump_json())
        if nginx:
            (ready := home / "nginx.pid").unlink(missing_ok=True)
            start("nginx", [nginx, "-p", home, "-c", folder.path / "nginx.conf"])
            while not ready.exists():
                pause(services)
        yield services


def pause(services: Services) -> None:
    """Wait a moment, and fail if a service has ended."""
    time.sleep(_POLL_SECONDS)
    for name, process in services.items():
        if process.poll() is not None:
            raise RunError(f"{name} ended with status {process.returncode}. Its log says why.")


def _superlink(folder: ServerFolder) -> Command:
    return [
        "flower-superlink",
        *("--host", LOOPBACK, "--port", str(folder.ports.control)),
        *("--ssl-ca-certfile", folder.path / "ca.pem"),
        *("--ssl-certfile", folder.path / "server.pem"),
        *("--ssl-keyfile", folder.path / "server.key"),
        "--enable-supernode-auth",
        "--disable-runtime-dependency-installation",
        # Left to itself, the SuperLink would start the runner in a session that we cannot end.
        *("--isolation", "process"),
    ]


def _superexec(folder: ServerFolder) -> Command:
    return [
        "flower-superexec",
        *("--runtime-api-address", join_address(LOOPBACK, folder.ports.control)),
        *("--root-certificates", folder.path / "ca.pem"),
    ]


def _register(flwr: FlowerCli, keys: Mapping[str, Path]) -> dict[int, str]:
    def register(name: str) -> int:
        return int(flwr("supernode", "register", keys[name], "--name", name)["node-id"])

    with ThreadPoolExecutor(_PARALLEL_REGISTRATIONS) as pool:
        return dict(zip(pool.map(register, keys), keys, strict=True))


def _check_free(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {port}: {error.strerror}. Stop the server that is running "
            "there, or run `fedward deploy init` with another --control-port."
        ) from None


def _await_port(port: int, services: Services) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        pause(services)
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)) == 0:
                return
    raise RunError(f"The SuperLink did not start in {_START_SECONDS} s. Its log says why.")
