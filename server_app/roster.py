"""Who the clients are: their names, weights, efforts and stakes. None of it goes to a node."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federation.errors import UserError
from federation.seeds import Root, generator
from federation.settings import Settings
from game import population
from game.protection import Game
from server_app.table import INCENTIVE_COLUMNS, PLAN_COLUMNS, Table, read_table
from strategies.contract import Floats, Integers

MAX_EFFORT = 10_000


def table_of(settings: Settings) -> Table | None:
    """The client table, with the columns that these settings need."""
    if settings.clients == "generated":
        return None
    path = Path(settings.clients)
    needed = list(INCENTIVE_COLUMNS if settings.incentive != "none" else ())
    optional = [column for column in (*PLAN_COLUMNS, "weight") if column not in needed]
    table = read_table(path, needed, optional=optional)
    stakes = [column in table.columns for column in PLAN_COLUMNS]
    if not all(stakes) and (any(stakes) or settings.attack != "none"):
        read_table(path, PLAN_COLUMNS)  # Names the column that is missing.
    return table


def table_digest(table: Table) -> str:
    """Equal for tables that say the same, however they were saved."""
    columns = {name: values.tolist() for name, values in sorted(table.columns.items())}
    return hashlib.sha256(json.dumps([table.names, columns]).encode()).hexdigest()


@dataclass(frozen=True)
class Terms:
    """What each client is asked for in a round, how much it counts, and what it earns."""

    weights: Floats
    efforts: Integers
    payments: NDArray[np.float64]
    shares: NDArray[np.float64]
    """Of the total weighted effort."""
    factor: float | None = None


class Roster:
    """The clients of a run, from the table or else generated from the server's secret."""

    def __init__(self, settings: Settings, table: Table | None, secret: Root) -> None:
        self._settings, self._secret = settings, secret
        self._columns = table.columns if table else {}
        self._generated = table is None and settings.attack != "none"
        width = len(str(settings.num_clients - 1))
        self.names = (
            list(table.names)
            if table
            else [f"client-{client:0{width}}" for client in range(settings.num_clients)]
        )
        self.terms = self._paid_terms() if settings.incentive != "none" else self._plain_terms()

    def era(self, round_: int) -> int:
        """How many reshuffles precede this round."""
        every = self._settings.reshuffle_every
        return round_ // every if self._generated and every else 0

    def game(self, era: int) -> Game:
        """The protection game between two reshuffles."""
        settings, count = self._settings, len(self.names)
        stakes: tuple[np.ndarray, ...]
        if self._generated:
            stakes = population.generate(count, generator(self._secret, "population", era))
        else:
            stakes = tuple(self._columns.get(column, np.ones(count)) for column in PLAN_COLUMNS)
        damage, defense_cost, attack_cost = stakes
        if settings.damage_follows_effort:
            damage = damage.sum() * self.terms.shares
        return Game.from_shares(
            damage,
            defense_cost,
            attack_cost,
            defense_share=settings.defense_share,
            attack_share=settings.attack_share,
            accuracy=settings.observation_accuracy,
            strength=float(settings.defense_strength),
        )

    def _plain_terms(self) -> Terms:
        count = len(self.names)
        weights = self._columns.get("weight", np.ones(count))
        weights = weights / weights.sum()
        efforts = np.full(count, int(self._settings.local_work))
        return Terms(weights.astype(np.float32), efforts, np.zeros(count), weights)

    def _paid_terms(self) -> Terms:
        from game.incentives import contract  # Loads scipy, which other runs can do without.

        if self._columns:
            workers = tuple(self._columns[column] for column in INCENTIVE_COLUMNS)
        else:
            workers = population.generate_workers(len(self.names), generator(self._secret, "pay"))
        weights, cost_rates, least, most = workers
        try:
            agreed = contract(weights, cost_rates, least, most, self._settings.reward_factor)
        except ValueError as error:
            raise UserError(str(error)) from None
        efforts = np.ceil(agreed.efforts.round(9))  # 2 + 1e-15 is two episodes, not three.
        if not 0 < efforts.max() <= MAX_EFFORT:
            raise UserError(
                f"At the reward factor {agreed.factor:g} the largest effort is {efforts.max():g}. "
                f"It must be from 1 to {MAX_EFFORT:,}: change reward-factor or the table's efforts."
            )
        weights = workers[0] / workers[0].sum()
        shares = weights * agreed.efforts / (weights @ agreed.efforts)
        return Terms(
            weights.astype(np.float32),
            efforts.astype(np.int64),
            agreed.payments,
            shares,
            agreed.factor,
        )
