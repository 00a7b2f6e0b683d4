"""The one place where resolved settings become a `Learner`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from federation import plugins
from federation.errors import UserError
from federation.task.text import read_actions, read_sizes, read_task
from learning.experience import Rollouts
from learning.learner import TaskLearner
from learning.networks import Network, Perceptron, UserNetwork
from learning.optimizers import Ascent
from learning.policy import Policy
from learning.ppo import PPO
from learning.reinforce import Reinforce
from learning.rollouts.cartpole import CartPoleRollouts
from learning.rollouts.lockstep import LockstepRollouts

_GROUP_VALUES = 2**20
"""Clients are worked through in groups that observe about this many numbers at most."""


def assemble(settings: Any, node_arguments: Mapping[str, Any], no_env: bool) -> TaskLearner:
    """The learner that `settings` describe, once no `auto` is left in them."""
    task = read_task(settings, node_arguments)
    size, actions = settings.observation_size, read_actions(settings.action_space)
    policy = Policy(_network(settings, actions.size), actions)
    ascent = Ascent(
        settings.server_optimizer, settings.learning_rate, settings.learning_rate_halving
    )
    if settings.algorithm == "ppo":
        steps, period = settings.fragment_steps, settings.restart_every
        ppo = PPO(
            policy,
            critic=_perceptron(settings, 1),
            discount=settings.discount,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip_range,
            entropy_bonus=settings.entropy_bonus,
            local_steps=settings.local_steps,
            local_learning_rate=settings.local_learning_rate,
            fragment_steps=steps,
            ascent=ascent,
        )
        fragments = LockstepRollouts(task, (size, actions), fragment_steps=steps, period=period)
        return TaskLearner(ppo, fragments, period=period, group_effort=_group_effort(size * steps))

    standardize = settings.return_normalization == "standardized"
    reinforce = Reinforce(policy, settings.discount, standardize, ascent)
    episodes: Rollouts | None = None
    if not no_env and isinstance(policy.network, Perceptron):
        episodes = CartPoleRollouts.matching(task)
    episodes = episodes or LockstepRollouts(task, (size, actions))
    effort = _group_effort(size * settings.episode_limit)
    return TaskLearner(reinforce, episodes, period=1, group_effort=effort)


def _group_effort(values_per_effort: int) -> int:
    return max(_GROUP_VALUES // values_per_effort, 1)


def _perceptron(settings: Any, outputs: int) -> Perceptron:
    sizes = (settings.observation_size, *read_sizes(settings.hidden_sizes), outputs)
    return Perceptron(sizes, tanh=settings.activation == "tanh")


def _network(settings: Any, outputs: int) -> Network:
    specs = plugins.parse(settings.policy)
    if len(specs) > 1 or (specs[0].module is None and specs[0].options):
        raise UserError(
            f"Bad setting policy = {settings.policy!r}. Write mlp, which hidden-sizes and "
            "activation shape, or one module:attribute."
        )
    factory = plugins.find("policy", specs[0].name, {"mlp": Perceptron})
    if factory is not Perceptron:
        return UserNetwork(partial(factory, **specs[0].options), settings.observation_size, outputs)
    return _perceptron(settings, outputs)
