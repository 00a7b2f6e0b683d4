"""Fault and security drills on a real federation: a server and 4 nodes, each in its own network.

Run as root: python benchmarks/drills.py [train] [faults] [disk] [stops] [rogue]
It prints a row for each check, and exits 1 if one fails. Most of its time is waiting.
"""

import argparse
import csv
import json
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from testbed.hosts import SERVER_ADDRESS, Testbed, isolate, shell, until
from timing import header, row

from fedward.deployment.folders import Ports, initialize
from server_app.run_folder import RunFolder

ROUNDS, DEADLINE = 4000, 15
LIGHT = {
    "aggregator": "testbed.parts:paced_mean",
    "guard": "modelled",
    "episode_limit": 10,
    "local_work": 1,
    "evaluate_every": 100,
}
SPOILED = {
    "noise": "unreadable payload",
    "nan": "NaN",
    "shape": "wrong shape",
    "others": "no reply",
    "large": "oversized reply",
    "huge": "size limit",
}

failed = []


def report(check, passed, seen):
    row(check, "pass" if passed else "FAIL", seen)
    if not passed:
        failed.append(check)


class Run:
    """A run folder, read while the run goes on."""

    def __init__(self, path):
        self.path = path

    def events(self):
        with suppress(FileNotFoundError):
            lines = (self.path / "events.jsonl").read_text().split("\n")[:-1]
            return [json.loads(line) for line in lines]
        return []

    def await_round(self, condition):
        """Seconds until a round from now on meets `condition`, given its dropped clients."""
        start = len(self.events())
        return until(lambda: any(condition(e.get("dropped", {})) for e in self.events()[start:]))

    def await_everyone(self):
        return self.await_round(lambda dropped: not dropped)

    def summary(self):
        return json.loads((self.path / "summary.json").read_text())

    def is_whole(self, rounds):
        """Whether every round is recorded exactly once."""
        with (self.path / "metrics.csv").open() as file:
            rows = [int(row["round"]) for row in csv.DictReader(file)]
        return rows == [event["round"] for event in self.events()] == list(range(1, rounds + 1))


def train(bed):
    status = bed.submit(bed.root / "default").wait()
    summary = Run(bed.root / "default").summary()
    nodes = {client["node"] for client in summary["clients"].values()}
    seen = f"{summary['final_return']:.1f}, {len(summary['clients'])} clients on {len(nodes)} nodes"
    report("Default settings reach 475", status == 0 and summary["final_return"] >= 475, seen)


