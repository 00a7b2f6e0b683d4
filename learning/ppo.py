"""PPO (Schulman et al., arXiv 1707.06347) on fragments of episodes, with a shared critic."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from learning import statistics
from learning.contract import Floats, Integers, Layout, State
from learning.experience import Experience
from learning.inference import normalize, predict
from learning.learner import Lesson
from learning.networks import Perceptron
from learning.optimizers import Ascent, Move
from learning.policy import Agent, Policy, lay_out
from learning.returns import generalized_advantages
from learning.tiles import Objective, Tiles

_LONGEST_TILE = 256


def clipped_surrogate(log_ratios: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    """min(rA, clip(r, 1 − ε, 1 + ε)·A), equation 7 of the paper."""
    ratios = log_ratios.clamp(max=10).exp()
    return torch.minimum(
        ratios * advantages, ratios.clamp(1 - clip_range, 1 + clip_range) * advantages
    )


def _tempering(advantages: Floats, steps: Integers) -> Floats:
    """For each step, the root mean square of its client's advantages, to the power −¾.

    Untempered, a client that has just fallen sends an update so long that a defense takes it for
    an attack. Dividing by the whole root mean square would make falls count for too little.
    """
    sizes = np.sqrt(np.add.reduceat(advantages**2, steps.cumsum() - steps) / steps)
    return np.repeat((sizes + 1e-8) ** -0.75, steps).astype(np.float32)


@dataclass(frozen=True)
class PPO:
    """The model is an actor, a critic, and the statistics of observations and of returns.

    The actor's update is its change over the local steps, divided by their number and size, so
    one step gives the plain gradient. The critic's is the gradient of its squared error.
    """

    policy: Policy
    critic: Perceptron
    discount: float
    gae_lambda: float
    clip_range: float
    entropy_bonus: float
    local_steps: int
    local_learning_rate: float
    fragment_steps: int
    ascent: Ascent

    @cached_property
    def layout(self) -> Layout:
        """The last mean and deviation are those of the returns, in whose units the critic works."""
        shape = (int(self.critic.sizes[0]) + 1,)
        blocks = {"actor": self.policy.shapes, "critic": self.critic.shapes}
        return lay_out(blocks | {"statistics": {"mean": shape, "deviation": shape}})

    def initial(self, rng: np.random.Generator) -> Floats:
        """The untrained model."""
        moments = statistics.initial(self.critic.sizes[0] + 1)
        return np.concatenate([self.policy.initial(rng), self.critic.initial(rng), moments])

    def split(self, parameters: Floats) -> list[Floats]:
        """The actor, the critic, the means and the deviations."""
        actor, critic, moments = (parameters[block] for block in self.layout.blocks.values())
        return [actor, critic, *moments.reshape(2, -1)]

    def agent(self, parameters: Floats) -> Agent:
        """The actor behind the observations' normalizer."""
        actor, _, mean, deviation = self.split(parameters)
        return Agent(self.policy, actor, (mean[:-1], deviation[:-1]))

    def values(self, parameters: Floats, observations: Floats) -> Floats:
        """V for raw (n, size) observations."""
        _, critic, mean, deviation = self.split(parameters)
        inputs = normalize(observations, mean[:-1], deviation[:-1])
        scores: Floats = predict(critic, self.critic.sizes, self.critic.tanh, inputs)[0]
        return mean[-1] + deviation[-1] * scores

    def move(self) -> Move:
        """Gradient ascent for the networks, and a running average for the statistics."""
        networks = lay_out({"actor": self.policy.shapes, "critic": self.critic.shapes})
        edge, ascend = networks.size, self.policy.bounded(self.ascent.over(networks))

        def move(model: Floats, updates: Floats, state: State, step: int) -> tuple[Floats, State]:
            weights, state = ascend(model[:edge], updates[..., :edge], state, step)
            moments = statistics.move(model[edge:], updates[..., edge:], step)
            moved = np.concatenate([weights, moments], axis=-1)
            for candidate in np.atleast_2d(moved):
                self._compensate(candidate, model)
            return moved.clip(-statistics.LARGEST, statistics.LARGEST), state

        return move

    def _compensate(self, model: Floats, before: Floats) -> None:
        """Adjust the outer layers in place, so that new statistics change no action.

        This is Pop-Art (van Hasselt et al., arXiv 1602.07714), on the inputs as well. Without it
        a policy that steadies a body shrinks the deviations, which raises its own gain. Values do
        follow the mean return: the critic's own steps are too short to keep up with that.
        """
        actor, critic, mean, deviation = self.split(model)
        *_, old_mean, old_deviation = self.split(before)
        stretch, shift = deviation / old_deviation, (mean - old_mean) / old_deviation
        for network, weights in ((self.policy.network, actor), (self.critic, critic)):
            if isinstance(network, Perceptron):
                weight, bias = network.layers(weights)[0]
                bias += weight @ shift[:-1]
                weight *= stretch[:-1]
        for part in self.critic.layers(critic)[-1]:
            part /= stretch[-1]

    def learn(self, parameters: Floats, experience: Experience, efforts: Integers) -> Lesson:
        """Each client's update of all three blocks."""
        batch = _Batch(self, parameters, experience)
        actor, critic, *_ = self.split(parameters)
        total = batch.gradients(batch.first_surrogate, actor)
        for _ in range(self.local_steps - 1):
            total += batch.gradients(batch.surrogate, actor + self.local_learning_rate * total)
        blocks: list[np.ndarray] = [
            total / self.local_steps,
            batch.gradients(batch.critic_fit, critic),
            statistics.updates(batch.scores, experience.steps),
        ]
        return Lesson(np.hstack(blocks), batch.loss, batch.metrics())


