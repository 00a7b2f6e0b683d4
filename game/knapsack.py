"""The 0/1 knapsack behind both players (the paper's Lemma 2 and Algorithm 1).

The exact route is a dynamic program over undominated (cost, value) pairs. It starts from the
greedy packing, works outwards from the first item that did not fit, and drops every pair whose
bound cannot win. So costs are never rounded, and most items are never looked at.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from compiled import kernel, kernel_with
from game.arrays import Floats, Indices, Mask

EXACT_CLIENTS = 20
"""Up to this many clients the exact route never gives up."""
PATIENCE = 8192
"""Above that, it stops after this many pairs with its best set, the greedy one at worst."""

_ROUNDING = 4e-16
"""A bound on the relative error that each term adds to a sum."""


def allowance(budget: float) -> float:
    """The budget with room for rounding, so that 0.1 + 0.2 fits into 0.3."""
    return budget * (1 + 1e-11)


def favor_earlier(values: Floats) -> Floats:
    """Settle ties in a fixed order: raise each value by under 1e-7 of itself, earlier ones most."""
    return values * (1 + 1e-7 / np.sqrt(np.arange(values.shape[-1]) + np.pi))


@dataclass(frozen=True)
class Knapsack:
    """Knapsacks over the same clients and budget, with their offers sorted by density.

    Offer j is client j % K, on sale when that client's signal equals j // K.
    """

    value: Floats
    cost: Floats
    client: Indices
    signal: Mask
    capacity: float

    @classmethod
    def of(cls, values: Floats, cost: Floats, budget: float) -> Self:
        """`values` is (rows, K), or (rows, 2K) when a client's value depends on its signal."""
        size = len(cost)
        costs = cost if values.shape[1] == size else np.concatenate((cost, cost))
        order = (costs / np.maximum(values, 1e-200)).argsort(axis=1)
        # No set holds more clients than the cheapest ones. This makes equal costs easy.
        ascending = np.sort(cost)
        most = ascending.cumsum().searchsorted(allowance(budget), side="right")
        dearest = ascending[size - most :].sum()
        capacity = min(allowance(budget), dearest * (1 + size * _ROUNDING))
        value = values[np.arange(len(values))[:, None], order]
        return cls(value, costs[order], order % size, order >= size, capacity)

    def solve(self, signals: Mask, *, exact: bool = True) -> Mask:
        """The best set for each row of `signals`. Without `exact`, the paper's greedy route."""
        offers = (self.value, self.cost, self.client, self.signal, self.capacity)
        chosen = np.zeros(signals.shape, dtype=bool)
        proved = _solve_rows(*offers, signals, PATIENCE if exact else 0, chosen)
        if exact and not proved and signals.shape[1] <= EXACT_CLIENTS:
            chosen[:] = False
            _solve_rows(*offers, signals, 4 << signals.shape[1], chosen)
        return chosen


def best_sets(values: Floats, cost: Floats, budget: float) -> Mask:
    """The most valuable affordable set for each row of `values`."""
    return Knapsack.of(values, cost, budget).solve(np.zeros(values.shape, dtype=bool))


def pack(priority: Floats, cost: Floats, budget: float) -> Mask:
    """Go down the clients by `priority`, and take each one that still fits."""
    chosen = np.zeros(len(cost), dtype=bool)
    _first_fit((-priority).argsort(kind="stable"), cost, allowance(budget), chosen)
    return chosen


@kernel
def _first_fit(order: Indices, cost: Floats, room: float, chosen: Mask) -> None:
    for client in order:
        if cost[client] <= room:
            room -= cost[client]
            chosen[client] = True


