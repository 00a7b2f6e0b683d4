"""Addressed randomness: every generator is a function of (root, purpose, indices).

Nothing is drawn from a shared stream, so results do not depend on who computes what, or when.
The root is the public seed for clients and the run's secret for the server.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

Root = int | bytes


def digest(root: Root, purpose: str, *indices: int, size: int = 32) -> bytes:
    """`size` bytes that reveal nothing about `root` or about any other address."""
    return blake2b(f"{root!r}/{purpose}/{[*map(int, indices)]}".encode(), digest_size=size).digest()


def generator(root: Root, purpose: str, *indices: int) -> np.random.Generator:
    """The generator at this address."""
    return np.random.default_rng(int.from_bytes(digest(root, purpose, *indices, size=16)))


def keys(root: Root, purpose: str, clients: Iterable[int], round_: int) -> NDArray[np.uint64]:
    """One 64-bit key per client: far cheaper than a generator each, and usable in a kernel."""
    digests = b"".join(digest(root, purpose, client, round_, size=8) for client in clients)
    return np.frombuffer(bytearray(digests), dtype="<u8")