class _Batch:
    """Some clients' experience in tiles, and the objectives on it. Higher is better."""

    def __init__(self, ppo: PPO, parameters: Floats, experience: Experience) -> None:
        self._ppo, steps = ppo, experience.steps
        values = ppo.values(parameters, experience.observations)
        cut_values = ppo.values(parameters, experience.cut_observations)
        advantages = generalized_advantages(
            experience.rewards, experience.ends, values, cut_values, ppo.discount, ppo.gae_lambda
        )
        _, _, mean, deviation = ppo.split(parameters)
        self._raw = np.column_stack([experience.observations, values + advantages])
        self.scores = normalize(self._raw, mean, deviation)
        self._step_shares = np.repeat(1 / steps, steps).astype(np.float32)
        advantages = advantages / deviation[-1]
        tempering = _tempering(advantages, steps)
        self._tiles = Tiles(steps, min(ppo.fragment_steps, _LONGEST_TILE), chunk_steps=2048)
        pack = self._tiles.pack
        self._inputs, self._actions = pack(self.scores[:, :-1].copy()), pack(experience.actions)
        self._targets, self._tempering = pack(self.scores[:, -1].copy()), pack(tempering)
        self._advantages, self._shares = pack(advantages * tempering), pack(self._step_shares)
        self._played, self._log_ratios = torch.zeros(2, *self._shares.shape)

    def gradients(self, objective: Objective, weights: Floats) -> Floats:
        """Each client's gradient of its mean of `objective`."""
        return self._tiles.gradients(objective, weights, self._shares)

    def first_surrogate(self, weights: Tensor, chunk: slice) -> Tensor:
        """At the weights that played, every ratio is 1 and the gradient is that of A·log π."""
        log_probabilities, bonus = self._judge(weights, chunk)
        self._played[chunk] = log_probabilities.detach()
        return log_probabilities * self._advantages[chunk] + bonus

    def surrogate(self, weights: Tensor, chunk: slice) -> Tensor:
        """PPO's objective, once `first_surrogate` has seen every tile."""
        log_probabilities, bonus = self._judge(weights, chunk)
        log_ratios = log_probabilities - self._played[chunk]
        self._log_ratios[chunk] = log_ratios.detach()
        return clipped_surrogate(log_ratios, self._advantages[chunk], self._ppo.clip_range) + bonus

    def critic_fit(self, weights: Tensor, chunk: slice) -> Tensor:
        """Minus half the squared error against the λ-returns."""
        errors = self._ppo.critic(weights, self._inputs[chunk]) - self._targets[chunk]
        return -0.5 * self._tempering[chunk] * errors**2

    def loss(self, candidates: Floats) -> Floats:
        """One term per block. The networks' inputs and targets stay as the clients saw them."""
        losses = []
        for model in candidates:
            actor, critic, moments = (model[block] for block in self._ppo.layout.blocks.values())
            terms = self._tiles.terms(self.surrogate, actor)
            terms += self._tiles.terms(self.critic_fit, critic)
            misfit = statistics.loss(moments, self._raw) @ self._step_shares
            losses.append(misfit - (terms * self._shares).sum().item())
        return np.array(losses, np.float32)

    def metrics(self) -> dict[str, float]:
        """How far the actor had moved from the one that played, before its last local step."""
        log_ratios, shares = self._log_ratios.numpy().clip(max=10), self._shares.numpy()
        changes, shares = np.expm1(log_ratios), shares / shares.sum()
        return {
            "kl": float(((changes - log_ratios) * shares).sum()),
            "clip_fraction": float(((np.abs(changes) > self._ppo.clip_range) * shares).sum()),
        }

    def _judge(self, weights: Tensor, chunk: slice) -> tuple[Tensor, Tensor | float]:
        bonus = self._ppo.entropy_bonus
        log_probabilities, entropy = self._ppo.policy.judge(
            weights, self._inputs[chunk], self._actions[chunk], with_entropy=bonus > 0
        )
        return log_probabilities, bonus * entropy if bonus else 0.0
