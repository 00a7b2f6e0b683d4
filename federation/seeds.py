"""Addressed randomness: every generator is a function of (root, purpose, indices).

Nothing is drawn from a shared stream, so results do not depend on who computes what, or when.
The root is the public seed for clients and the run's secret for the server.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import DTypeLike, NDArray

Root = int | bytes


def digest(root: Root, purpose: str, *indices: int) -> bytes:
    """32 bytes that reveal nothing about `root` or about any other address."""
    return blake2b(f"{root!r}/{purpose}/{[*map(int, indices)]}".encode(), digest_size=32).digest()


@dataclass
class _Mixed(ISeedSequence):
    """A digest needs no more mixing, which would take most of a generator's time."""

    state: bytes

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> np.ndarray:
        return np.frombuffer(self.state, dtype, n_words)


def generator(root: Root, purpose: str, *indices: int) -> np.random.Generator:
    """The generator at this address."""
    seed: Any = _Mixed(digest(root, purpose, *indices))
    return np.random.Generator(np.random.PCG64(seed))


def keys(root: Root, purpose: str, clients: Iterable[int], round_: int) -> NDArray[np.uint64]:
    """One 64-bit key per client: far cheaper than a generator each, and usable in a kernel."""
    key = digest(root, purpose, round_)
    digests = b"".join([blake2b(b"%b%d" % (key, c), digest_size=8).digest() for c in clients])
    return np.frombuffer(bytearray(digests), dtype="<u8")
