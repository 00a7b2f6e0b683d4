"""REINFORCE (Williams, 1992) on whole episodes, with returns normalized within each episode."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from learning.contract import Floats, Integers, Layout
from learning.experience import Experience
from learning.learner import Lesson
from learning.optimizers import Ascent, Move
from learning.policy import Agent, Policy, lay_out
from learning.returns import normalized_returns
from learning.tiles import Tiles

_TILE_STEPS = 128


@dataclass(frozen=True)
class Reinforce:
    """The update is the mean over episodes of Σₜ Ĝₜ ∇log π(aₜ | sₜ)."""

    policy: Policy
    discount: float
    standardize: bool
    ascent: Ascent

    @cached_property
    def layout(self) -> Layout:
        """The actor alone."""
        return lay_out({"actor": self.policy.shapes})

    def initial(self, rng: np.random.Generator) -> Floats:
        """The untrained model."""
        return self.policy.initial(rng)

    def agent(self, parameters: Floats) -> Agent:
        """The policy, on raw observations."""
        return Agent(self.policy, parameters)

    def move(self) -> Move:
        """The server's step."""
        return self.policy.bounded(self.ascent.over(self.layout))

    def learn(self, parameters: Floats, experience: Experience, efforts: Integers) -> Lesson:
        """Each client's policy gradient."""
        returns = normalized_returns(
            experience.rewards, experience.ends, self.discount, self.standardize
        )
        tiles = Tiles(experience.steps, _TILE_STEPS, chunk_steps=8192)
        observations, actions, credit = map(
            tiles.pack, (experience.observations, experience.actions, returns)
        )

        def log_probability(weights: Tensor, chunk: slice) -> Tensor:
            return self.policy.judge(weights, observations[chunk], actions[chunk])[0]

        def loss(candidates: Floats) -> Floats:
            before = tiles.terms(log_probability, parameters)
            changes = (tiles.terms(log_probability, model) - before for model in candidates)
            shares = credit * tiles.pack(np.repeat(1 / efforts, experience.steps).astype("f"))
            return np.array([-(c.clamp(max=10).exp() * shares).sum() for c in changes], np.float32)

        gradients = tiles.gradients(log_probability, parameters, credit)
        return Lesson(np.divide(gradients, efforts[:, None], dtype=np.float32), loss)
