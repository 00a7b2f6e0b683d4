"""What a round costs on the stream, against Flower's own messaging.

Run as root: python benchmarks/stream.py [simulation] [streams] [deployment] [soak] [--quick]
Rounds do no work, but for the soak, which trains. All hosts share this machine's cores.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomli_w
from testbed import echo
from testbed.hosts import SERVER_ADDRESS, Testbed, isolate, offline_variables, until
from timing import header, row

from federation.grid import CarrierGrid
from federation.network import LOOPBACK
from federation.settings import Settings
from server_app.connection.lines import Switchboard
from server_app.connection.stream import listening

DELAY_MS = 20
ROUND_TRIP = f"""
import socket, statistics, time
def once():
    started = time.perf_counter()
    socket.create_connection(({SERVER_ADDRESS!r}, 9092)).close()
    return time.perf_counter() - started
print(statistics.median(once() for _ in range(21)))
"""


def ms(seconds):
    return f"{seconds * 1e3:,.2f} ms"


def echo_rounds(root, flwr, transport, rounds):
    """Seconds per round and the number of nodes, from the echo app under `flwr(*arguments)`."""
    app, result = root / "echo", root / "result.json"
    app.mkdir(exist_ok=True)
    result.unlink(missing_ok=True)
    changes = {"transport": transport, "num-server-rounds": rounds, "out": str(result)}
    flower = {
        "publisher": "fedward",
        "components": {"serverapp": "testbed.echo:server", "clientapp": "testbed.echo:client"},
        "config": Settings().flat() | changes,
    }
    project = {"project": {"name": "echo", "version": "1.0.0"}, "tool": {"flwr": {"app": flower}}}
    (app / "pyproject.toml").write_text(tomli_w.dumps(project))
    log = flwr("flwr", "run", app, "--stream")
    if not result.exists():
        sys.exit(log)
    return json.loads(result.read_text())


def compare(place, measure, stream_rounds, flower_rounds, stream_target, factor):
    fast, streams = measure("stream", stream_rounds)
    slow, nodes = measure("flower", flower_rounds)
    row(f"{place}: the stream, {streams} nodes", ms(fast), stream_target)
    row(f"{place}: Flower's messaging, {nodes} nodes", ms(slow))
    row(f"{place}: ratio", f"1/{slow / fast:,.0f}", f"≤ 1/{factor}")


def simulation(root, scale):
    def flwr(*command):
        # A core for each of the two nodes, so that both transports serve both.
        cores = ["--federation-config", "client-resources-num-cpus=1 init-args-num-cpus=2"]
        cores += ["--run-config", "min-nodes=2"]
        variables = offline_variables(root / "simulation")
        return subprocess.run(
            [*command, *cores], env=variables, capture_output=True, text=True
        ).stdout

    def measure(transport, rounds):
        return echo_rounds(root, flwr, transport, rounds)

    compare("`flwr run`", measure, int(2000 * scale), int(50 * scale), "", 20)


def streams(root, scale):
    for count in (2, 16, 128):
        nodes = list(range(1, count + 1))
        board = Switchboard(deadline=600, max_reply_bytes=echo.MAX_REPLY_BYTES)
        with (
            subprocess.Popen(
                [sys.executable, "-m", "testbed.echo"],
                stdin=subprocess.PIPE,
                env=offline_variables(root / "streams"),
            ) as dialler,
            listening(board, nodes, LOOPBACK, 0) as invitations,
        ):
            fields = {n: [i.address, i.authority.decode(), i.token] for n, i in invitations.items()}
            dialler.stdin.write(json.dumps(fields).encode())
            dialler.stdin.close()
            until(lambda board=board, nodes=nodes: board.connected() == nodes)
            seconds = echo.time_rounds(CarrierGrid(board), nodes, int(6400 * scale / count))
        row(f"{count} streams over TLS, dialled from one process", ms(seconds))


def deployment(bed, scale):
    home = bed.root / "homes/server/state" / f"server-{bed.server.ports.control}"

    def flwr(*command):
        return bed.call("server", *command, FLWR_HOME=str(home))[1]

    def measure(transport, rounds):
        return echo_rounds(bed.root, flwr, transport, rounds)

    compare("Deployment", measure, int(2000 * scale), max(1, int(5 * scale)), "≤ 10 ms", 500)
    bed.delay(DELAY_MS)
    round_trip = float(bed.call("node-1", sys.executable, "-c", ROUND_TRIP)[1])
    seconds, _ = measure("stream", int(300 * scale))
    row(f"Deployment: the stream, with a round trip of {ms(round_trip)}", ms(seconds))


def soak(bed, scale):
    rounds, metrics = int(20_000 * scale), bed.root / "soak/metrics.csv"
    light = {"num_clients": 8, "episode_limit": 10, "local_work": 1, "evaluate_every": 100}
    job = bed.submit(metrics.parent, num_server_rounds=rounds + 1000, **light)

    def usage_at(round_):
        while not (metrics.exists() and metrics.read_bytes().count(b"\n") > round_):
            if job.poll() is not None:
                sys.exit(bed.log("soak"))
            time.sleep(0.5)
        return {
            host: (sum(p.memory_info().rss for p in found), sum(p.num_fds() for p in found))
            for host in bed.services
            if (found := bed.processes(host))
        }

    early, late = usage_at(rounds // 10), usage_at(rounds)
    if job.wait():
        sys.exit(bed.log("soak"))
    for host in bed.services:
        (memory, files), (later_memory, later_files) = early[host], late[host]
        sizes = f"{memory / 1e6:.1f} → {later_memory / 1e6:.1f} MB, {files} → {later_files} files"
        row(f"All processes of {host}, round {rounds // 10:,} → {rounds:,}", sizes, "flat")


def main():
    alone, federated = [simulation, streams], [soak, deployment]  # The delay stays, so it is last.
    names = [part.__name__ for part in alone + federated]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*names, []])
    parser.add_argument("--quick", action="store_true", help="a tenth of the rounds")
    options = parser.parse_args()
    chosen, scale = options.parts or names, 0.1 if options.quick else 1
    isolate()
    header("Measure", "Value", "Target")
    with tempfile.TemporaryDirectory(prefix="fedward-stream-", ignore_cleanup_errors=True) as root:
        for part in alone:
            if part.__name__ in chosen:
                part(Path(root), scale)
        if federated := [part for part in federated if part.__name__ in chosen]:
            bed = Testbed(Path(root), 4)
            bed.start_server()
            for name in bed.nodes:
                bed.start_node(name)
            for part in federated:
                part(bed, scale)
            for host in reversed(bed.services):
                bed.stop(host)


if __name__ == "__main__":
    main()
