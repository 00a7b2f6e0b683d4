"""`fedward demo`, which `make run` shows."""

import csv
from pathlib import Path
from typing import Any

_ATTACK = {"attack": "gradient-noise", "attack-intensity": 3, "num-server-rounds": 300}
_ARMS: dict[str, dict[str, Any]] = {
    "No defense": {"placement": "none", "aggregator": "mean"},
    "Default defense": {},
}
_SHOWN_EVERY = 30
_TOP_RETURN = 500
_BAR_WIDTH = 20


def demo() -> None:
    """Run one attack without and with the defense, side by side."""
    from rich.console import Console
    from rich.table import Table

    from fedward.training import train

    console = Console(markup=False, highlight=False)
    console.print("30 clients learn CartPole-v1 while an attacker poisons some of their gradients.")
    summaries = []
    for name, defense in _ARMS.items():
        with console.status(f"{name}: training"):
            summaries.append(train(_ATTACK | defense))

    table = Table("Round", *_ARMS, title=f"Return (the most is {_TOP_RETURN})")
    curves = [_curve(Path(summary["out"])) for summary in summaries]
    for round_ in curves[0]:
        table.add_row(str(round_), *(_bar(curve[round_]) for curve in curves))
    table.add_section()
    table.add_row("Final", *(_bar(summary["final_return"]) for summary in summaries), style="bold")
    table.add_row("Damage", *(f"{summary['mean_damage']:.1f} a round" for summary in summaries))
    table.add_row("Time", *(f"{summary['seconds']:.1f} s" for summary in summaries))
    console.print(table)
    for name, summary in zip(_ARMS, summaries, strict=True):
        console.print(f"{name}: {summary['out']}", soft_wrap=True)


def _curve(run: Path) -> dict[int, float]:
    with (run / "metrics.csv").open() as file:
        returns = {int(row["round"]): row["return"] for row in csv.DictReader(file)}
    return {r: float(value) for r, value in returns.items() if value and r % _SHOWN_EVERY == 0}


def _bar(value: float) -> str:
    return f"{value:3.0f} " + "█" * round(_BAR_WIDTH * value / _TOP_RETURN)
