"""Whole CartPole episodes in one kernel, with up to 32 of them interleaved in vector lanes."""

import math
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from numpy.typing import NDArray

from compiled import kernel
from learning.actions import choose_discrete
from learning.arithmetic import derive, polynomial, uniform
from learning.contract import Floats, Integers, Jobs, Keys, Play
from learning.environments import Task, is_plain
from learning.experience import CUT, TERMINATED, Experience, plays_of
from learning.inference import forward, workspace
from learning.networks import Perceptron
from learning.policy import Agent

Doubles = NDArray[np.float64]

_LANES = 32
_CONSTANTS = ("gravity", "masspole", "total_mass", "length", "polemass_length", "force_mag", "tau")
_EDGE, _TILT = 2.4, 12 * 2 * math.pi / 360
# A pole that is still up is within 0.21 radians, where these Taylor series are exact in float64.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(6, -1, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(6, -1, -1))


class CartPoleRollouts:
    """Gymnasium's CartPole under a perceptron, with each client's own physical constants."""

    def __init__(self, task: Task, constants: Doubles) -> None:
        self._task, self._constants = task, constants

    @classmethod
    def matching(cls, task: Task) -> Self | None:
        """The rollouts for `task`, or None if the kernel does not reproduce it."""
        if task.env not in ("CartPole-v0", "CartPole-v1"):
            return None
        constants = []
        for variant in range(task.variants):
            with task.make(variant) as env:
                if not _is_standard(env):
                    return None
                constants.append([getattr(env.unwrapped, name) for name in _CONSTANTS])
        return cls(task, np.array(constants, np.float64))

    def collect(self, agent: Agent, jobs: Jobs) -> Experience:
        """`effort` episodes for each client."""
        constants = self._constants[self._task.variant_of(jobs.clients)]
        *columns, steps = self._play(
            agent, jobs.keys, jobs.efforts, plays_of(jobs), constants, True
        )
        observations, actions, ends, cut_observations = columns
        rewards, returns = np.ones(len(ends), np.float32), (steps / jobs.efforts).astype(np.float32)
        return Experience(observations, actions, rewards, ends, cut_observations, steps, returns)

    def evaluate(self, agent: Agent, keys: Keys, play: Play) -> Floats:
        """The return of one whole episode per key."""
        ones = np.ones(len(keys), np.int64)
        constants = self._constants[np.arange(len(keys)) % len(self._constants)]
        return self._play(agent, keys, ones, ones * int(play), constants, False)[-1].astype("f")

    def close(self) -> None:
        """Nothing stays open."""

    def _play(self, agent: Agent, *arguments: Any) -> tuple[np.ndarray, ...]:
        network = agent.policy.network
        assert isinstance(network, Perceptron)
        limit = self._task.limit
        assert limit
        return _episodes(agent.weights, network.sizes, network.tanh, limit, *arguments)


def _is_standard(env: gymnasium.Env) -> bool:
    pole = env.unwrapped
    return (
        type(pole) is CartPoleEnv
        and is_plain(env)
        and (pole.x_threshold, pole.theta_threshold_radians) == (_EDGE, _TILT)
        and pole.kinematics_integrator == "euler"
        and not pole._sutton_barto_reward
    )


@kernel
def advance(lanes: Doubles, actions: Floats) -> None:
    """One Euler step. A column of `lanes` is x, ẋ, θ, θ̇ and then the constants."""
    for i in range(lanes.shape[1]):
        x, speed, angle, spin = lanes[0, i], lanes[1, i], lanes[2, i], lanes[3, i]
        gravity, pole_mass, mass, length = lanes[4, i], lanes[5, i], lanes[6, i], lanes[7, i]
        moment, force, tau = lanes[8, i], lanes[9, i] * (2 * actions[i] - 1), lanes[10, i]
        sine, cosine = angle * polynomial(_SINE, angle * angle), polynomial(_COSINE, angle * angle)
        push = (force + moment * (spin * spin) * sine) / mass
        inertia = length * (4 / 3 - pole_mass * (cosine * cosine) / mass)
        turn = (gravity * sine - cosine * push) / inertia
        lanes[0, i] = x + tau * speed
        lanes[1, i] = speed + tau * (push - moment * turn * cosine / mass)
        lanes[2, i] = angle + tau * spin
        lanes[3, i] = spin + tau * turn


