"""The decorator of every numba kernel in fedward."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_LOCATORS = "compiled.cache.SourceLocator, InTreeCacheLocator, UserWideCacheLocator"


def kernel(function: F, **options: Any) -> F:
    """Compile on first use, and cache. There is no fast-math unless `options` ask for it."""
    config: Any = numba.config
    others, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, _LOCATORS
    try:
        return cast(F, numba.njit(function, cache=True, error_model="numpy", **options))
    finally:
        config.CACHE_LOCATOR_CLASSES = others


def kernel_with(**options: Any) -> Callable[[F], F]:
    """`kernel` with more of numba's options."""
    return lambda function: kernel(function, **options)


def start_numba() -> None:
    """Pay now for the half second that a process's first kernel takes."""
    _nothing()


@kernel
def _nothing() -> None:
    pass
