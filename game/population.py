"""Generated clients, for runs that have no client table."""

import numpy as np

from game.arrays import Floats

MAX_CLIENTS = 10_000
"""In a run or a table, generated or not."""

_TIERS = np.array([[10.0, 5.0, 3.0], [4.0, 2.0, 2.0], [1.0, 1.0, 1.0]])


def generate(num_clients: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Damage, defense cost and attack cost: three tiers of 20, 30 and 50%, each value ±20%."""
    rank = (rng.permutation(num_clients) + 0.5) / num_clients
    tiers = _TIERS[np.searchsorted([0.2, 0.5], rank)]
    damage, defense_cost, attack_cost = tiers.T * rng.uniform(0.8, 1.2, (3, num_clients))
    return damage, defense_cost, attack_cost


def generate_workers(
    num_clients: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats, Floats]:
    """Weight, cost rate, least and most effort: equal weights, α ~ U(1, 2), 1 to 6, 7 or 8 units.

    The authors' clients go up to 20 or 30 units. These have the same jump at a quarter of the work.
    """
    cost_rate = rng.uniform(1, 2, num_clients)
    max_effort = rng.integers(6, 9, num_clients).astype(np.float64)
    return np.full(num_clients, 1 / num_clients), cost_rate, np.ones(num_clients), max_effort
