"""Running totals of a run, per client and overall, and the summary that they make."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from server_app.outcome import Outcome
from strategies.contract import Floats, State

_PER_CLIENT = (
    *("asked", "accepted", "checks", "alarms", "attacked", "caught", "dropped", "payment"),
    *("attacks_checked", "false_alarms"),
)
_OVERALL = (
    *("rounds", "env_steps", "server_steps", "damage", "skipped", "seconds"),
    *("return_sum", "evaluations", "latest_return", "claim_sum", "claims"),
)


class Ledger:
    """All of its memory is `state`, so a resumed run counts exactly as an unbroken one."""

    def __init__(self, num_clients: int) -> None:
        self.state: State = {key: np.zeros(num_clients) for key in _PER_CLIENT}
        self.state |= {key: np.zeros(()) for key in _OVERALL}

    def __getitem__(self, key: str) -> float:
        return float(self.state[key])

    def add(self, **amounts: Any) -> None:
        """Raise totals."""
        for key, amount in amounts.items():
            self.state[key] += amount

    def enter(self, outcome: Outcome) -> None:
        """Count a round."""
        self.add(
            asked=outcome.asked,
            accepted=outcome.accepted,
            checks=outcome.checked,
            alarms=outcome.alarms,
            attacked=outcome.attacked,
            caught=outcome.caught,
            dropped=outcome.asked & ~outcome.replied,
            payment=outcome.payments,
            attacks_checked=outcome.checked & outcome.attacked,
            false_alarms=outcome.alarms & ~outcome.attacked,
            rounds=1,
            env_steps=outcome.env_steps,
            server_steps=outcome.server_steps,
            damage=outcome.damage,
            skipped=outcome.skipped,
        )
        if outcome.client_return is not None:
            self.add(claim_sum=outcome.client_return, claims=1)

    def claimed_return(self) -> float | None:
        """The mean of what clients reported since the last evaluation."""
        return self["claim_sum"] / self["claims"] if self["claims"] else None

    def enter_evaluation(self, value: float, parameters: Floats) -> None:
        """Count an evaluation, and keep the model if it is the best so far."""
        self.add(return_sum=value, evaluations=1)
        self.state |= {"latest_return": np.array(value)}
        self.state |= {"claim_sum": np.zeros(()), "claims": np.zeros(())}
        if value >= self.state.get("best_return", -np.inf):
            self.state |= {"best_return": np.array(value), "best_parameters": parameters}

    def latest_return(self) -> float | None:
        """The last evaluation, if there was one."""
        return self["latest_return"] if self["evaluations"] else None

    def summary(
        self, final_return: float | None, names: Sequence[str], nodes: Sequence[str]
    ) -> dict[str, Any]:
        """The totals as `summary.json` has them."""
        state, evaluated = self.state, self["evaluations"]
        counts = ("checks", "alarms", "attacked", "caught", "dropped")
        shares = state["accepted"] / np.maximum(state["asked"], 1)
        return {
            "rounds": int(self["rounds"]),
            "env_steps": int(self["env_steps"]),
            "server_steps": int(self["server_steps"]),
            "seconds": round(self["seconds"], 3),
            "final_return": final_return,
            "mean_return": self["return_sum"] / evaluated if evaluated else final_return,
            "best_return": self["best_return"] if evaluated else final_return,
            "mean_damage": self["damage"] / self["rounds"],
            "skipped_rounds": int(self["skipped"]),
            "total_payment": float(state["payment"].sum()),
            "guard": {
                key: int(state[key].sum())
                for key in ("checks", "attacks_checked", "caught", "false_alarms")
            },
            "clients": {
                name: {
                    "node": nodes[client],
                    "accepted_share": round(float(shares[client]), 6),
                    **{key: int(state[key][client]) for key in counts},
                    "payment": float(state["payment"][client]),
                }
                for client, name in enumerate(names)
            },
        }
