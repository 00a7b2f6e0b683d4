"""The server's step. A direction rule turns the aggregate into a move, and bounds keep it safe."""

from collections.abc import Callable

import numpy as np

from learning.contract import Floats

State = dict[str, np.ndarray]
Move = Callable[[Floats, Floats, State, int], tuple[Floats, State]]
"""(parameters, (..., size) updates, memory, step number) to the next parameters and memory."""

LARGEST_WEIGHT = 1e4


def sgd(updates: Floats, state: State, step: int) -> tuple[Floats, State]:
    """The update itself."""
    return updates, {}


def adam(updates: Floats, state: State, step: int) -> tuple[Floats, State]:
    """Kingma and Ba, arXiv 1412.6980, with their constants."""
    mean = 0.9 * state.get("mean", 0) + 0.1 * updates
    square = 0.999 * state.get("square", 0) + 0.001 * updates * updates
    direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return direction, {"mean": mean, "square": square}


DIRECTIONS = {"adam": adam, "sgd": sgd}


def ascent(name: str, rate: float, halving: int) -> Move:
    """Steps along a named direction, of size rate / (1 + steps so far / halving)."""

    def move(parameters: Floats, updates: Floats, state: State, step: int) -> tuple[Floats, State]:
        direction, state = DIRECTIONS[name](updates, state, step)
        size = rate / (1 + (step - 1) / halving) if halving else rate
        return (parameters + size * direction).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT), state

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
