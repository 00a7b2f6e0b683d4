"""The numbers in a run's summary that a study can report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    """How to name a number, and which way is good."""

    title: str
    higher_is_better: bool


METRICS = {
    "final_return": Metric("Final return", True),
    "mean_return": Metric("Mean return", True),
    "best_return": Metric("Best return", True),
    "mean_damage": Metric("Damage per round", False),
    "total_payment": Metric("Total payment", False),
    "skipped_rounds": Metric("Skipped rounds", False),
    "env_steps": Metric("Client steps", False),
    "server_steps": Metric("Server steps", False),
}
