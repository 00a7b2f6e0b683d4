"""Rollouts on open environments, all stepped together so that the policy runs once per step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from learning.actions import to_commands
from learning.arithmetic import derive
from learning.contract import Floats, Integers, Jobs, Keys, Play
from learning.environments import Task, spaces_of
from learning.experience import CUT, GOES_ON, Ends, Experience, plays_of
from learning.policy import Agent
from learning.rollouts.simulator import Simulator
from learning.spaces import Actions, Box

_EVALUATION_LANES = 16


class _Moment(NamedTuple):
    """One step of all lanes."""

    observations: Floats
    actions: Floats
    rewards: np.ndarray
    ends: Ends


class _Lane:
    """What one simulator is asked to do in a call, and what came of it."""

    def __init__(self, simulator: Simulator, key: np.uint64, *, steps: float, episodes: float):
        self.simulator, self.key = simulator, key
        self.most_steps, self.most_episodes = steps, episodes
        self.steps = 0
        self.returns: list[float] = []
        self.cut_observations: list[Floats] = []

    def begin(self) -> Floats:
        """The observation to act on: the episode's latest, or a new episode's first."""
        if self.simulator.observation is not None:
            return self.simulator.observation
        self.simulator.earned = 0.0
        return self.simulator.reset(int(derive(self.key, -2 - len(self.returns))) >> 33)


class LockstepRollouts:
    """One environment per client, opened on first use, and a few more for evaluation."""

    def __init__(
        self,
        task: Task,
        spaces: tuple[int, Actions],
        *,
        fragment_steps: int | None = None,
        period: int = 1,
    ) -> None:
        self._task, self._spaces = task, spaces
        self._fragment_steps, self._period = fragment_steps, period
        self._simulators: dict[tuple[str, int], Simulator] = {}

    def collect(self, agent: Agent, jobs: Jobs) -> Experience:
        """`effort` episodes for each client, or as many fragments if they have a length."""
        lanes, variants = [], self._task.variant_of(jobs.clients).tolist()
        for client, variant, key, effort in zip(
            jobs.clients.tolist(), variants, jobs.keys, jobs.efforts.tolist(), strict=True
        ):
            simulator = self._simulator(("client", client), variant)
            fresh_round = jobs.round - (jobs.round - 1) % self._period
            if not fresh_round <= simulator.round < jobs.round:
                simulator.observation = None
            simulator.round = jobs.round
            if self._fragment_steps is None:
                lanes.append(_Lane(simulator, key, steps=np.inf, episodes=effort))
            else:
                steps = effort * self._fragment_steps
                lanes.append(_Lane(simulator, key, steps=steps, episodes=np.inf))

        moments = list(_play(agent, lanes, jobs.clients, plays_of(jobs)))
        counts = np.array([lane.steps for lane in lanes])
        taken = np.arange(len(moments)) < counts[:, None]
        observations, actions, rewards, ends = (
            np.array(column).swapaxes(0, 1)[taken] for column in zip(*moments, strict=True)
        )
        cuts = [observation for lane in lanes for observation in lane.cut_observations]
        returns = [np.mean(lane.returns) if lane.returns else np.nan for lane in lanes]
        return Experience(
            observations,
            actions,
            rewards.astype(np.float32),
            ends,
            np.array(cuts, np.float32).reshape(-1, observations.shape[1]),
            counts,
            np.array(returns, np.float32),
        )

    def evaluate(self, agent: Agent, keys: Keys, play: Play) -> Floats:
        """The return of one whole episode per key. Episodes take the variants in turn."""
        returns = []
        for start in range(0, len(keys), _EVALUATION_LANES):
            lanes, numbers = [], np.arange(start, min(start + _EVALUATION_LANES, len(keys)))
            for number in numbers.tolist():
                variant = number % self._task.variants
                simulator = self._simulator((f"lane {number - start}", variant), variant)
                simulator.observation = None
                lanes.append(_Lane(simulator, keys[number], steps=np.inf, episodes=1))
            for _ in _play(agent, lanes, numbers, np.full(len(lanes), int(play))):
                pass
            returns += [lane.returns[0] for lane in lanes]
        return np.array(returns, np.float32)

    def close(self) -> None:
        """Close every environment, even if one of them fails to."""
        with ExitStack() as stack:
            while self._simulators:
                stack.callback(self._simulators.popitem()[1].env.close)

    def _simulator(self, owner: tuple[str, int], variant: int) -> Simulator:
        if owner not in self._simulators:
            env = self._task.make(variant)
            try:
                _check(self._task.env, spaces_of(env, self._task.env), self._spaces)
            except ValueError:
                env.close()
                raise
            self._simulators[owner] = _fastest(env)
        return self._simulators[owner]


def _fastest(env: gymnasium.Env) -> Simulator:
    if type(env.unwrapped).__module__.startswith("gymnasium.envs.mujoco."):
        from learning.rollouts.locomotion import LocomotionSimulator  # It loads MuJoCo.

        if LocomotionSimulator.supports(env):
            return LocomotionSimulator(env)
    return Simulator(env)


def _check(name: str, found: tuple[int, Actions], expected: tuple[int, Actions]) -> None:
    """Bounds may differ between clients, since each keeps to its own. Sizes may not."""
    texts = [
        f"{size} observed numbers and {actions.size} {type(actions).__name__} actions"
        for size, actions in (found, expected)
    ]
    if texts[0] != texts[1]:
        raise ValueError(
            f"{name} has {texts[0]} here, but the run has {texts[1]}. Correct observation-size "
            "and action-space, or this environment's arguments."
        )


def _commander(actions: Actions, lanes: Sequence[_Lane]) -> Callable[[Floats], np.ndarray]:
    """From the policy's actions to what each lane's environment may be sent."""
    if not isinstance(actions, Box):
        return lambda chosen: chosen
    boxes: list[Any] = [lane.simulator.env.action_space for lane in lanes]
    bounds = np.array([(box.low.ravel(), box.high.ravel()) for box in boxes])
    bounds = bounds.astype(np.promote_types(bounds.dtype, np.float32))
    center, radius = actions.units
    return lambda chosen: to_commands(chosen, center, radius, bounds)


def _play(agent: Agent, lanes: list[_Lane], ids: Integers, plays: Integers) -> Iterator[_Moment]:
    """Step until each lane has its steps or its episodes."""
    simulators = [lane.simulator for lane in lanes]
    choose = agent.chooser(ids, plays, np.array([lane.key for lane in lanes]))
    command = _commander(agent.policy.actions, lanes)
    observations = np.array([lane.begin() for lane in lanes])
    step = type(simulators[0]).stepper(simulators)
    earned = np.array([simulator.earned for simulator in simulators])
    live, clocks = np.arange(len(lanes)), np.zeros(len(lanes), np.int64)
    stops, time = {lane.most_steps for lane in lanes}, 0
    while len(live):
        actions = choose(observations, clocks)
        following, rewards, ends = step(live, command(actions))
        earned += rewards
        time += 1
        clocks.fill(time)
        for index in live.tolist() if time in stops else ends.nonzero()[0].tolist():
            lane, simulator = lanes[index], simulators[index]
            simulator.observation, simulator.earned = following[index].copy(), earned[index]
            is_over = ends[index] != GOES_ON
            if not is_over and time == lane.most_steps:
                ends[index] = CUT
            if ends[index] == CUT:
                lane.cut_observations.append(simulator.observation)
            if is_over:
                lane.returns.append(simulator.earned)
                simulator.observation = None
            if time == lane.most_steps or len(lane.returns) == lane.most_episodes:
                lane.steps, live = time, live[live != index]
            elif is_over:
                following[index], earned[index] = lane.begin(), 0
        yield _Moment(observations, actions, rewards, ends)
        observations = following
