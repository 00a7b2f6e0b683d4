"""The arithmetic that the rollouts' kernels are built from.

There is no fast-math, so a lane's result is the same in every position of a vector register.
A random number is a function of (key, counter), so no kernel has a generator to share.
"""

import math
from typing import Any

import numpy as np

from compiled import kernel


@kernel
def polynomial(coefficients: tuple[Any, ...], x: Any) -> Any:
    """Horner's rule, from the highest power down. Unlike a call to libm, it vectorizes."""
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


@kernel
def derive(key: np.uint64, counter: int) -> np.uint64:
    """Output number `counter` of the SplitMix64 generator that starts at `key`."""
    z = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def uniform(key: np.uint64, counter: int) -> float:
    """A draw from [0, 1)."""
    return np.int64(derive(key, counter) >> np.uint64(11)) * 2.0**-53


@kernel
def normal(key: np.uint64, counter: int) -> float:
    """A standard normal draw, by Box and Muller's method."""
    radius = math.sqrt(-2 * math.log(1 - uniform(key, 2 * counter)))
    return radius * math.cos(2 * math.pi * uniform(key, 2 * counter + 1))
