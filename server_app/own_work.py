"""What the server computes itself: its optimizer's step, and episodes that no client can touch."""

import numpy as np

from client_app.host import honest_jobs
from federation.seeds import Root, keys
from federation.settings import Settings
from federation.task import build_learner
from learning.contract import Floats, Integers, Jobs
from strategies.contract import Trusted


class OwnWork:
    """The server's learner. Trusted and evaluation episodes are seeded from its secret."""

    def __init__(self, settings: Settings, secret: Root, trusted_workers: int) -> None:
        self.learner = build_learner(settings, server=True)
        self.optimizer = self.learner.optimizer()
        self.steps = 0
        """Environment steps taken for the defense in this round."""
        self.metrics: dict[str, float] = {}
        self._seed, self._secret = settings.seed, secret
        self._workers = -1 - np.arange(trusted_workers)
        self._trusted: Trusted | None = None

    def begin(self, round_: int, parameters: Floats) -> None:
        """Start a round on this model."""
        self._round, self._parameters = round_, parameters
        self._trusted, self.steps, self.metrics = None, 0, {}

    def trusted(self) -> Trusted | None:
        """This round's trusted experience, collected on first use."""
        if self._trusted is None and len(self._workers):
            seeds = keys(self._secret, "trusted", self._workers.tolist(), self._round)
            jobs = Jobs(self._round, self._workers, seeds, np.ones_like(self._workers))
            results = self.learner.train(self._parameters, jobs, with_loss=True)
            self.steps += int(results.steps.sum())
            self.metrics = {f"trusted/{key}": float(v) for key, v in results.metrics.items()}
            self._loss = results.loss
            self._trusted = Trusted(results.updates, self._loss_after if results.loss else None)
        return self._trusted

    def replay(self, clients: Integers, efforts: Integers, nudged: bool) -> Floats:
        """What these clients would have sent in this round, were they honest."""
        jobs = honest_jobs(self._seed, self._round, clients, efforts)
        model = np.nextafter(self._parameters, np.float32(np.inf)) if nudged else self._parameters
        results = self.learner.train(model, jobs)
        self.steps += int(results.steps.sum())
        return results.updates

    def step(self, update: Floats) -> Floats:
        """The model after this round."""
        return self.optimizer.step(self._parameters, update)

    def evaluate(self, parameters: Floats, round_: int, episodes: int) -> float:
        """The sampled policy's mean return. Round 0 addresses the final evaluation."""
        seeds = keys(self._secret, "evaluation", range(episodes), round_)
        return float(self.learner.evaluate(parameters, seeds).mean(dtype=float))

    def _loss_after(self, updates: Floats) -> Floats:
        assert self._loss
        return self._loss(self.optimizer.preview(self._parameters, updates))
