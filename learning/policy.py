"""The policy: a network, the distribution of actions that it defines, and its exported form."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from learning.actions import choose_continuous, choose_discrete
from learning.contract import Floats, Integers, Keys, Layout, State
from learning.inference import LARGEST_INPUT, normalize
from learning.networks import Network
from learning.optimizers import Move
from learning.spaces import Actions, Box, Discrete

INITIAL_LOG_SPREAD = -1.0
LOG_SPREAD_RANGE = (-4.0, 1.0)

Normalizer = tuple[Floats, Floats]
"""The mean and the deviation of the observations."""


def lay_out(blocks: Mapping[str, Mapping[str, tuple[int, ...]]]) -> Layout:
    """Put each block's tensors end to end, under the names `block.tensor`."""
    shapes, tensors, spans, size = {}, {}, {}, 0
    for block, members in blocks.items():
        start = size
        for name, shape in members.items():
            shapes[f"{block}.{name}"] = shape
            tensors[f"{block}.{name}"] = slice(size, size := size + math.prod(shape))
        spans[block] = slice(start, size)
    return Layout(shapes, tensors, spans, size)


class Policy:
    """A softmax over discrete actions, or a normal distribution whose spread ignores the state."""

    def __init__(self, network: Network, actions: Actions) -> None:
        self.network, self.actions = network, actions
        self.network_size = sum(math.prod(shape) for shape in network.shapes.values())
        self.shapes = dict(network.shapes)
        if isinstance(actions, Box):
            if "log_spread" in self.shapes:
                raise ValueError("The name `log_spread` is taken. Rename that policy parameter.")
            self.shapes["log_spread"] = (actions.size,)

    def initial(self, rng: np.random.Generator) -> Floats:
        """The untrained `actor` block."""
        spread = np.full(self.actions.size * isinstance(self.actions, Box), INITIAL_LOG_SPREAD)
        return np.concatenate([self.network.initial(rng), spread], dtype=np.float32)

    def bounded(self, move: Move) -> Move:
        """`move`, with the spread kept where actions neither freeze nor overflow."""
        if isinstance(self.actions, Discrete):
            return move
        spread = slice(self.network_size, self.network_size + self.actions.size)

        def bounded(
            model: Floats, updates: Floats, state: State, step: int
        ) -> tuple[Floats, State]:
            moved, state = move(model, updates, state, step)
            moved[..., spread] = moved[..., spread].clip(*LOG_SPREAD_RANGE)
            return moved, state

        return bounded

    def judge(
        self, weights: Tensor, inputs: Tensor, actions: Tensor, *, with_entropy: bool = False
    ) -> tuple[Tensor, Tensor | float]:
        """log π(action | input) and the entropy, up to constants, as (tiles, 1, time)."""
        if isinstance(self.actions, Discrete):
            logs = self.network(weights, inputs).log_softmax(1)
            entropy = -(logs.exp() * logs).sum(1, keepdim=True) if with_entropy else 0.0
            return logs.gather(1, actions.long()), entropy
        weights, log_spread = weights.split_with_sizes([self.network_size, self.actions.size], 1)
        # At full length, exp takes its vectorized route for every tile, whatever the batch.
        log_spread = log_spread.unsqueeze(2).expand_as(actions).contiguous()
        scores = (actions - self.network(weights, inputs)) * (-log_spread).exp()
        entropy = log_spread.sum(1, keepdim=True)
        return -0.5 * scores.square().sum(1, keepdim=True) - entropy, entropy


@dataclass(frozen=True)
class Agent:
    """A policy with its weights, ready to act on raw observations."""

    policy: Policy
    weights: Floats
    normalizer: Normalizer | None = None

    def chooser(
        self, lanes: Integers, plays: Integers, keys: Keys
    ) -> Callable[[Floats, Integers], Floats]:
        """A function from the lanes' observations and clocks to their actions."""
        weights, log_spread = np.split(self.weights, [self.policy.network_size])
        predict, spread = self.policy.network.predictor(weights, lanes), np.exp(log_spread)

        def choose(observations: Floats, clocks: Integers) -> Floats:
            if self.normalizer is not None:
                observations = normalize(observations, *self.normalizer)
            actions = np.empty((len(lanes), len(spread) or 1), np.float32)
            if len(spread):
                choose_continuous(predict(observations), spread, plays, keys, clocks, actions)
            else:
                choose_discrete(predict(observations), plays, keys, clocks, actions)
            return actions

        return choose


class Actor(nn.Module):
    """Raw observations, (batch, size), to the deterministic action that `env.step` takes."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.network = agent.policy.network.module(agent.weights[: agent.policy.network_size])
        self.actions, self.normalizes = agent.policy.actions, agent.normalizer is not None
        constants = dict(zip(("mean", "deviation"), agent.normalizer or (), strict=False))
        if isinstance(self.actions, Box):
            constants["center"], constants["radius"] = self.actions.units
            constants["low"], constants["high"] = np.array([self.actions.low, self.actions.high])
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))
        self.eval().requires_grad_(False)

    def forward(self, observation: Tensor) -> Tensor:
        """int64 (batch,) for discrete actions, and (batch, *shape) for a box."""
        buffer = self.get_buffer
        if self.normalizes:
            scores = (observation - buffer("mean")) / buffer("deviation")
            observation = scores.clamp(-LARGEST_INPUT, LARGEST_INPUT)
        outputs: Tensor = self.network(observation)
        if isinstance(self.actions, Discrete):
            return outputs.argmax(1) + self.actions.start
        action = (buffer("center") + buffer("radius") * outputs).clamp(
            buffer("low"), buffer("high")
        )
        action = action.reshape(-1, *self.actions.shape)
        return action.round().long() if self.actions.integer else action
