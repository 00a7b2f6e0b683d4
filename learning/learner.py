"""An algorithm joined to a rollout path: the `Learner` that the rest of fedward holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch

from learning.contract import Floats, Integers, Jobs, Keys, Layout, Optimizer, Play, Results
from learning.experience import Experience, Rollouts, groups
from learning.optimizers import Move, ServerOptimizer
from learning.policy import Actor, Agent


@dataclass(frozen=True)
class Lesson:
    """What an algorithm makes of some clients' experience."""

    updates: Floats
    loss: Callable[[Floats], Floats]
    """The surrogate loss of each candidate model, summed over these clients."""
    metrics: Mapping[str, float] = field(default_factory=dict)


class Algorithm(Protocol):
    """The mathematics of learning, apart from any environment."""

    @property
    def layout(self) -> Layout:
        """Where everything sits in the parameter vector."""

    def initial(self, rng: np.random.Generator) -> Floats:
        """The untrained model."""

    def agent(self, parameters: Floats) -> Agent:
        """The part of the model that acts."""

    def learn(self, parameters: Floats, experience: Experience, efforts: Integers) -> Lesson:
        """Each client's update."""

    def move(self) -> Move:
        """The server's step."""


class TaskLearner:
    """One algorithm on one task. It computes on one thread, so that results do not vary."""

    def __init__(
        self, algorithm: Algorithm, rollouts: Rollouts, *, period: int, group_effort: int
    ) -> None:
        self.algorithm, self.rollouts, self._group_effort = algorithm, rollouts, group_effort
        self.layout, self.period = algorithm.layout, period

    def initial(self, key: int) -> Floats:
        """The untrained model."""
        return self.algorithm.initial(np.random.default_rng(key))

    def train(self, parameters: Floats, jobs: Jobs, *, with_loss: bool = False) -> Results:
        """Collect experience and compute each client's update."""
        count = len(jobs.clients)
        updates = np.empty((count, self.layout.size), np.float32)
        steps, returns = np.empty(count, np.int64), np.empty(count, np.float32)
        if not count:
            return Results(updates, steps, returns)
        if jobs.efforts.min() < 1:
            raise ValueError("A client's effort must be at least 1.")
        parameters = self._checked(parameters)
        agent, done = self.algorithm.agent(parameters), 0
        losses: list[Callable[[Floats], Floats]] = []
        metrics: dict[str, float] = {}
        for group in groups(jobs, self._group_effort):
            experience = self.rollouts.collect(agent, group).tampered(group)
            lesson = self.algorithm.learn(parameters, experience, group.efforts)
            rows = slice(done, done := done + len(group.clients))
            updates[rows], steps[rows] = lesson.updates, experience.steps
            returns[rows] = experience.returns
            for name, value in lesson.metrics.items():
                metrics[name] = metrics.get(name, 0) + value * len(group.clients) / count
            if with_loss:
                losses.append(lesson.loss)

        def loss(candidates: Floats) -> Floats:
            models = np.asarray(candidates, np.float32)
            return (np.sum([part(models) for part in losses], axis=0) / count).astype(np.float32)

        return Results(updates, steps, returns, metrics, loss if with_loss else None)

    def evaluate(self, parameters: Floats, keys: Keys, play: Play = Play.SAMPLE) -> Floats:
        """The return of one whole episode per key. Leaves the clients' episodes alone."""
        agent = self.algorithm.agent(self._checked(parameters))
        return self.rollouts.evaluate(agent, np.array(keys, np.uint64), play)

    def optimizer(self) -> Optimizer:
        """A new server optimizer."""
        return ServerOptimizer(self.algorithm.move())

    def actor(self, parameters: Floats) -> torch.nn.Module:
        """The deterministic policy as a module that needs nothing of fedward once exported."""
        return Actor(self.algorithm.agent(self._checked(parameters)))

    def close(self) -> None:
        """Close every environment that was opened."""
        self.rollouts.close()

    def _checked(self, parameters: Floats) -> Floats:
        """Kernels check no bounds, and are compiled for one type of array."""
        if parameters.shape != (self.layout.size,):
            raise ValueError(
                f"The model has shape {parameters.shape}, but these settings need "
                f"({self.layout.size},). Use the settings that it was trained with."
            )
        torch.set_num_threads(1)
        return np.array(parameters, np.float32)
