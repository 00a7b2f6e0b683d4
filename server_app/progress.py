"""What a person sees of a run: a live bar in a terminal, plain lines elsewhere. All on stderr."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from federation.errors import listed
from federation.settings import Settings

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_FRAMES = 0.1
_SELDOM_ACCEPTED = 0.5


class Display(ExitStack):
    """The opening lines, the progress and the closing summary."""

    def __init__(self, settings: Settings, folder: Path, shown: bool) -> None:
        super().__init__()
        self._settings, self._folder = settings, folder
        self._rounds = int(settings.num_server_rounds)
        self._console = Console(
            stderr=True, quiet=not shown, markup=False, emoji=False, highlight=False, soft_wrap=True
        )
        self._bar: Progress | None = None

    def open(self) -> None:
        """Say what is about to run, and where it goes."""
        s = self._settings
        attack = "no attack" if s.attack == "none" else f"{s.attack} by a {s.attacker} attacker"
        self._console.print(
            f"{s.env}: {s.num_clients} clients, {self._rounds:,} rounds, {attack}\n"
            f"Defense: placement {s.placement}, guard {s.guard}, aggregator {s.aggregator}\n"
            f"Run folder: {self._folder}"
        )

    def start(self, done: int) -> None:
        """Start the clock at round `done`."""
        self._first, self._started = done, time.monotonic()
        self._due = self._started
        if done:
            self._console.print(f"Resuming after round {done:,}")
        if self._console.is_terminal and not self._console.quiet:
            self._bar = self.enter_context(
                Progress(
                    TextColumn("{task.description}"),
                    BarColumn(bar_width=None),
                    TimeRemainingColumn(compact=True),
                    console=Console(stderr=True),
                    auto_refresh=False,
                    transient=True,
                )
            )
            self._task = self._bar.add_task("", total=self._rounds, completed=done)

    def show(self, row: Mapping[str, Any], latest_return: float | None) -> None:
        """Show a round, unless one was shown a moment ago."""
        now, round_ = time.monotonic(), row["round"]
        if now < self._due:
            return
        text = (
            f"round {round_:,}/{self._rounds:,}  return {_number(latest_return)}  "
            f"protected {row['protected']}  attacked {row['attacked']}"
        ) + (f"  dropped {row['dropped']}" if row["dropped"] else "")
        if self._bar:
            self._bar.update(self._task, description=text, completed=round_, refresh=True)
        elif round_ > self._first + 1:
            left = (now - self._started) * (self._rounds - round_) / (round_ - self._first)
            self._console.print(f"{text}  left {timedelta(seconds=round(left))}")
        self._due = now + (_SECONDS_BETWEEN_FRAMES if self._bar else _SECONDS_BETWEEN_LINES)

    def say(self, text: str) -> None:
        """Show a line among the progress."""
        (self._bar.console if self._bar else self._console).print(text, markup=False)

    def conclude(self, summary: Mapping[str, Any]) -> None:
        """Show the summary."""
        self.close()
        source = " (as the nodes report it)" if summary["return_source"] == "nodes" else ""
        lines = {
            "Final return": _number(summary["final_return"]) + source,
            "Mean return": _number(summary["mean_return"]) + source,
            "Rounds": f"{summary['rounds']:,} ({summary['skipped_rounds']:,} skipped)",
            "Steps": f"{summary['env_steps']:,} in {summary['seconds']:.1f} s",
        }
        if self._settings.attack != "none":
            lines["Damage"] = f"{summary['mean_damage']:.1f} a round"
        if self._settings.incentive != "none":
            lines["Paid"] = (
                f"{summary['total_payment']:,.1f} at factor {summary['reward_factor']:g}"
            )
        shares = {name: client["accepted_share"] for name, client in summary["clients"].items()}
        if seldom := sorted((s, name) for name, s in shares.items() if s < _SELDOM_ACCEPTED):
            lines["Least accepted"] = listed([f"{name} {share:.0%}" for share, name in seldom], 5)
        lines["Results"] = str(self._folder)
        for label, value in lines.items():
            self._console.print(f"{label:<15}", style="bold", end="")
            self._console.print(value)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"
