"""Networks as functions of a flat weight vector: the built-in perceptron, or a user's module."""

import copy
import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from learning.backward import FusedPerceptron
from learning.contract import Floats, Integers
from learning.inference import predict

ModuleFactory = Callable[[int, int], nn.Module]
"""(observation size, outputs) to a module that maps (batch, size) to (batch, outputs)."""


class Network(Protocol):
    """One function in three forms: for gradients, for rollouts and for export."""

    shapes: dict[str, tuple[int, ...]]

    def initial(self, rng: np.random.Generator) -> Floats:
        """Untrained weights."""

    def __call__(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """(tiles, outputs, time) from (tiles, features, time), with a row of weights per tile."""

    def predictor(self, weights: Floats, lanes: Integers) -> Callable[[Floats], Floats]:
        """A function from (n, features) to (outputs, n), for rows that have these n ids."""

    def module(self, weights: Floats) -> nn.Module:
        """An ordinary torch module with these weights."""


class Perceptron:
    """Linear layers with ReLU or tanh between them."""

    def __init__(self, sizes: tuple[int, ...], *, tanh: bool) -> None:
        self.sizes, self.tanh = np.array(sizes), tanh
        self._layers = [(outputs, inputs) for inputs, outputs in pairwise(sizes)]
        self.shapes: dict[str, tuple[int, ...]] = {}
        for index, layer in enumerate(self._layers):
            self.shapes |= {f"{index}.weight": layer, f"{index}.bias": layer[:1]}
        self._counts = [math.prod(shape) for shape in self.shapes.values()]

    def initial(self, rng: np.random.Generator) -> Floats:
        """Normal weights of variance gain² / inputs, and zero biases. Outputs start near 0."""
        gains = [1.0] * (len(self._layers) - 1) + [0.01]
        parts = []
        for (outputs, inputs), gain in zip(self._layers, gains, strict=True):
            parts += [rng.normal(0, gain / inputs**0.5, outputs * inputs), np.zeros(outputs)]
        return np.concatenate(parts, dtype=np.float32)

    def layers(self, weights: Floats) -> list[tuple[Floats, Floats]]:
        """Each layer's matrix and bias, as views of `weights`."""
        parts = [weights[a:b] for a, b in pairwise(accumulate(self._counts, initial=0))]
        return [
            (parts[2 * i].reshape(layer), parts[2 * i + 1]) for i, layer in enumerate(self._layers)
        ]

    def __call__(self, weights: Tensor, inputs: Tensor) -> Tensor:
        outputs: Tensor = FusedPerceptron.apply(weights, inputs, self.sizes, self.tanh)
        return outputs

    def predictor(self, weights: Floats, lanes: Integers) -> Callable[[Floats], Floats]:
        return partial(predict, weights, self.sizes, self.tanh)

    def module(self, weights: Floats) -> nn.Module:
        layers: list[nn.Module] = []
        for outputs, inputs in self._layers:
            layers += [nn.Linear(inputs, outputs), nn.Tanh() if self.tanh else nn.ReLU()]
        return _loaded(nn.Sequential(*layers[:-1]), weights)


class UserNetwork:
    """A user's module, always in evaluation mode. Only its trainable parameters are learned."""

    _SEATS = 32

    def __init__(self, factory: ModuleFactory, inputs: int, outputs: int) -> None:
        self._make, self._inputs, self._outputs = partial(factory, inputs, outputs), inputs, outputs
        try:
            # A fixed seed gives every node the same buffers and frozen parameters.
            self._module = self._seeded(0)
            shape = tuple(self._module(torch.zeros(self._SEATS, inputs)).shape)
        except Exception as error:  # The user's code may raise anything.
            raise ValueError(
                f"The policy failed with {type(error).__name__}: {error}. Called with "
                f"({inputs}, {outputs}), it must return a torch module that maps float32 "
                f"(batch, {inputs}) to (batch, {outputs})."
            ) from error
        if shape != (self._SEATS, outputs):
            raise ValueError(
                f"The policy maps ({self._SEATS}, {inputs}) to {shape}. "
                f"It must give ({self._SEATS}, {outputs}): logits, or the means of the actions."
            )
        self.shapes = {name: tuple(p.shape) for name, p in _trainable(self._module).items()}
        if not self.shapes:
            raise ValueError("The policy has no trainable parameter. Give it at least one.")

    def _seeded(self, seed: int) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return self._make().eval()

    def initial(self, rng: np.random.Generator) -> Floats:
        tensors = _trainable(self._seeded(int(rng.integers(2**63)))).values()
        return nn.utils.parameters_to_vector(tensors).detach().numpy()

    def __call__(self, weights: Tensor, inputs: Tensor) -> Tensor:
        counts = [math.prod(shape) for shape in self.shapes.values()]
        outputs = []
        for row, tile in zip(weights, inputs, strict=True):
            parts = zip(self.shapes.items(), row.split_with_sizes(counts), strict=True)
            tensors = {name: part.view(shape) for (name, shape), part in parts}
            outputs.append(torch.func.functional_call(self._module, tensors, tile.T.contiguous()).T)
        return torch.stack(outputs)

    def predictor(self, weights: Floats, lanes: Integers) -> Callable[[Floats], Floats]:
        # A row's last bits can depend on the batch's size and on its place there. So batches
        # have one size and each id has its seat. Ids that share a seat take turns.
        module, seats = _loaded(self._module, weights), lanes % self._SEATS
        turns = np.array([np.count_nonzero(seats[:i] == seat) for i, seat in enumerate(seats)])
        batches = np.zeros((turns.max() + 1, self._SEATS, self._inputs), np.float32)

        @torch.inference_mode()
        def run(inputs: Floats) -> Floats:
            batches[turns, seats] = inputs
            outputs = np.array([module(torch.tensor(batch)).numpy() for batch in batches])
            return np.ascontiguousarray(outputs[turns, seats].T, np.float32)

        return run

    def module(self, weights: Floats) -> nn.Module:
        return _loaded(copy.deepcopy(self._module), weights)


def _trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}


def _loaded(module: nn.Module, weights: Floats) -> nn.Module:
    nn.utils.vector_to_parameters(torch.tensor(weights), _trainable(module).values())
    return module.eval()
