"""The three rollout paths against plain Gymnasium."""

import gymnasium
import numpy as np
import pytest
import torch

from client_app.host import honest_jobs
from learning.contract import Play
from learning.environments import Task
from learning.experience import CUT, GOES_ON, TERMINATED
from learning.networks import Perceptron
from learning.policy import Agent, Policy
from learning.rollouts.cartpole import CartPoleRollouts
from learning.rollouts.lockstep import LockstepRollouts
from learning.rollouts.locomotion import TASKS, LocomotionSimulator
from learning.spaces import Box, Discrete

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


def agent_for(size, actions, tanh=False):
    policy = Policy(Perceptron((size, 7, actions.size), tanh=tanh), actions)
    weights = policy.initial(np.random.default_rng(0))
    weights[: policy.network_size] += np.random.default_rng(1).normal(0, 0.5, policy.network_size)
    return Agent(policy, weights)


def jobs(round_=1, clients=(0, 1, 2), effort=1, **changes):
    made = honest_jobs(0, round_, np.array(clients), np.full(len(clients), effort))
    return type(made)(**vars(made) | changes)


@pytest.mark.parametrize("arguments", [{}, {"gravity_scale": 1.3, "mass_scale": 0.7}])
def test_compiled_cartpole_matches_gymnasium_step_for_step(arguments):
    task = Task("CartPole-v1", 20, arguments)
    played = CartPoleRollouts.matching(task).collect(agent_for(4, Discrete(2)), jobs(effort=15))
    assert {TERMINATED, CUT} < set(played.ends.tolist())
    env, cuts, fresh = task.make(), iter(played.cut_observations), True
    for observation, action, end in zip(
        played.observations, played.actions, played.ends, strict=True
    ):
        if fresh:
            env.reset()
            assert np.abs(observation).max() <= 0.05
            env.unwrapped.state = observation.astype(float)
        np.testing.assert_allclose(observation, env.unwrapped.state, atol=1e-5)
        following, _, terminated, truncated, _ = env.step(int(action[0]))
        assert end == (TERMINATED if terminated else CUT if truncated else GOES_ON)
        if end == CUT:
            np.testing.assert_allclose(next(cuts), following, atol=1e-5)
        fresh = end != GOES_ON


def test_a_changed_cartpole_takes_the_general_path():
    assert CartPoleRollouts.matching(Task("CartPole-v1", 9, {"sutton_barto_reward": True})) is None


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, {}) for name in TASKS),
        ("Hopper-v5", {"ctrl_cost_weight": 0.3, "terminate_when_unhealthy": False}),
        ("Ant-v5", {"exclude_current_positions_from_observation": False, "gravity_scale": 0.5}),
    ],
)
def test_compiled_mujoco_matches_gymnasium_to_the_bit(name, arguments):
    task, rng = Task(name, 60, arguments), np.random.default_rng(0)
    plain, wrapped = task.make(), task.make()
    assert LocomotionSimulator.supports(wrapped)
    simulator = LocomotionSimulator(wrapped)
    step = LocomotionSimulator.stepper([simulator])
    for seed in range(3):
        assert np.array_equal(simulator.reset(seed), plain.reset(seed=seed)[0].astype("f"))
        end = GOES_ON
        while end == GOES_ON:
            action = rng.uniform(plain.action_space.low, plain.action_space.high).astype("f")
            observation, reward, terminated, truncated, _ = plain.step(action)
            (ours,), (our_reward,), (end,) = step(np.array([0]), action[None])
            assert np.array_equal(ours, observation.astype("f"))
            assert our_reward == pytest.approx(reward, abs=1e-5)
            assert end == (TERMINATED if terminated else CUT if truncated else GOES_ON)


def test_a_wrapped_body_takes_the_general_path():
    env = gymnasium.wrappers.ClipReward(gymnasium.make("Hopper-v5"), 0, 1)
    assert not LocomotionSimulator.supports(env)


@pytest.mark.parametrize(("arguments", "end"), [({"ends_at": 3}, TERMINATED), ({}, CUT)])
def test_no_transition_spans_a_reset(arguments, end):
    spaces = (1, Discrete(2, 5))
    rollouts = LockstepRollouts(
        Task("Counter-v0", 3, arguments), spaces, fragment_steps=4, period=2
    )
    first, second, restarted = (
        rollouts.collect(agent_for(*spaces), jobs(round_, clients=[0])) for round_ in (1, 2, 3)
    )
    assert first.observations.ravel().tolist() == [0, 1, 2, 0]
    assert first.ends.tolist() == [GOES_ON, GOES_ON, end, CUT]
    assert first.cut_observations.ravel().tolist() == [3] * (end == CUT) + [1]
    assert second.observations.ravel().tolist() == [1, 2, 0, 1]
    assert second.returns.tolist() == [3]
    assert np.array_equal(restarted.observations, first.observations)


@pytest.mark.parametrize("tanh", [False, True])
def test_actions_follow_the_torch_policy(tanh):
    observations = np.repeat(np.array([[0.3, -1, 2]], np.float32), 20_000, axis=0)
    lanes, clocks = np.arange(len(observations)), np.zeros(len(observations), np.int64)

    def actions(space, play):
        agent = agent_for(3, space, tanh)
        module = agent.policy.network.module(agent.weights[: agent.policy.network_size])
        choose = agent.chooser(lanes, np.full(len(lanes), int(play)), lanes.astype(np.uint64))
        return choose(observations, clocks), module(torch.tensor(observations[0])).detach()

    sampled, logits = actions(Discrete(3), Play.SAMPLE)
    shares = np.bincount(sampled.ravel().astype(int), minlength=3) / len(sampled)
    np.testing.assert_allclose(shares, logits.softmax(0), atol=0.01)
    assert (actions(Discrete(3), Play.FLIP)[0] == logits.argmin().item()).all()

    box = Box((-1.0, -1.0), (1.0, 1.0), (2,))
    sampled, means = actions(box, Play.SAMPLE)
    np.testing.assert_allclose(sampled.mean(axis=0), means, atol=0.01)
    np.testing.assert_allclose(sampled.std(axis=0), np.exp(-1), atol=0.01)
    np.testing.assert_allclose(actions(box, Play.GREEDY)[0][0], means, atol=1e-5)
    assert np.array_equal(actions(box, Play.FLIP)[0][0], -means.sign())
