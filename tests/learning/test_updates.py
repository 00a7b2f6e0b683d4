"""Updates against plain autograd and closed forms."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, Normal
from torch.nn.utils import parameters_to_vector

from client_app.host import honest_jobs
from learning.experience import CUT, GOES_ON, TERMINATED
from learning.returns import generalized_advantages, normalized_returns
from strategies.contract import LARGEST_VALUE


def jobs(clients, round_=1, effort=2):
    return honest_jobs(0, round_, np.array(clients), np.full(len(clients), effort))


def gradient(objective, *tensors):
    return parameters_to_vector(torch.autograd.grad(objective, tensors))


def floats(values):
    return np.array(values, np.float32)


def test_gae_has_its_known_answer():
    ends = np.array([GOES_ON, TERMINATED, GOES_ON, CUT], np.uint8)
    found = generalized_advantages(
        floats([1, 2, 3, 4]), ends, floats([10, 20, 30, 40]), floats([50]), 0.5, 0.5
    )
    assert found.tolist() == [1 - 18 / 4, -18, -7 - 11 / 4, -11]


@given(st.lists(st.floats(-5, 5, width=32), min_size=1, max_size=30), st.floats(0.1, 1))
def test_gae_at_lambda_1_is_the_return_less_the_value(rewards, discount):
    ends = np.array([GOES_ON] * (len(rewards) - 1) + [TERMINATED], np.uint8)
    values = np.arange(len(rewards), dtype=np.float32)
    returns = np.array(
        [sum(r * discount**k for k, r in enumerate(rewards[t:])) for t in range(len(rewards))]
    )
    found = generalized_advantages(floats(rewards), ends, values, floats([]), discount, 1.0)
    np.testing.assert_allclose(found, returns - values, atol=1e-3)
    centered = normalized_returns(floats(rewards), ends, discount, False)
    np.testing.assert_allclose(centered, returns - returns.mean(), atol=1e-3)


def test_a_constant_reward_under_a_time_limit_is_worth_1_over_1_less_gamma(learner):
    ppo = learner(env="Counter-v0", episode_limit=4, discount=0.8, fragment_steps=32)
    parameters, optimizer = ppo.initial(0), ppo.optimizer()
    for round_ in range(1, 301):
        parameters = optimizer.step(parameters, ppo.train(parameters, jobs([0], round_)).updates[0])
    # A critic that took the time limit for the end would give 1 at the last step.
    np.testing.assert_allclose(ppo.algorithm.values(parameters, floats([[0], [3]])), 5, rtol=0.05)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("sizes", ["32", "7,5,6", "40,40"])
def test_reinforce_gives_the_gradient_of_plain_autograd(learner, model, sizes, activation):
    reinforce = learner(discount=0.9, hidden_sizes=sizes, activation=activation)
    work = jobs([0, 1, 2])
    parameters = model(reinforce)
    played = reinforce.rollouts.collect(reinforce.algorithm.agent(parameters), work)
    network = reinforce.algorithm.policy.network.module(parameters)
    logits = network(torch.tensor(played.observations))
    logs = Categorical(logits=logits).log_prob(torch.tensor(played.actions[:, 0]))
    objectives = []
    for episode in logs.tensor_split((played.ends.nonzero()[0][:-1] + 1).tolist()):
        returns = (1 - 0.9 ** torch.arange(len(episode), 0, -1)) / 0.1
        objectives.append(episode @ ((returns - returns.mean()) / returns.std(correction=0)))
    for client, update in enumerate(reinforce.train(parameters, work).updates):
        objective = sum(objectives[2 * client : 2 * client + 2]) / 2
        expected = torch.autograd.grad(objective, list(network.parameters()), retain_graph=True)
        np.testing.assert_allclose(update, parameters_to_vector(expected), atol=1e-4)


@pytest.mark.parametrize("steps", [1, 4])
def test_ppo_takes_the_clipped_steps_of_plain_autograd(learner, model, steps):
    rate = 0.002
    ppo = learner(env="Pendulum-v1", local_steps=steps, local_learning_rate=rate, restart_every=1)
    algorithm, parameters, work = ppo.algorithm, model(ppo), jobs([3])
    played = ppo.rollouts.collect(algorithm.agent(parameters), work)
    values, cut = (
        algorithm.values(parameters, x) for x in (played.observations, played.cut_observations)
    )
    advantages = generalized_advantages(played.rewards, played.ends, values, cut, 0.99, 0.95)
    advantages /= np.mean(advantages**2) ** 0.375
    advantages, inputs = torch.tensor(advantages), torch.tensor(played.observations)

    actor = parameters[ppo.layout.blocks["actor"]]
    network = algorithm.policy.network.module(actor[:-1])
    tensors = [*network.parameters(), torch.tensor(actor[-1:], requires_grad=True)]

    def logs():
        return Normal(network(inputs), tensors[-1].exp()).log_prob(torch.tensor(played.actions))

    before, descent = logs().detach(), torch.optim.SGD(tensors, rate)
    for _ in range(steps):
        ratios = (logs() - before).exp()[:, 0]
        descent.zero_grad()
        (-torch.min(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages).mean()).backward()
        descent.step()
    expected = (parameters_to_vector(tensors).detach().numpy() - actor) / (rate * steps)

    results = ppo.train(parameters, work)
    np.testing.assert_allclose(results.updates[0, : len(actor)], expected, rtol=1e-3, atol=1e-2)
    assert (results.metrics["clip_fraction"] > 0) == (steps > 1)


@pytest.mark.parametrize("env", ["CartPole-v1", "Acrobot-v1", "Hopper-v5"])
def test_an_update_does_not_depend_on_who_shares_the_batch(learner, model, env):
    together, alone = learner(env=env), learner(env=env)
    parameters = model(together)
    for round_ in (1, 2):
        updates = together.train(parameters, jobs(range(11), round_)).updates
        for client in (0, 7):
            own = alone.train(parameters, jobs([client], round_)).updates[0]
            assert np.array_equal(own, updates[client])


def test_new_statistics_change_no_action_and_only_shift_values(learner, model):
    ppo = learner(env="Pendulum-v1", server_optimizer="sgd")
    parameters, update = model(ppo), np.zeros(ppo.layout.size, np.float32)
    update[ppo.layout.blocks["statistics"]] = [1, -1, 2, -3, 3, -0.5, 1, 8]
    moved, observations = ppo.optimizer().step(parameters, update), floats([[0.6, -0.8, 2]])
    assert not np.allclose(moved, parameters)
    for measure in (
        lambda p: ppo.algorithm.values(p, observations) - ppo.algorithm.split(p)[2][-1],
        lambda p: ppo.actor(p)(torch.tensor(observations)),
    ):
        np.testing.assert_allclose(measure(moved), measure(parameters), atol=1e-5)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["adam", "sgd", "natural"])
@pytest.mark.parametrize("size", [0, 1e-30, 1000 * LARGEST_VALUE])
def test_no_aggregate_makes_the_model_or_its_updates_infinite(learner, name, size):
    ppo = learner(env="Pendulum-v1", server_optimizer=name, hidden_sizes=8)
    parameters, optimizer, rng = ppo.initial(0), ppo.optimizer(), np.random.default_rng(0)
    for _ in range(45):
        parameters = optimizer.step(parameters, floats(size * rng.uniform(-1, 1, len(parameters))))
    assert all(np.isfinite(array).all() for array in (parameters, *optimizer.state.values()))
    assert np.isfinite(ppo.evaluate(parameters, np.ones(1, np.uint64))).all()


def test_adam_is_torchs(learner):
    reinforce, rng = learner(), np.random.default_rng(0)
    parameters, optimizer = reinforce.initial(0), reinforce.optimizer()
    tensor = torch.tensor(parameters)
    theirs = torch.optim.Adam([tensor], 3e-3, maximize=True)
    for update in rng.standard_normal((5, len(parameters)), np.float32):
        parameters, tensor.grad = optimizer.step(parameters, update), torch.tensor(update)
        theirs.step()
    np.testing.assert_allclose(parameters, tensor, atol=1e-6)