@kernel
def _solve_rows(
    values: Floats,
    costs: Floats,
    clients: Indices,
    on_signal: Mask,
    capacity: float,
    signals: Mask,
    patience: int,
    chosen: Mask,
) -> bool:
    """Fill `chosen`, and tell whether every row was proved optimal."""
    size = signals.shape[1]
    items = np.empty((2, size + 1))
    owner = np.empty(size + 1, np.intp)
    taken = np.empty(size + 1, np.bool_)
    pairs = np.empty((2, 2 * patience + 2, 3))
    trail = np.empty((2 * patience + 2, 2), np.intp)
    proved = True
    for row in range(len(signals)):
        menu = row if len(values) > 1 else 0
        count = 0
        for offer in range(values.shape[1]):
            cost, value, client = costs[menu, offer], values[menu, offer], clients[menu, offer]
            items[0, count], items[1, count], owner[count] = cost, value, client
            on_sale = signals[row, client] == on_signal[menu, offer]
            count += on_sale & (value > 0) & (cost <= capacity)
        best = _greedy_route(items, count, capacity, taken)
        proved &= _exact_route(items, count, capacity, best, patience, pairs, trail, taken)
        for item in range(count):
            chosen[row, owner[item]] = taken[item]
    return proved


@kernel_with(inline="always")
def _greedy_route(items: Floats, count: int, capacity: float, taken: Mask) -> float:
    """The better of packing by density and the best single item. Returns its value."""
    room, total, single = capacity, 0.0, 0
    for item in range(count):
        fits = items[0, item] <= room
        taken[item] = fits
        room -= items[0, item] * fits
        total += items[1, item] * fits
        if items[1, item] > items[1, single]:
            single = item
    if count and items[1, single] > total:
        total = items[1, single]
        for item in range(count):
            taken[item] = item == single
    return total


@kernel_with(inline="always")
def _exact_route(
    items: Floats,
    count: int,
    capacity: float,
    best: float,
    patience: int,
    pairs: Floats,
    trail: Indices,
    taken: Mask,
) -> bool:
    """Improve on `taken`, which is worth `best`. Returns whether the result is proved optimal.

    A pair is (room left, value, its last step in `trail`); a step is (item flipped, step before).
    """
    split, room, worth = 0, capacity, 0.0
    while split < count and items[0, split] <= room:
        room -= items[0, split]
        worth += items[1, split]
        split += 1
    if split == count:
        return True
    price = items[1, split] / items[0, split]
    ceiling = worth + room * price
    rounding = len(taken) * _ROUNDING
    margin = 2 * rounding * ceiling
    pairs[0, 0, 0], pairs[0, 0, 1], pairs[0, 0, 2] = room, worth, -1
    side, alive, steps, work, winner = 0, 1, 0, 0, -1
    inner, outer = split - 1, split
    while alive and (inner >= 0 or outer < count) and work + alive <= patience:
        if outer < count and (inner < 0 or outer - split < split - inner):
            item, sign = outer, 1.0
            outer += 1
        else:
            item, sign = inner, -1.0
            inner -= 1
        if ceiling - abs(items[1, item] - price * items[0, item]) <= best + margin:
            continue
        work += alive
        # Spare room earns at most the next density, and an overdraft costs at least the last.
        earns = items[1, outer] / items[0, outer] if outer < count else 0.0
        loses = items[1, inner] / items[0, inner] if inner >= 0 else np.inf
        extra_cost, extra_value = sign * items[0, item], sign * items[1, item]
        old, new, kept, record = 0, 0, 0, -np.inf
        while old < alive or new < alive:
            flips = old == alive or (
                new < alive and pairs[side, new, 0] - extra_cost > pairs[side, old, 0]
            )
            source = new if flips else old
            room = pairs[side, source, 0] - extra_cost * flips
            worth = pairs[side, source, 1] + extra_value * flips
            new += flips
            old += not flips
            if worth <= record:
                continue
            record = worth
            if worth + room * (earns if room >= 0 else loses) <= best + margin:
                continue
            step = int(pairs[side, source, 2])
            if flips:
                trail[steps, 0], trail[steps, 1] = item, step
                step = steps
                steps += 1
            if room >= 0 and worth > best + margin:
                best, winner = worth, step
            if kept and pairs[1 - side, kept - 1, 0] - room <= capacity * rounding / 8:
                kept -= 1
            pairs[1 - side, kept, 0], pairs[1 - side, kept, 1] = room, worth
            pairs[1 - side, kept, 2] = step
            kept += 1
        side, alive = 1 - side, kept
    if winner >= 0:
        for item in range(count):
            taken[item] = item < split
        while winner >= 0:
            taken[trail[winner, 0]] = not taken[trail[winner, 0]]
            winner = trail[winner, 1]
    return work + alive <= patience
