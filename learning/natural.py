"""A natural gradient that the server estimates from the aggregates alone.

A round buys one step, however much experience went into it, so that step should go far. The
noise of a policy gradient has about the shape of the Fisher matrix. The server tracks it in the
Kronecker eigenbasis of each layer, as EKFAC does (George et al., arXiv 1806.03884), and divides
by it. Clients send nothing more for this, so there is nothing more to poison.
"""

import numpy as np

from learning.contract import Floats, Integers, Layout, State

MOMENTUM, MEMORY = 0.9, 0.99
DAMPING = 0.05
"""Added to every variance, as a share of the block's mean variance."""
REFRESH_EVERY = 20
WIDEST = 512
"""A matrix with a longer side is not turned: the cost grows with the cube."""


class NaturalGradient:
    """d ∝ V⁻¹m for the updates' running mean m and second moment V.

    Each block is scaled so that dᵀVd is what Adam's step would give on pure, even noise. The
    learning rate therefore means about the same as Adam's, whatever the scale of the updates.
    """

    def __init__(self, layout: Layout) -> None:
        self._blocks, self._layers = list(layout.blocks.values()), _layers(layout)

    def __call__(self, updates: Floats, state: State, step: int) -> tuple[Floats, State]:
        """The direction for (..., size) updates, and after a single update the next memory."""
        state = dict(state) or self._first_state(updates.shape[-1])
        bases = [(state[f"basis.{i}.0"], state[f"basis.{i}.1"]) for i in range(len(self._layers))]
        turned = self._turn(updates, bases)
        mean: np.ndarray = MOMENTUM * state["mean"] + (1 - MOMENTUM) * turned
        square: np.ndarray = MEMORY * state["square"] + (1 - MEMORY) * turned * turned
        scaled = np.zeros_like(mean)
        for block in self._blocks:
            scaled[..., block] = _precondition(mean[..., block], square[..., block])
        direction = self._turn(scaled, [(left.T, right.T) for left, right in bases])
        if updates.ndim > 1:
            return direction, {}

        for i, layer in enumerate(self._layers):
            matrix = updates[layer]
            for side, factor in enumerate((matrix, matrix.T)):
                key = f"gram.{i}.{side}"
                state[key] = MEMORY * state[key] + (1 - MEMORY) * (factor @ factor.T)
        if step % REFRESH_EVERY == 0:
            turns = [[_refresh(state, f"{i}.{side}") for side in (0, 1)] for i in range(len(bases))]
            mean = self._turn(mean, [(left, right) for left, right in turns])
            square = self._turn(square, [(left**2, right**2) for left, right in turns])
        return direction, state | {"mean": mean, "square": square}

    def _first_state(self, size: int) -> State:
        state: State = {"mean": np.zeros(size, np.float32), "square": np.zeros(size, np.float32)}
        for i, layer in enumerate(self._layers):
            for side, length in enumerate(layer.shape):
                state[f"basis.{i}.{side}"] = np.eye(length, dtype=np.float32)
                state[f"gram.{i}.{side}"] = np.zeros((length, length), np.float32)
        return state

    def _turn(self, vectors: Floats, factors: list[tuple[Floats, Floats]]) -> Floats:
        """LᵀMR for each layer's matrix M. Other entries stay as they are."""
        turned = vectors.copy()
        for layer, (left, right) in zip(self._layers, factors, strict=True):
            turned[..., layer] = left.T @ vectors.take(layer, axis=-1) @ right
        return turned


def _layers(layout: Layout) -> list[Integers]:
    """Each weight matrix as indices into the vector, with its bias as one more column."""
    layers, indices = [], np.arange(layout.size)
    for name, shape in layout.shapes.items():
        if len(shape) == 2 and max(shape) <= WIDEST:
            columns = [indices[layout.tensors[name]].reshape(shape)]
            bias = name.removesuffix("weight") + "bias"
            if layout.shapes.get(bias) == shape[:1]:
                columns.append(indices[layout.tensors[bias]])
            layers.append(np.column_stack(columns))
    return layers


def _precondition(mean: Floats, square: Floats) -> np.ndarray:
    level = square.mean(axis=-1, keepdims=True, dtype=np.float64) + 1e-30
    variance = square / level + DAMPING
    direction = mean / variance
    energy = (direction * direction * variance).mean(axis=-1, keepdims=True) + 1e-60
    return direction * np.sqrt((1 - MOMENTUM) / (1 + MOMENTUM) / energy)


def _refresh(state: State, key: str) -> Floats:
    """Take the eigenvectors of a Gram matrix as the basis. Returns them in the old basis."""
    vectors = np.linalg.eigh(state[f"gram.{key}"].astype(np.float64)).eigenvectors
    old, state[f"basis.{key}"] = state[f"basis.{key}"], np.ascontiguousarray(vectors, np.float32)
    return old.T @ state[f"basis.{key}"]
