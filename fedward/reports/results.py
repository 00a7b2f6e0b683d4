"""Read run folders and sweep folders."""

import csv
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federation.errors import UserError
from fedward.sweeps.folder import Comparison, SweepFolder

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Run:
    """A run folder, finished or not."""

    path: Path
    summary: dict[str, Any]
    status: str = "finished"
    """Or `failed`, `unfinished`, `missing` or `damaged`."""
    reason: str = ""

    def value(self, metric: str) -> float:
        """A number from the summary, or NaN if it has none."""
        value = self.summary.get(metric)
        return float(value) if isinstance(value, int | float) else math.nan

    def columns(self, *names: str) -> list[Floats]:
        """Columns of `metrics.csv`, with NaN in the gaps."""
        rows = csv.reader(whole_lines(self.path / "metrics.csv"))
        try:
            header = next(rows, names)
            places = [header.index(name) for name in names]
            values = [float(row[place] or "nan") for row in rows for place in places]
        except (ValueError, IndexError, csv.Error):
            raise UserError(
                f"{self.path / 'metrics.csv'} is damaged. Restore it, or delete the run's folder "
                "and run it again."
            ) from None
        return list(np.reshape(values, (-1, len(names))).T)

    @cached_property
    def curve(self) -> tuple[Floats, Floats]:
        """Rounds and returns: the server's evaluations, or the nodes' if it has no environment."""
        source = "client_return" if self.summary.get("return_source") == "nodes" else "return"
        rounds, returns = self.columns("round", source)
        known = np.isfinite(returns)
        return rounds[known], returns[known]


@dataclass(frozen=True)
class Cell:
    """The runs of one combination of axis values, by seed."""

    labels: tuple[str, ...]
    runs: dict[int, Run]

    @property
    def finished(self) -> dict[int, Run]:
        return {seed: run for seed, run in self.runs.items() if run.status == "finished"}

    def values(self, metric: str) -> dict[int, float]:
        """The metric on each seed that has it."""
        values = {seed: run.value(metric) for seed, run in sorted(self.finished.items())}
        return {seed: value for seed, value in values.items() if math.isfinite(value)}


@dataclass(frozen=True)
class Results:
    """A study and what has come of it."""

    study: Comparison
    cells: dict[tuple[str, ...], Cell]

    def baseline(self, cell: Cell) -> Cell | None:
        """The cell with the baseline's labels on the axes that it names, and `cell`'s elsewhere."""
        named = self.study.report.baseline
        pairs = zip(self.study.axes, cell.labels, strict=True)
        return self.cells.get(tuple(named.get(axis, text) for axis, text in pairs))


def whole_lines(path: Path) -> Iterator[str]:
    """The lines of a log. A run in progress may not have begun it, or be inside its last line."""
    if path.exists():
        with path.open(encoding="utf-8") as file:
            yield from (line for line in file if line.endswith("\n"))


def read_run(path: Path, failure: str | None = None) -> Run:
    """The run in `path`. `failure` is what a sweep recorded about its latest attempt."""
    try:
        return Run(path, dict(json.loads((path / "summary.json").read_bytes())))
    except FileNotFoundError:
        if failure is not None:
            return Run(path, {}, "failed", failure)
        if path.exists():
            return Run(path, {}, "unfinished", "It was interrupted, or is still running.")
        return Run(path, {}, "missing", "It has not been run.")
    except (ValueError, TypeError):
        return Run(path, {}, "damaged", f"Its summary cannot be read. Delete {path} to redo it.")


def read_results(folder: SweepFolder, study: Comparison) -> Results:
    """Look up each of the study's runs."""
    cells = {}
    for entry in study.cells:
        ids = sorted(entry.runs.items())
        runs = {seed: read_run(folder.run(name), folder.failure(name)) for seed, name in ids}
        cells[entry.labels] = Cell(entry.labels, runs)
    return Results(study, cells)
