"""One open environment, and the stepping of many through Gymnasium's own interface."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium
import numpy as np

from learning.contract import Floats, Integers
from learning.experience import CUT, TERMINATED, Ends

Step = Callable[[Integers, np.ndarray], tuple[Floats, np.ndarray, Ends]]
"""(the lanes to step, every lane's command) to observations, rewards and ends, zero elsewhere."""


class Simulator:
    """An environment and the episode that is in progress there."""

    def __init__(self, env: gymnasium.Env) -> None:
        self.env = env
        self.observation: Floats | None = None
        """What the next action answers. None when the episode is over."""
        self.earned = 0.0
        self.round = 0
        """The last round in which it was stepped."""

    def reset(self, seed: int) -> Floats:
        """The first observation of a new episode."""
        return np.asarray(self.env.reset(seed=seed)[0], np.float32)

    @classmethod
    def stepper(cls, simulators: Sequence[Self]) -> Step:
        """The function that steps these simulators, each a lane."""
        first = simulators[0].env
        steps, count = [simulator.env.step for simulator in simulators], len(simulators)
        size, present = gymnasium.spaces.flatdim(first.observation_space), _presenter(first)

        def step(lanes: Integers, commands: np.ndarray) -> tuple[Floats, np.ndarray, Ends]:
            observations = np.zeros((count, size), np.float32)
            rewards, ends, actions = np.zeros(count), np.zeros(count, np.uint8), present(commands)
            for lane in lanes.tolist():
                observations[lane], rewards[lane], over, cut, _ = steps[lane](actions[lane])
                if over or cut:
                    ends[lane] = TERMINATED if over else CUT
            return observations, rewards, ends

        return step


def _presenter(env: gymnasium.Env) -> Callable[[np.ndarray], Any]:
    """Commands in the type and shape of the action space."""
    space: Any = env.action_space
    if isinstance(space, gymnasium.spaces.Discrete):
        return lambda commands: (commands[:, 0].astype(np.int64) + space.start).tolist()
    if np.issubdtype(space.dtype, np.floating):
        return lambda commands: commands.astype(space.dtype).reshape(-1, *space.shape)
    return lambda commands: commands.round().astype(space.dtype).reshape(-1, *space.shape)
