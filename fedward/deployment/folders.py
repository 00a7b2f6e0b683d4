"""One folder per machine, holding that machine's secrets and no other's.

Nothing writes to a folder while it is in use, so it can be mounted read-only. Secrets have endings
that Flower never bundles, and each folder hides itself from git.
"""

import os
import re
import socket
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Self

import tomli_w

from federation.errors import UserError
from federation.network import LOOPBACK, join_address
from fedward.deployment.proxy import proxy_config
from fedward.presets import read_toml
from server_app.connection.certificates import issue, node_keys

CONNECTION = "fedward"
"""The server's name in Flower's connection config."""
MAX_NODES = 1000

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_HOST = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


@dataclass(frozen=True)
class Ports:
    """Where the server listens. Nodes need the first two, and the third stays on loopback."""

    fleet: int = 9092
    stream: int = 9093
    control: int = 9091

    @classmethod
    def free(cls) -> Self:
        """Three ports that nothing on loopback uses now."""
        return cls(*free_ports(3))


def free_ports(count: int) -> list[int]:
    """Different ports that nothing on loopback uses now."""
    sockets = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports


@dataclass(frozen=True)
class ServerFolder:
    """The server's certificate and key, the proxy's config, and the nodes' public keys."""

    path: Path
    host: str
    ports: Ports

    @classmethod
    def read(cls, path: Path) -> Self:
        """The folder at `path`, or a message on what is wrong with it."""
        values = _settings(path, "server", ["ca.pem", "server.pem", "server.key", "nginx.conf"])
        try:
            return cls(path.absolute(), values["host"], Ports(**values["ports"]))
        except (KeyError, TypeError):
            raise UserError(f"{path}/server.toml is damaged. Restore it.") from None

    def public_keys(self) -> dict[str, Path]:
        """By name, the nodes that may join."""
        return {key.stem: key for key in sorted(self.path.glob("nodes/*.pub"))}

    def connection_config(self) -> str:
        """Flower's `config.toml`, which lets `flwr` commands on this machine reach the server."""
        link = {
            "address": join_address(LOOPBACK, self.ports.control),
            "root-certificates": str(self.path / "ca.pem"),
        }
        return tomli_w.dumps({"superlink": {"default": CONNECTION, CONNECTION: link}})


@dataclass(frozen=True)
class NodeFolder:
    """One node's key, and whom it trusts."""

    path: Path
    name: str
    superlink: str

    @classmethod
    def read(cls, path: Path) -> Self:
        """The folder at `path`, or a message on what is wrong with it."""
        values = _settings(path, "node", ["ca.pem", "node.key"])
        try:
            return cls(path.absolute(), values["name"], values["superlink"])
        except KeyError:
            raise UserError(f"{path}/node.toml is damaged. Restore it.") from None


def initialize(root: Path, host: str, names: Sequence[str], ports: Ports) -> ServerFolder:
    """Write `root/server`, and `root/nodes/NAME` for each node."""
    host = _checked_host(host)
    _check_names(names, taken=[])
    if len({ports.fleet, ports.stream, ports.control}) < 3:
        raise UserError("The fleet, stream and control ports must differ. Change one.")
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise UserError(
            f"{root} is not empty, and keys are never overwritten. Choose a new folder, or use "
            "`fedward deploy add` for more nodes."
        )
    server = ServerFolder(root.absolute() / "server", host, ports)
    # Flower's own processes reach the SuperLink on loopback, and check its name too.
    credentials = issue(dict.fromkeys([host, LOOPBACK]))
    _create(root, {})
    files = {
        "ca.pem": credentials.authority,
        "server.pem": credentials.certificate,
        "server.key": credentials.key,
        "nginx.conf": proxy_config(host, ports.fleet, ports.control).encode(),
        "config.toml": server.connection_config().encode(),
        "server.toml": tomli_w.dumps({"host": host, "ports": asdict(ports)}).encode(),
    }
    _create(server.path, files)
    add_nodes(server, names, root / "nodes")
    return server


def add_nodes(server: ServerFolder, names: Sequence[str], parent: Path) -> None:
    """Write `parent/NAME` for each new node, and give the server its public key."""
    _check_names(names, taken=list(server.public_keys()))
    for name in names:
        if (parent / name).exists():
            raise UserError(f"{parent / name} exists, and is never overwritten. Move it away.")
    authority = (server.path / "ca.pem").read_bytes()
    superlink = join_address(server.host, server.ports.fleet)
    for name in names:
        private, public = node_keys()
        settings = tomli_w.dumps({"name": name, "superlink": superlink}).encode()
        _create(parent / name, {"ca.pem": authority, "node.key": private, "node.toml": settings})
        _create(server.path / "nodes", {f"{name}.pub": public})


def _create(folder: Path, files: dict[str, bytes]) -> None:
    if not (folder / ".gitignore").exists():
        files = {".gitignore": b"*\n"} | files
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, data in files.items():
            with open(folder / name, "xb", opener=lambda p, how: os.open(p, how, 0o600)) as file:
                file.write(data)
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error.strerror}. Choose another.") from None


def _settings(path: Path, role: str, others: Sequence[str]) -> dict:
    for name in (f"{role}.toml", *others):
        if not os.access(path / name, os.R_OK):
            raise UserError(
                f"Cannot read {path / name}. Give the {role}'s folder that `fedward deploy init` "
                "wrote, and run as the user who owns it."
            )
    return read_toml(path / f"{role}.toml")


def _checked_host(host: str) -> str:
    try:
        address = ip_address(host.removeprefix("[").removesuffix("]"))
    except ValueError:
        if _HOST.fullmatch(host.lower()):
            return host.lower()
    else:
        if not address.is_unspecified:
            return str(address)
    raise UserError(
        f"Nodes cannot dial {host!r}. Give the server's host name or IP address, with no port."
    )


def _check_names(names: Sequence[str], taken: Sequence[str]) -> None:
    if not names or len(names) + len(taken) > MAX_NODES:
        raise UserError(f"A federation has 1 to {MAX_NODES} nodes. Name at least one, and no more.")
    # Some file systems ignore case.
    uses = Counter(name.lower() for name in (*taken, *names))
    for name in names:
        if not _NAME.fullmatch(name):
            raise UserError(
                f"Cannot use {name!r} as a node's name. Use up to 63 letters, digits, '.', '_' "
                "and '-', and put spaces between names."
            )
        if uses[name.lower()] > 1:
            raise UserError(f"The name {name!r} is used twice. Give each node its own.")
