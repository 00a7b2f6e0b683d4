import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from federation.settings import Settings
from federation.task import build_learner


class Counter(gymnasium.Env):
    """Observes the steps taken in the episode, and pays 1 for each."""

    def __init__(self, ends_at=None, actions=None, observations=None):
        self.ends_at = ends_at
        self.action_space = getattr(spaces, actions)(2) if actions else spaces.Discrete(2, start=5)
        self.observation_space = spaces.Box(0, np.inf, (1,))
        if observations:
            self.observation_space = spaces.Sequence(spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        return np.full(1, self.time, np.float32), 1.0, self.time == self.ends_at, False, {}


class Echo(gymnasium.Env):
    """Shows a sign among other things, and pays for an action near 12 + sign."""

    observation_space = spaces.Dict(noise=spaces.Box(-1, 1, (2, 2)), sign=spaces.Discrete(2))
    action_space = spaces.Box(10, 14, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def look(self):
        self.sign = self.np_random.integers(2)
        return {"sign": self.sign, "noise": self.np_random.uniform(-1, 1, (2, 2)).astype("f")}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = 3 - abs(action[0] - (11 + 2 * self.sign))
        return self.look(), reward, False, False, {}


gymnasium.register("Counter-v0", Counter)
gymnasium.register("Echo-v0", Echo, max_episode_steps=10)


@pytest.fixture
def learner():
    """The learner for some settings."""
    opened = []

    def build(**values):
        settings = Settings.parse({key.replace("_", "-"): v for key, v in values.items()})
        opened.append(build_learner(settings.with_task_resolved()))
        return opened[-1]

    yield build
    for each in opened:
        each.close()


@pytest.fixture
def model():
    """Parameters far enough from the untrained ones that every layer matters."""

    def make(learner):
        parameters = learner.initial(0)
        networks = learner.layout.blocks.get("statistics", slice(None, None)).start
        part = parameters[:networks]
        part += 0.1 * np.random.default_rng(1).standard_normal(len(part), np.float32)
        return parameters

    return make
