"""Users' own tasks and policies, from the settings to an exported policy."""

import numpy as np
import onnxruntime
import pytest

import fedward
from client_app.host import honest_jobs
from federation.errors import UserError
from fedward import policy

POLICY = """
from torch import nn

def make(inputs, outputs, width=4):
    return nn.Sequential(nn.Linear(inputs, width), nn.LayerNorm(width), nn.Linear(width, outputs))
"""
ECHO = {"env": "Echo-v0", "num-clients": 4, "fragment-steps": 32, "discount": 0.1}


@pytest.mark.parametrize("network", ["mlp", "own_policy:make(width=16)"])
def test_a_toy_task_is_learned_and_exported(tmp_path, monkeypatch, network):
    (tmp_path / "own_policy.py").write_text(POLICY)
    monkeypatch.syspath_prepend(tmp_path)
    options = {"policy": network, "num_server_rounds": 120, "learning_rate": 0.01}
    assert fedward.train(ECHO, out=tmp_path / "run", workers=1, **options)["final_return"] > 25
    policy.export(tmp_path / "run", tmp_path / "policy.onnx")
    flattened = np.array([[0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 0, 1]], np.float32)
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    (actions,) = session.run(["action"], {"observation": flattened})
    np.testing.assert_allclose(actions, [[11], [13]], atol=0.4)


@pytest.mark.parametrize("attack", ["gradient-noise", "action-flip", "reward-poison"])
def test_the_papers_attacks_work_on_continuous_actions(tmp_path, attack):
    def final_return(name, share):
        exposed = {"attack": attack, "attack-share": share, "placement": "none"}
        options = {"aggregator": "mean", "attack_intensity": 20, "num_server_rounds": 150}
        summary = fedward.train(ECHO | exposed, out=tmp_path / name, workers=1, **options)
        return summary["final_return"]

    assert final_return("attacked", 1) < final_return("clean", 0) - 2


def test_clients_take_their_own_physics_in_turn(learner, model):
    def updates(**settings):
        built = learner(env="Pendulum-v1", **settings)
        return built.train(model(built), honest_jobs(0, 1, np.arange(4), np.ones(4, int))).updates

    mixed = updates(client_env_kwargs="g=[5.0, 15.0]")
    assert np.array_equal(mixed[::2], updates(env_kwargs="g=5.0")[::2])
    assert np.array_equal(mixed[1::2], updates(env_kwargs="gravity_scale=1.5")[1::2])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "HalfCheetah-v2"}, "Use HalfCheetah-v5"),
        ({"env": "Cartpole-v1"}, "CartPole"),
        ({"env": "no_such_module:Env-v0"}, "must be installed"),
        ({"env": "Counter-v0", "env_kwargs": "actions='MultiBinary'"}, "Only Discrete and Box"),
        ({"env": "Counter-v0", "env_kwargs": "observations=True"}, "no fixed size"),
        ({"env_kwargs": "gravity=3"}, "gravity_scale"),
        ({"client_env_kwargs": "mass_scale=2"}, "Write a list"),
        ({"hidden_sizes": "64,wide"}, "widths"),
        ({"server_env": "none"}, "observation-size"),
        ({"policy": "builtins:max"}, "policy"),
        ({"local_work": 10_000, "episode_limit": 10**6}, "Lower local-work"),
    ],
)
def test_an_unusable_task_is_refused_at_the_start(learner, settings, message):
    with pytest.raises(UserError, match=message):
        learner(**settings)
