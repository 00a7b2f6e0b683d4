"""Reading and writing MuJoCo's arrays from a kernel, by address."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from learning.contract import Integers

_intrinsic: Any = intrinsic  # Its annotations count the typing context, which callers do not pass.


def addresses(array: np.ndarray) -> Integers:
    """Where each float64 of a contiguous array lives, in the array's shape."""
    if array.dtype != np.float64 or not array.flags.c_contiguous:
        raise TypeError("Only contiguous float64 arrays can be addressed.")
    return array.ctypes.data + array.itemsize * np.arange(array.size).reshape(array.shape)


@_intrinsic
def load(typing: Any, address: Any) -> Any:
    """The float64 at an address."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(types.CPointer(types.float64))
        return builder.load(builder.inttoptr(arguments[0], pointer))

    return types.float64(types.int64), build


@_intrinsic
def store(typing: Any, address: Any, value: Any) -> Any:
    """Write a float64 to an address."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(types.CPointer(types.float64))
        builder.store(arguments[1], builder.inttoptr(arguments[0], pointer))
        return context.get_dummy_value()

    return types.void(types.int64, types.float64), build