@kernel
def _episodes(
    weights: Floats,
    sizes: Integers,
    tanh: bool,
    limit: int,
    keys: Keys,
    efforts: Integers,
    plays: Integers,
    constants: Doubles,
    record: bool,
) -> tuple[np.ndarray, ...]:
    """Play every client's episodes. A lane whose episode ends takes the next one that waits."""
    owners, firsts = np.repeat(np.arange(len(keys)), efforts), efforts.cumsum() - efforts
    count = len(owners)
    trail = np.empty((count, limit + 1 if record else 0, 5), np.float32)
    lengths, fell = np.zeros(count, np.int64), np.zeros(count, np.bool_)

    rows = workspace(sizes, min(count, _LANES))
    width = rows.shape[1]
    lanes, actions = np.ones((4 + len(_CONSTANTS), width)), np.zeros((width, 1), np.float32)
    episodes, clocks = np.full(width, -1), np.zeros(width, np.int64)
    lane_keys, lane_plays = np.zeros(width, np.uint64), np.zeros(width, np.int64)
    logits, pushes = rows[-2:], actions.reshape(-1)
    started = finished = 0
    while finished < count:
        for i in range(width):
            if episodes[i] < 0 and started < count:
                owner = owners[started]
                key = derive(keys[owner], started - firsts[owner])
                episodes[i], clocks[i], lane_keys[i], lane_plays[i] = started, 0, key, plays[owner]
                for j in range(4):
                    lanes[j, i] = 0.1 * uniform(key, -2 - j) - 0.05
                for j in range(len(_CONSTANTS)):
                    lanes[4 + j, i] = constants[owner, j]
                started += 1
        for j in range(4):
            for i in range(width):
                rows[j, i] = lanes[j, i]
        forward(weights, sizes, tanh, rows)
        choose_discrete(logits, lane_plays, lane_keys, clocks, actions)
        advance(lanes, pushes)
        for i in range(width):
            episode, t = episodes[i], clocks[i]
            if episode < 0:
                lanes[2, i] = lanes[3, i] = 0  # An idle lane must not run off to infinity.
                continue
            if record:
                for j in range(4):
                    trail[episode, t, j] = rows[j, i]
                trail[episode, t, 4] = pushes[i]
            clocks[i] = t + 1
            down = abs(lanes[0, i]) > _EDGE or abs(lanes[2, i]) > _TILT
            if down or t + 1 == limit:
                lengths[episode], fell[episode], episodes[i] = t + 1, down, -1
                lane_plays[i] = Play.GREEDY.value
                finished += 1
                for j in range(4 if record else 0):
                    trail[episode, t + 1, j] = lanes[j, i]

    steps = np.zeros(len(keys), np.int64)
    for episode in range(count):
        steps[owners[episode]] += lengths[episode]
    kept = count if record else 0
    return (*_end_to_end(trail[:kept], lengths[:kept], fell[:kept]), steps)


@kernel
def _end_to_end(trail: Floats, lengths: Integers, fell: np.ndarray) -> tuple[np.ndarray, ...]:
    total = lengths.sum()
    observations, actions = np.empty((total, 4), np.float32), np.empty((total, 1), np.float32)
    ends, cuts = np.zeros(total, np.uint8), np.empty((len(fell) - fell.sum(), 4), np.float32)
    at = cut = 0
    for episode, length in enumerate(lengths):
        for t in range(length):
            for j in range(4):
                observations[at + t, j] = trail[episode, t, j]
            actions[at + t, 0] = trail[episode, t, 4]
        at += length
        ends[at - 1] = TERMINATED if fell[episode] else CUT
        if not fell[episode]:
            for j in range(4):
                cuts[cut, j] = trail[episode, length, j]
            cut += 1
    return observations, actions, ends, cuts
