"""Hosts on a private bridge. Needs Linux, root, iproute2, nftables, nginx and, for delay, VDE."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from fedward.deployment.folders import Ports, initialize
from fedward.deployment.processes import environment

SERVER_ADDRESS = "10.77.0.1"
_INSIDE = "FEDWARD_TESTBED"


def isolate():
    """Start this script again with no network but its own. Every process in there ends with it."""
    if os.environ.get(_INSIDE):
        shell("ip link set lo up; mount -t tmpfs none /run")
        return
    if os.geteuid():
        sys.exit("This script makes network namespaces, so run it as root.")
    unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    reaper = ["bash", "-c", '"$@"; exit $?', "--"]
    os.execvpe(
        "unshare", [*unshare, *reaper, sys.executable, *sys.argv], os.environ | {_INSIDE: "1"}
    )


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def until(condition, patience=600):
    """The seconds that pass before `condition()` holds."""
    started = time.monotonic()
    while not condition():
        if time.monotonic() - started > patience:
            raise TimeoutError(f"Waited {patience} s in vain.")
        time.sleep(0.1)
    return time.monotonic() - started


def offline_variables(home):
    """An environment in which Flower and Ray keep to `home` and call nobody."""
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    homes = {"HOME": str(home), "FEDWARD_HOME": str(home), "NO_COLOR": "1"}
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.getenv("PYTHONPATH")]))
    return environment(home / "flower") | homes | {"PYTHONPATH": path}


class Testbed:
    """A server and `count` nodes, set up and started by the commands in docs/deployment.md."""

    def __init__(self, root, count):
        self.root, self.nodes = root, [f"node-{number + 1}" for number in range(count)]
        self.server = initialize(root / "keys", SERVER_ADDRESS, self.nodes, Ports())
        self.services = {}
        shell("ip link add switch type bridge; ip link set switch up")
        for number, host in enumerate(["server", *self.nodes], 1):
            shell(f"""
                ip netns add {host}
                ip link add {host} type veth peer name eth0 netns {host}
                ip link set {host} master switch up
                ip -n {host} address add 10.77.0.{number}/24 dev eth0
                ip -n {host} link set eth0 up
                ip -n {host} link set lo up
            """)

    def spawn(self, host, *command, log=None, **variables):
        """Start a command on a host. Its output goes to the end of `log`, or of the host's log."""
        with (self.root / f"{log or host}.log").open("a") as output:
            return subprocess.Popen(
                ["nsenter", f"--net=/run/netns/{host}", *map(str, command)],
                cwd=self.root,
                env=offline_variables(self.root / "homes" / host) | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    def call(self, host, *command, **variables):
        """Run a command on a host, and return its status and output."""
        (self.root / "call.log").write_text("")
        return self.spawn(host, *command, log="call", **variables).wait(), self.log("call")

    def start_server(self):
        (self.root / "server.log").write_text("")
        self.services["server"] = self.spawn(
            "server", "fedward", "deploy", "server", self.server.path
        )
        until(lambda: "Ready for nodes" in self.log("server"))

    def start_node(self, name, *options):
        folder = self.root / "keys" / "nodes" / name
        self.services[name] = self.spawn(name, "fedward", "deploy", "node", folder, *options)

    def stop(self, host):
        self.services[host].terminate()
        self.services[host].wait()

    def submit(self, out, *options, **settings):
        """Start `fedward deploy run`. Its output goes to the log named like the run."""
        changes = [f"--set={key.replace('_', '-')}={value}" for key, value in settings.items()]
        command = ["fedward", "deploy", "run", self.server.path, "--out", out, *options, *changes]
        return self.spawn("server", *command, log=Path(out).name)

    def processes(self, host):
        service = psutil.Process(self.services[host].pid)
        return [service, *service.children(recursive=True)]

    def signal(self, host, number):
        """Signal every process of a host's service, as a crash or a hang of the machine would."""
        for process in self.processes(host):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def partition(self, host):
        """Drop every packet to and from a host, and tell nobody."""
        shell(f"""
            nft add table bridge cut
            nft add chain bridge cut forward '{{ type filter hook forward priority 0; }}'
            nft add rule bridge cut forward iifname {host} drop
            nft add rule bridge cut forward oifname {host} drop
        """)

    def heal(self):
        shell("nft delete table bridge cut")

    def delay(self, round_trip_ms):
        """From now on, pass the server's link through a wire that holds each packet back."""
        wire, each_way = self.root / "wire", round_trip_ms / 2
        shell(f"""
            ip tuntap add near mode tap; ip tuntap add far mode tap
            ip link add spur type bridge; ip link set spur up
            ip link set server master spur; ip link set near master spur up
            ip link set far master switch up
            vde_switch --daemon --hub --tap near --sock {wire} </dev/null >/dev/null 2>&1
            setsid -f sh -c 'sleep infinity | wirefilter -v {wire}:tap://far -d {each_way}' \\
                </dev/null >/dev/null 2>&1
        """)
