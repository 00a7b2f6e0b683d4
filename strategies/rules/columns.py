"""Order statistics of every column at once.

A sorting network makes the same comparisons whatever the data, so one pass of it sorts a whole
tile of columns with vector instructions, inside the cache.
"""

from functools import lru_cache

import numpy as np

from compiled import kernel
from strategies.contract import Floats, Integers

_TILE = 128


def column_trimmed_mean(rows: Floats, cut: int) -> Floats:
    """Each column's mean without its `cut` lowest and `cut` highest values."""
    return _trimmed_mean(rows, _network(len(rows)), cut)


def column_median(rows: Floats) -> Floats:
    """Each column's median."""
    return column_trimmed_mean(rows, (len(rows) - 1) // 2)


def column_mean_around_median(rows: Floats, chosen: Integers, keep: int) -> Floats:
    """Among the `chosen` rows, the mean of each column's `keep` values nearest its median."""
    return _mean_around_median(rows, chosen, _network(len(chosen)), keep)


@lru_cache(maxsize=32)
def _network(size: int) -> np.ndarray:
    """(comparisons, 2): Batcher's merge exchange, which sorts any number of values."""
    index = np.arange(size)
    pairs = [np.empty((0, 2), np.int64)]
    top = stride = (1 << (size - 1).bit_length()) // 2
    while stride:
        gap, phase, span = stride, 0, top
        while span >= stride:
            first = index[(index + gap < size) & (index & stride == phase)]
            pairs.append(np.column_stack([first, first + gap]))
            gap, phase, span = span - stride, stride, span // 2
        stride //= 2
    return np.concatenate(pairs).astype(np.uint32)


@kernel
def _sort_tile(
    rows: Floats, chosen: Integers, start: int, network: np.ndarray, tile: Floats
) -> None:
    bits, keys = rows.view(np.int32), tile.view(np.int32)
    for i in range(len(chosen)):
        source = bits[chosen[i], start : start + _TILE]
        for j in range(len(source)):
            keys[i, j] = _ordered(source[j])
    for k in range(len(network)):
        low, high = network[k, 0], network[k, 1]
        for j in range(_TILE):
            a, b = keys[low, j], keys[high, j]
            keys[low, j], keys[high, j] = min(a, b), max(a, b)
    for i in range(len(chosen)):
        for j in range(_TILE):
            keys[i, j] = _ordered(keys[i, j])


@kernel
def _ordered(bits: np.int32) -> np.int32:
    """Turn a float's bits into an integer that sorts as the float does, or back again.

    The compiler makes one instruction of an integer minimum, but a slow masked store of a float's.
    """
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def _trimmed_mean(rows: Floats, network: np.ndarray, cut: int) -> Floats:
    count, width = rows.shape
    everyone, tile = np.arange(count), np.zeros((count, _TILE), np.float32)
    result, total = np.empty(width, np.float32), np.empty(_TILE)
    for start in range(0, width, _TILE):
        _sort_tile(rows, everyone, start, network, tile)
        total[:] = 0
        for i in range(cut, count - cut):
            for j in range(_TILE):
                total[j] += tile[i, j]
        for j in range(min(_TILE, width - start)):
            result[start + j] = total[j] / (count - 2 * cut)
    return result


@kernel
def _mean_around_median(rows: Floats, chosen: Integers, network: np.ndarray, keep: int) -> Floats:
    count, width = len(chosen), rows.shape[1]
    tile, result = np.zeros((count, _TILE), np.float32), np.empty(width, np.float32)
    total, center = np.empty(_TILE), np.empty(_TILE)
    for start in range(0, width, _TILE):
        _sort_tile(rows, chosen, start, network, tile)
        for j in range(_TILE):
            center[j] = (np.float64(tile[(count - 1) // 2, j]) + tile[count // 2, j]) / 2
        # The nearest values are `keep` neighbors in sorted order, so one from each residue class.
        for i in range(keep, count):
            slot = i % keep
            for j in range(tile.shape[1]):
                held, other = tile[slot, j], tile[i, j]
                tile[slot, j] = other if other - center[j] < center[j] - held else held
        total[:] = 0
        for i in range(keep):
            for j in range(_TILE):
                total[j] += tile[i, j]
        for j in range(min(_TILE, width - start)):
            result[start + j] = total[j] / keep
    return result
