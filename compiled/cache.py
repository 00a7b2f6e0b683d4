"""Where compiled kernels are kept: under a digest of their source, wherever that source lies.

Left to itself, numba keeps them beside the file. Flower unpacks the app to a new folder after
every edit of `pyproject.toml`, so each such run would compile again. Numba would also miss a
change to a kernel that is called from another file.
"""

import os
import re
import sys
from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import InTreeCacheLocator

_ROOT = Path(__file__).parents[1]


class SourceLocator(InTreeCacheLocator):
    """In `NUMBA_CACHE_DIR`, or else in Python's environment, or else in the user's home."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)
        config: Any = numba.config
        owner = sys.prefix if os.access(sys.prefix, os.W_OK) else Path.home()
        base = config.CACHE_DIR or Path(owner, ".cache")
        self._folder = Path(base, "fedward", _digest(Path(file)))

    def get_cache_path(self) -> str:
        return str(self._folder)


@cache
def _digest(file: Path) -> str:
    """Of the file, and of fedward's modules that it imports from, directly or not."""
    sources, waiting = {}, [file]
    while waiting:
        if (path := waiting.pop()) not in sources and path.is_file():
            sources[path] = path.read_bytes()
            for name in re.findall(rb"^from ([\w.]+) import", sources[path], re.MULTILINE):
                module = _ROOT.joinpath(*name.decode().split("."))
                waiting += [module.with_suffix(".py"), module / "__init__.py"]
    return blake2b(b"\0".join(sources.values()), digest_size=12).hexdigest()