def faults(bed):
    """One run, which lives through each fault in turn."""
    stakes = np.random.default_rng(0).uniform(1, 2, (8, 3))
    names = [f"hospital-{letter}" for letter in "abcdefgh"]
    with (bed.root / "clients.csv").open("w") as file:
        table = csv.writer(file)
        table.writerow(["client", "node", "damage", "defense_cost", "attack_cost"])
        table.writerows([name, bed.nodes[i // 2], *stakes[i]] for i, name in enumerate(names))
    restart_node(bed, "node-4", "--rogue", "testbed.parts:faulty")
    (bed.root / "fault").write_text("")
    (bed.root / "pace").touch()
    run = Run(bed.root / "faults")
    settings = {"clients": "clients.csv", "num_server_rounds": ROUNDS, "round_timeout": DEADLINE}
    job = bed.submit(run.path, **LIGHT, **settings)
    run.await_everyone()
    closed_doors(bed, run)
    bad_replies(bed, run)
    lost_nodes(bed, run)

    recorded = run.events()
    bed.signal("server", signal.SIGKILL)
    report("SIGKILL of the server is reported", job.wait() == 1, bed.log("faults").splitlines()[-1])
    bed.start_server()
    (bed.root / "pace").unlink()
    status = bed.submit(run.path, "--resume").wait()
    kept = sum(old == new for old, new in zip(recorded, run.events(), strict=False))
    seen = f"{ROUNDS} rounds, each once; {len(recorded) - kept} played again with another outcome"
    report("The run resumes and finishes", status == 0 and run.is_whole(ROUNDS), seen)

    heard = (bed.root / "heard").read_bytes() + (bed.root / "invitation.json").read_bytes()
    heard += b"".join(p.read_bytes() for p in (bed.root / "homes/node-4").rglob("*") if p.is_file())
    secret = RunFolder(run.path).secret()
    private = [secret, secret.hex().encode(), *(name.encode() for name in names)]
    private += [form for value in stakes.flat for form in (value.tobytes(), str(value).encode())]
    seen = f"{len(heard) / 1e6:.0f} MB of orders, config and bundle searched"
    report("A node gets no secret and no table", not any(item in heard for item in private), seen)


def closed_doors(bed, run):
    authority = bed.root / "keys/nodes/node-1/ca.pem"
    _, output = bed.call("node-1", sys.executable, "-m", "testbed.knock", authority)
    answers = json.loads(output.splitlines()[-1])
    refusals = [False, 403, 403, "UNAUTHENTICATED", "UNAVAILABLE"]
    for (door, answer), refusal in zip(answers.items(), refusals, strict=True):
        report(f"From a node: {door}", answer == refusal, answer)

    initialize(bed.root / "other", SERVER_ADDRESS, ["stranger"], Ports())
    shutil.copy(authority, folder := bed.root / "other/nodes/stranger")
    stranger = bed.spawn("node-1", "fedward", "deploy", "node", folder, log="stranger")
    until(lambda: any(sign in bed.log("stranger") for sign in ("ended with", "SuperNode ID")))
    stranger.terminate()
    stranger.wait()
    reasons = [line for line in bed.log("stranger").splitlines() if line.startswith("[code")]
    report("From a node: unregistered key", "SuperNode ID" not in bed.log("stranger"), reasons[:1])
    run.await_everyone()
    dropped = sum("dropped" in event for event in run.events())
    report("The run goes on meanwhile", dropped == 0, f"{dropped} rounds with a dropped client")


def bad_replies(bed, run):
    for fault, reason in SPOILED.items():
        (bed.root / "fault").write_text(fault)
        run.await_round(lambda dropped, reason=reason: reason in dropped.get("hospital-h", ""))
        (bed.root / "fault").write_text("")
        run.await_everyone()
        victims = {name for event in run.events() for name in event.get("dropped", {})}
        report(f"Bad reply: {fault}", victims == {"hospital-g", "hospital-h"}, reason)

    (bed.root / "fault").write_text("silence")
    noticed = run.await_round(bool)
    before = len(run.events())
    time.sleep(DEADLINE)
    rounds = len(run.events()) - before
    (bed.root / "fault").write_text("")
    seen = f"one wait of {noticed:.0f} s, then {rounds} rounds in {DEADLINE} s"
    report("A silent node", rounds > 10, f"{seen}, back in {run.await_everyone():.1f} s")


def lost_nodes(bed, run):
    def outage(name, begin, end, seconds):
        begin()
        noticed = run.await_round(bool)
        time.sleep(max(0, seconds - noticed))
        end()
        back = run.await_everyone()
        report(name, noticed < 10, f"noticed in {noticed:.1f} s, back {back:.1f} s after its end")

    outage(
        "A node frozen for 15 s",
        lambda: bed.signal("node-1", signal.SIGSTOP),
        lambda: bed.signal("node-1", signal.SIGCONT),
        15,
    )
    outage("A partition of 30 s", lambda: bed.partition("node-2"), bed.heal, 30)
    outage(
        "SIGKILL of a node",
        lambda: bed.signal("node-3", signal.SIGKILL),
        lambda: bed.start_node("node-3"),
        0,
    )


def disk(bed):
    (small := bed.root / "small").mkdir()
    shell(f"mount -t tmpfs -o size=4m none {small}")
    (bed.root / "pace").touch()
    run = Run(small / "disk")
    job = bed.submit(run.path, **LIGHT, num_clients=4, num_server_rounds=600)
    until(lambda: len(run.events()) > 30)
    with suppress(OSError):
        (small / "filler").write_bytes(bytes(2**23))
    status, message = job.wait(), bed.log("disk").splitlines()[-1]
    report("A full disk", status == 1 and "No space left" in message, message)
    saved = int(RunFolder(run.path).checkpoint()["ledger"]["rounds"])
    (small / "filler").unlink()
    (bed.root / "pace").unlink()
    status = bed.submit(run.path, "--resume").wait()
    report("Resuming with room", status == 0 and run.is_whole(600), f"from round {saved} to 600")
    shell(f"umount {small}")


def stops(bed):
    (bed.root / "pace").touch()
    run = Run(bed.root / "stops")
    job = bed.submit(run.path, **LIGHT, num_clients=4, num_server_rounds=2000, quorum_wait=5)
    run.await_everyone()
    job.send_signal(signal.SIGTERM)
    report("Stopping a job", job.wait() == 130, bed.log("stops").splitlines()[-1])

    job = bed.submit(run.path, "--resume")
    stopped_at = len(run.events())
    until(lambda: len(run.events()) > stopped_at + 300 or job.poll() is not None)
    for name in bed.nodes[1:]:
        bed.stop(name)
    status, message = job.wait(), bed.log("stops").splitlines()[-1]
    report("Below quorum", status == 1 and ", ".join(bed.nodes[1:]) in message, message)

    for name in bed.nodes[1:]:
        bed.start_node(name)
    (bed.root / "pace").unlink()
    status = bed.submit(run.path, "--resume").wait()
    report("Resuming with the nodes back", status == 0 and run.is_whole(2000), "2000 rounds")


def rogue(bed):
    restart_node(bed, "node-4", "--rogue", "gradient-noise")
    status = bed.submit(bed.root / "rogue", defense_share=1).wait()
    run = Run(bed.root / "rogue")
    summary = run.summary()
    named = {name for event in run.events() for name in event.get("alarms", [])}

    def tally(is_rogue):
        clients = {
            n: c for n, c in summary["clients"].items() if (c["node"] == "node-4") == is_rogue
        }
        alarms, checks = (sum(c[key] for c in clients.values()) for key in ("alarms", "checks"))
        return set(clients), alarms / checks, f"{alarms} alarms in {checks} checks"

    clients, _, seen = tally(is_rogue=True)
    seen += f", final return {summary['final_return']:.1f}"
    report("A rogue node's clients are named", status == 0 and clients <= named, seen)
    _, rate, seen = tally(is_rogue=False)
    report("Honest clients are flagged in under 1%", rate < 0.01, seen)


def restart_node(bed, name, *options):
    bed.stop(name)
    bed.start_node(name, *options)


def main():
    drills = {drill.__name__: drill for drill in (train, faults, disk, stops, rogue)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drills", nargs="*", choices=[*drills, []])
    chosen = parser.parse_args().drills or drills
    isolate()
    bed = Testbed(Path(tempfile.mkdtemp(prefix="fedward-drills-")), 4)
    print(f"Logs and runs are in {bed.root} until all checks have passed.", file=sys.stderr)
    bed.start_server()
    for name in bed.nodes:
        bed.start_node(name)
    header("Check", "Result", "Seen")
    for name in chosen:
        drills[name](bed)
    for host in reversed(bed.services):
        bed.stop(host)
    if failed:
        sys.exit(1)
    shutil.rmtree(bed.root)


if __name__ == "__main__":
    main()
