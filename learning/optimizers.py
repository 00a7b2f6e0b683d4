"""The server's step. A direction rule turns the aggregate into a move, and bounds keep it safe."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from learning.contract import Floats, Layout, State
from learning.natural import NaturalGradient

Move = Callable[[Floats, Floats, State, int], tuple[Floats, State]]
"""(parameters, (..., size) updates, memory, step number) to the next parameters and memory."""

LARGEST_WEIGHT = 1e4
CRITIC_PACE = 3.0


def sgd(updates: Floats, state: State, step: int) -> tuple[Floats, State]:
    """The update itself."""
    return updates, {}


def adam(updates: Floats, state: State, step: int) -> tuple[Floats, State]:
    """Kingma and Ba, arXiv 1412.6980, with their constants."""
    mean = 0.9 * state.get("mean", 0) + 0.1 * updates
    square = 0.999 * state.get("square", 0) + 0.001 * updates * updates
    direction: np.ndarray = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return direction, {"mean": mean, "square": square}


@dataclass(frozen=True)
class Ascent:
    """Steps along a named direction, of size rate / (1 + steps so far / halving)."""

    name: str
    rate: float
    halving: int = 0

    def over(self, layout: Layout) -> Move:
        """The move for a model with this layout. A critic learns faster than its actor."""
        rule = {"adam": adam, "sgd": sgd}.get(self.name) or NaturalGradient(layout)
        rates = np.full(layout.size, self.rate, np.float32)
        rates[layout.blocks.get("critic", slice(0))] *= CRITIC_PACE

        def move(model: Floats, updates: Floats, state: State, step: int) -> tuple[Floats, State]:
            direction, state = rule(updates, state, step)
            size = rates / (1 + (step - 1) / self.halving) if self.halving else rates
            return (model + size * direction).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT), state

        return move


class ServerOptimizer:
    """Applies a `Move`, and keeps its memory."""

    def __init__(self, move: Move) -> None:
        self._move = move
        self.state: State = {}

    def preview(self, parameters: Floats, updates: Floats) -> Floats:
        """The models that each of (m, parameters) updates would lead to. Changes nothing."""
        return self._next(parameters, updates)[0]

    def step(self, parameters: Floats, update: Floats) -> Floats:
        """The next model."""
        parameters, self.state = self._next(parameters, update)
        return parameters

    def _next(self, parameters: Floats, updates: Floats) -> tuple[Floats, State]:
        step = self.state["steps"].item() + 1 if "steps" in self.state else 1
        moved, state = self._move(parameters, np.asarray(updates, np.float32), self.state, step)
        return moved, {**state, "steps": np.array([step])}
