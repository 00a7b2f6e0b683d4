"""Real SuperLinks and SuperNodes on loopback, with TLS and node authentication."""

import json
import os
import signal
import ssl
import subprocess
from http.client import HTTPSConnection

import pytest

from fedward.deployment.folders import Ports, initialize
from fedward.deployment.proxy import find_nginx

PATIENT = ["--set", "round-timeout=600", "--set", "node-wait=600"]

RULE = """
from averaging import average

def rule(updates, context):
    return average(updates)
"""

ROBOT = """
import gymnasium
import numpy as np

class Robot(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (3,))
    action_space = gymnasium.spaces.Box(-0.1, 0.1, (2,))

    def __init__(self, diary, pay):
        self.diary, self.pay = diary, pay
        self.write("open")

    def write(self, line):
        with open(self.diary, "a") as file:
            print(line, file=file)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(3, np.float32), {}

    def step(self, action):
        if np.abs(action).max() > np.float32(0.1):
            self.write("out of bounds")
        return self.np_random.uniform(-1, 1, 3).astype(np.float32), self.pay, False, False, {}

    def close(self):
        self.write("close")

gymnasium.register("Robot-v0", Robot, max_episode_steps=5)
"""


def sets(**settings):
    return [f"--set={key.replace('_', '-')}={value}" for key, value in settings.items()]


def test_deploy_local_trains_the_policy_of_fedward_train(cli, descendants, tmp_path):
    (tmp_path / "averaging.py").write_text("def average(rows):\n    return rows.mean(axis=0)\n")
    (tmp_path / "my_rule.py").write_text(RULE)
    (tmp_path / "clients.csv").write_text("client,node\nada,lab\nbo,plant\ncy,lab\n")
    # A deployment draws its own secret, so compare where the server's randomness plays no part.
    job = sets(num_server_rounds=5, aggregator="my_rule:rule", placement="none")
    job += [*sets(clients="clients.csv"), *PATIENT, "--json"]
    done = cli("deploy", "local", *job, "--out", "deployed")
    assert done.returncode == 0, done.stderr
    assert descendants.alive() == []
    summary = json.loads(done.stdout)
    hosts = {name: client["node"] for name, client in summary["clients"].items()}
    assert (summary["rounds"], hosts) == (5, {"ada": "lab", "bo": "plant", "cy": "lab"})

    assert cli("train", *job, "--out", "alone", "--workers", 1).returncode == 0
    deployed, alone = tmp_path / "deployed", tmp_path / "alone"
    assert (deployed / "secret").read_bytes() != (alone / "secret").read_bytes()
    policies = [(run / "policy.safetensors").read_bytes() for run in (deployed, alone)]
    assert policies[0] == policies[1]


def test_deploy_local_refuses_a_typo_before_it_starts_anything(cli):
    done = cli("deploy", "local", "--set", "transprot=flower")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "'transport'" in done.stderr


def status_through_proxy(server, path):
    tls = ssl.create_default_context(cafile=server.path / "ca.pem")
    connection = HTTPSConnection(server.host, server.ports.fleet, context=tls, timeout=60)
    try:
        connection.request("POST", path, b"", {"Content-Type": "application/protobuf"})
        return connection.getresponse().status
    finally:
        connection.close()


@pytest.mark.skipif(not find_nginx(), reason="needs nginx")
def test_a_server_trains_on_an_environment_that_only_its_node_has(cli, descendants, tmp_path):
    server = initialize(tmp_path / "keys", "127.0.0.1", ["cell"], Ports.free())
    serving = subprocess.Popen(["fedward", "deploy", "server", server.path], stdout=subprocess.PIPE)
    assert b"Ready" in serving.stdout.readline()
    assert status_through_proxy(server, "/v1/fleet/pull-messages") == 401
    for path in ("control/list-runs", "runtime/get-nodes", "fleet/../control/list-runs"):
        assert status_through_proxy(server, f"/v1/{path}") == 403

    (installed := tmp_path / "installed-on-the-node").mkdir()
    (installed / "private_robot.py").write_text(ROBOT)
    diary = tmp_path / "diary"
    options = ["--env-kwargs", f"diary={str(diary)!r}, pay=2.0", "--refuse-attacks"]
    node = subprocess.Popen(
        ["fedward", "deploy", "node", tmp_path / "keys/nodes/cell", *options],
        env=os.environ | {"PYTHONPATH": str(installed)},
    )
    job = sets(
        server_env="none",
        observation_size=3,
        action_space="box(low=-0.1, high=0.1, size=2)",
        num_clients=3,
        num_server_rounds=4,
        fragment_steps=10,
        episode_limit=5,
    )
    job = ["deploy", "run", server.path, *job, *PATIENT, "--json"]
    done = cli(*job, *sets(env="private_robot:Robot-v0"))
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert (summary["return_source"], summary["final_return"]) == ("nodes", 5 * 2.0)

    failed = cli(*job, *sets(env="no_such_robot:Robot-v0"))
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "cell" in failed.stderr.splitlines()[-1]
    assert "no_such_robot" in failed.stderr.splitlines()[-1]
    assert "Traceback" not in failed.stderr
    assert diary.read_text().split() == ["open"] * 3 + ["close"] * 3

    node.send_signal(signal.SIGTERM)
    assert node.wait(120) == 0
    serving.kill()
    serving.communicate()
    assert descendants.remaining_after(120) == []
