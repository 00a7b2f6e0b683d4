import json
import subprocess
import sys

import gymnasium
import imageio.v2 as imageio
import numpy as np
import onnxruntime
import pytest

import fedward
from federation.errors import UserError
from fedward import policy
from fedward.catalog import catalog


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default") / "run"
    fedward.train(out=folder, workers=1, tensorboard=True)
    return folder


def test_the_defaults_solve_cartpole(run):
    assert json.loads((run / "summary.json").read_text())["final_return"] >= 475
    assert policy.evaluate(run, episodes=10)["mean_return"] >= 450
    assert any((run / "tensorboard").iterdir())


def test_the_exported_policy_plays_plain_gymnasium(run, tmp_path):
    policy.export(run, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    env = gymnasium.make("CartPole-v1")
    (observation, _), total, done = env.reset(seed=0), 0, False
    while not done:
        action = session.run(["action"], {"observation": observation[None]})[0][0]
        observation, reward, terminated, truncated, _ = env.step(action)
        total, done = total + reward, terminated or truncated
    assert total >= 475
    assert session.run(None, {"observation": np.zeros((5, 4), np.float32)})[0].shape == (5,)
    with pytest.raises(UserError, match="Choose another --out"):
        policy.export(run, tmp_path / "policy.onnx")


@pytest.mark.parametrize("name", ["clip.gif", "clip.mp4"])
def test_a_recording_shows_the_episode(run, tmp_path, name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert policy.record(run, tmp_path / name, steps=12) == 12
    frames = imageio.mimread(tmp_path / name)
    assert not np.array_equal(frames[0], frames[-1])


def test_json_stays_alone_on_stdout_when_a_plugin_prints(cli, tmp_path):
    (tmp_path / "chatty.py").write_text(
        "print('loading')\ndef rule(updates, context):\n    print('hi')\n    return updates[0]\n"
    )
    done = cli("train", "--set", "aggregator=chatty:rule", "--set", "num-server-rounds=2", "--json")
    summary = json.loads(done.stdout)
    (folder,) = (tmp_path / "runs").iterdir()
    assert summary == json.loads((folder / "summary.json").read_text())
    assert str(folder) in done.stderr


def test_a_mistake_exits_2_with_one_line_and_leaves_nothing(cli, tmp_path):
    done = cli("train", "paper-cartpol")
    assert (done.returncode, done.stdout) == (2, "")
    assert (
        done.stderr == "fedward: Unknown preset 'paper-cartpol'. Did you mean 'paper-cartpole'?\n"
    )
    assert not any(tmp_path.iterdir())


def test_help_loads_nothing_heavy():
    code = "import sys, fedward.cli as c; sys.argv[1:] = ['--help']\ntry: c.main()\nfinally: "
    code += "print({'torch', 'ray', 'flwr', 'numpy'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("set()\n")


def test_everything_that_can_be_chosen_is_described():
    assert all(text for entries in catalog().values() for text in entries.values())
