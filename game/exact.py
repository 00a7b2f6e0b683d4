"""Small games without sampling. A set or a signal is an integer whose bit i is client i.

The attacker's reply depends on the signal alone. So all 2^K replies are found once, and passing
them backwards through the channel, one client at a time, gives H(x) for every x.
"""

from functools import lru_cache

import numpy as np

from compiled import kernel
from game.arrays import Floats, Indices, Mask
from game.knapsack import allowance
from game.protection import Game


def to_masks(codes: Indices, size: int) -> Mask:
    """One row of K flags for each integer."""
    octets = codes.astype("<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(octets, axis=1, count=size, bitorder="little").view(bool)


def subset_sums(values: Floats) -> Floats:
    """The sum of every subset of the last axis, indexed by its bits."""
    sums = np.zeros((*values.shape[:-1], 1))
    for client in range(values.shape[-1]):
        sums = np.concatenate((sums, sums + values[..., client, None]), axis=-1)
    return sums


def affordable_sets(game: Game) -> Mask:
    """Which of the 2^K sets the defender can pay for."""
    return subset_sums(game.defense_cost) <= allowance(game.defense_budget)


@lru_cache(maxsize=1)
def every_reply(game: Game) -> Indices:
    """The forgetful attacker's targets for each of the 2^K signals.

    The clients are split in two halves. A half's undominated sets depend on its own signals only,
    so each whole signal costs one merge of two short lists.
    """
    half = game.size // 2
    values, capacity = game.values(game.prior), allowance(game.attack_budget)
    low = _frontiers(values[:, :half], game.attack_cost[:half], capacity)
    high = _frontiers(values[:, half:], game.attack_cost[half:], capacity)
    replies = np.empty((len(high[0]) - 1, len(low[0]) - 1), dtype=np.intp)
    _join(*low, *high, capacity, half, replies)
    return replies.ravel()


def every_damage(game: Game) -> Floats:
    """H(x) of equation 5 for each of the 2^K sets, affordable or not."""
    replies, accuracy = every_reply(game), float(game.accuracy)

    def damage_to(start: int, stop: int) -> Floats:
        """The damage to these clients, as a function of their x and of the others' signals."""
        if stop - start == 1:
            table = (replies & (1 << start) != 0) * game.damage[start]
            _blur(table, start, stop, accuracy)
            table.reshape(-1, 2, 1 << start)[:, 1] *= 1 - game.strength
            return table
        middle = (start + stop) // 2
        first, second = damage_to(start, middle), damage_to(middle, stop)
        _blur(first, middle, stop, accuracy)
        _blur(second, start, middle, accuracy)
        first += second
        return first

    return damage_to(0, game.size)


def exact_search(game: Game) -> Mask:
    """The affordable set with the least expected damage; among equals, the cheapest."""
    damage = np.where(affordable_sets(game), every_damage(game), np.inf)
    best = np.flatnonzero(damage <= damage.min() + 1e-13 * game.damage.sum())
    return to_masks(best[[subset_sums(game.defense_cost)[best].argmin()]], game.size)[0]


def attack_chances(game: Game, protected: Mask) -> Floats:
    """Each client's exact chance of being attacked by the forgetful attacker."""
    likelihood = np.ones(1)
    for positive in np.where(protected, game.accuracy, 1 - game.accuracy):
        likelihood = np.concatenate((likelihood * (1 - positive), likelihood * positive))
    by_reply = np.bincount(every_reply(game), likelihood, minlength=len(likelihood))
    return np.array([by_reply.reshape(-1, 2, 1 << i)[:, 1].sum() for i in range(game.size)])


def _frontiers(
    values: Floats, cost: Floats, capacity: float
) -> tuple[Indices, Indices, Floats, Floats]:
    """For each signal, the sets that no cheaper one beats: (starts, sets, costs, values)."""
    costs = subset_sums(cost)
    order = costs.argsort(kind="stable")
    order = order[costs[order] <= capacity]
    signals = to_masks(np.arange(len(costs)), len(cost))
    worth = subset_sums(np.where(signals, values[1], values[0]))[:, order]
    undominated = np.diff(np.maximum.accumulate(worth, axis=1), prepend=-1) > 0
    sets = order[undominated.nonzero()[1]]
    starts = np.concatenate(([0], undominated.sum(axis=1).cumsum()))
    return starts, sets, costs[sets], worth[undominated]


@kernel
def _join(
    low_starts: Indices,
    low_sets: Indices,
    low_costs: Floats,
    low_values: Floats,
    high_starts: Indices,
    high_sets: Indices,
    high_costs: Floats,
    high_values: Floats,
    capacity: float,
    half: int,
    replies: Indices,
) -> None:
    partner = np.empty(len(low_sets), np.intp)
    for high in range(replies.shape[0]):
        for low in range(replies.shape[1]):
            best, reply = -1.0, 0
            mine, other = low_starts[low], high_starts[high + 1] - 1
            while mine < low_starts[low + 1]:
                fits = low_costs[mine] + high_costs[other] <= capacity
                partner[mine] = other
                mine += fits
                other -= not fits
            for mine in range(low_starts[low], low_starts[low + 1]):
                worth = low_values[mine] + high_values[partner[mine]]
                if worth > best:
                    best, reply = worth, mine
            replies[high, low] = low_sets[reply] | high_sets[partner[reply]] << half


@kernel
def _blur(table: Floats, start: int, stop: int, accuracy: float) -> None:
    """Turn a function of the signal into its expectation given x, for clients `start` to `stop`."""
    for client in range(start, stop):
        stride = 1 << client
        for block in range(0, len(table), 2 * stride):
            for index in range(block, block + stride):
                looks_open, looks_protected = np.uintp(index), np.uintp(index + stride)
                shift = (1 - accuracy) * (table[looks_protected] - table[looks_open])
                table[looks_open] += shift
                table[looks_protected] -= shift
