"""The repository as a Flower app, under the real `flwr run` and its Simulation Runtime."""

import json
import re
import subprocess
from pathlib import Path

import tomli_w

import fedward
from fedward.deployment.folders import free_ports

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "num-server-rounds": 6,
    "num-clients": 5,
    "attack": "gradient-noise",
    "reshuffle-every": 3,
    "final-episodes": 2,
    "round-timeout": 600,
    "node-wait": 600,
}


def flwr(*arguments):
    command = ["flwr", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, check=True).stdout


def test_both_transports_train_the_policy_of_fedward_train(descendants, tmp_path, monkeypatch):
    monkeypatch.setenv("FLWR_LOCAL_SUPERLINK_HTTP_API_PORT", str(free_ports(1)[0]))
    fedward.train(SETTINGS, out=tmp_path / "train", workers=1)
    expected = (tmp_path / "train/policy.safetensors").read_bytes()
    for transport in ("stream", "flower"):
        config = tmp_path / f"{transport}.toml"
        config.write_text(tomli_w.dumps(SETTINGS | {"transport": transport, "out": transport}))
        # Flower's default asks for two cores a node, which a small machine may not have.
        cores = "client-resources-num-cpus=1 init-args-num-cpus=1"
        log = flwr("run", ROOT, "--stream", "--run-config", config, "--federation-config", cores)
        runs = json.loads(flwr("ls", "--format", "json"))["runs"]
        assert {run["status"] for run in runs} == {"finished:completed"}, log
        out = tmp_path / "home" / transport
        assert str(out) in log
        assert "Cannot reach" not in log
        assert (out / "policy.safetensors").read_bytes() == expected


def test_the_example_app_defeats_its_poisoned_client(descendants, monkeypatch):
    monkeypatch.setenv("FLWR_LOCAL_SUPERLINK_HTTP_API_PORT", str(free_ports(1)[0]))
    nodes = "num-supernodes=5 client-resources-num-cpus=1 init-args-num-cpus=1"
    log = flwr("run", ROOT / "examples/flower_app", "--stream", "--federation-config", nodes)
    errors = dict(re.findall(r"(\w+): the slopes are off by ([\d.]+)", log))
    assert float(errors["FedGreed"]) < 0.1 < 10 < float(errors["FedAvg"]), log
