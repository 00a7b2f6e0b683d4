"""A whole federation of real processes on this machine, for the length of one job."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from federation.errors import RunError, UserError
from federation.network import LOOPBACK, join_address
from fedward.deployment.folders import NodeFolder, Ports, initialize
from fedward.deployment.jobs import submit
from fedward.deployment.node import running_node
from fedward.deployment.proxy import find_nginx
from fedward.deployment.server import running_server
from server_app.preparation import Prepared

DEFAULT_NODES = 2
MAX_NODES = 64
"""Each takes half a gigabyte."""


def node_names(job: Prepared, count: int | None) -> list[str]:
    """The nodes that the client table names, or else `count` numbered ones."""
    if job.table and job.table.nodes:
        names = sorted(set(job.table.nodes))
        if count not in (None, len(names)):
            raise UserError(f"The client table names {len(names)} nodes. Leave out --nodes.")
    else:
        names = [f"node-{number + 1}" for number in range(count or DEFAULT_NODES)]
    if len(names) > MAX_NODES:
        raise UserError(f"One machine runs at most {MAX_NODES} nodes. Use `fedward deploy init`.")
    return names


def run_locally(job: Prepared, count: int | None) -> dict[str, Any]:
    """Make keys, start a server and nodes, run `job`, and leave only its run folder behind."""
    names = node_names(job, count)
    nginx = find_nginx()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fedward-")))
        server = initialize(root / "keys", LOOPBACK, names, Ports.free())
        log = stack.enter_context((root / "log").open("w+", errors="replace"))
        print(f"Starting a server and {len(names)} nodes on loopback.", file=sys.stderr)
        try:
            stack.enter_context(running_server(server, root / "server", nginx, log))
        except RunError:
            log.seek(0)
            print(log.read(), file=sys.stderr)
            raise
        nodes = [stack.enter_context(ExitStack()) for _ in names]
        stack.callback(_close_together, nodes)
        for name, node in zip(names, nodes, strict=True):
            folder = NodeFolder.read(root / "keys" / "nodes" / name)
            if not nginx:  # The proxy guards against other machines, and loopback has none.
                folder = replace(folder, superlink=join_address(LOOPBACK, server.ports.control))
            node.enter_context(running_node(folder, root / "nodes" / name, {}, log))
        return submit(server, job)


def _close_together(stacks: list[ExitStack]) -> None:
    with ThreadPoolExecutor(len(stacks)) as pool:
        pool.map(ExitStack.close, stacks)
