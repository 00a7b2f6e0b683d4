"""What happened in one round, and its two records: a row of metrics and a line of events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strategies.contract import Floats, Mask

COLUMNS = (
    *("round", "return", "client_return", "env_steps", "damage", "protected", "attacked"),
    *("caught", "alarms", "dropped", "replies", "skipped", "payment"),
)


@dataclass(frozen=True)
class Outcome:
    """Arrays have one entry per client."""

    round: int
    asked: Mask
    replied: Mask
    """With a valid update, whatever the guard then made of it."""
    protected: Mask
    attacked: Mask
    caught: Mask
    """Attacked, and stopped by the guard."""
    checked: Mask
    alarms: Mask
    accepted: Floats
    payments: NDArray[np.float64]
    dropped: Mapping[int, str]
    impostors: Sequence[str]
    """Nodes that answered for a client that is not theirs."""
    damage: float
    env_steps: int
    server_steps: int
    client_return: float | None
    """The median of the clients' own claims."""
    quorate: bool
    skipped: bool
    metrics: Mapping[str, float]

    def row(self, evaluation: float | None, total_steps: int) -> dict[str, float | None]:
        """The round's line in `metrics.csv`."""
        flags = (self.protected, self.attacked, self.caught, self.alarms)
        values: tuple[Any, ...] = (
            *(self.round, evaluation, self.client_return, total_steps, self.damage),
            *map(np.count_nonzero, flags),
            *(len(self.dropped), np.count_nonzero(self.replied), int(self.skipped)),
            float(self.payments.sum()),
        )
        return dict(zip(COLUMNS, values, strict=True))

    def events(self, names: Sequence[str]) -> dict[str, Any]:
        """The round's line in `events.jsonl`, without what is empty."""
        events: dict[str, Any] = {"round": self.round}
        for key in ("protected", "attacked", "caught", "alarms"):
            events[key] = [names[client] for client in getattr(self, key).nonzero()[0].tolist()]
        events["dropped"] = {names[client]: why for client, why in sorted(self.dropped.items())}
        events["dropped_nodes"] = dict.fromkeys(self.impostors, "unknown client")
        events["metrics"] = {key: v for key, v in self.metrics.items() if math.isfinite(v)}
        return {key: value for key, value in events.items() if value}
