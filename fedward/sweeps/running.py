"""A sweep from start to end, as the terminal sees it."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

from federation.errors import RunError
from fedward.reports import tables
from fedward.reports.content import plain
from fedward.reports.results import read_results
from fedward.sweeps import study
from fedward.sweeps.folder import Comparison, SweepFolder
from fedward.sweeps.jobs import Job, Outcomes
from fedward.sweeps.local import run_locally
from fedward.sweeps.planning import Plan, plan
from fedward.training import cores


def run_sweep(
    source: str,
    *,
    out: Path,
    overrides: Mapping[str, Any],
    seeds: Sequence[int] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    dry_run: bool = False,
) -> None:
    """Run what `out` still lacks of a study. If any run fails, raises RunError after the rest."""
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 1000  # A log has no edge at which to fold a table.
    folder = SweepFolder(out.expanduser().resolve())
    planned = plan(study.load(source, overrides, seeds), overrides)
    if dry_run:
        _announce(console, planned, folder)
        return
    with folder.claim(planned.comparisons):
        jobs = _announce(console, planned, folder)
        failed = (
            _follow(console, _start(jobs, folder, workers, ray), len(jobs), folder) if jobs else 0
        )
    for comparison in planned.comparisons:
        _show_results(console, folder, comparison)
    console.print(f"\nFor curves, intervals and tables: fedward report {shlex.quote(str(out))}")
    if failed:
        raise RunError(
            f"{failed} of {len(planned.jobs)} runs failed. Their output is in {out / 'logs'}. "
            "The same command retries them."
        )


def _start(jobs: list[Job], folder: SweepFolder, workers: int | None, ray: str | None) -> Outcomes:
    if ray is None:
        return run_locally(jobs, folder, workers or cores())
    from fedward.sweeps.cluster import run_on_ray

    return run_on_ray(jobs, folder, ray, workers)


def _announce(console: Console, planned: Plan, folder: SweepFolder) -> list[Job]:
    """Say what will run, and return it."""
    places = 0
    for comparison in planned.comparisons:
        runs = sum(len(cell.runs) for cell in comparison.cells)
        places += runs
        heading = (
            f"{comparison.name}: {_count(len(comparison.cells), 'cell')}, {_count(runs, 'run')}"
        )
        console.print(plain(heading), style="bold")
        lines = [comparison.description]
        for axis, *labels in zip(
            comparison.axes, *(c.labels for c in comparison.cells), strict=True
        ):
            separator = "; " if any("," in label for label in labels) else ", "
            lines.append(f"{axis}: {separator.join(dict.fromkeys(labels))}")
        seeds = sorted({seed for cell in comparison.cells for seed in cell.runs})
        unbroken = len(seeds) > 3 and seeds[-1] - seeds[0] == len(seeds) - 1
        lines.append(f"seeds: {f'{seeds[0]}-{seeds[-1]}' if unbroken else str(seeds)[1:-1]}")
        for line in filter(None, lines):
            console.print(f"  {plain(line)}")
    jobs = [job for job in planned.jobs if not folder.finished(job.id)]
    total = len(planned.jobs)
    shared = f" ({places - total:,} more are the same as one of these)" if places > total else ""
    console.print(
        f"{_count(total, 'run')}{shared}: {total - len(jobs):,} finished, {len(jobs):,} to run, "
        f"in {folder.path}"
    )
    return jobs


def _follow(console: Console, outcomes: Outcomes, total: int, folder: SweepFolder) -> int:
    """Record each run as it ends, and count the failures."""
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("elapsed,"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    bar = progress.Progress(
        *columns,
        console=console,
        refresh_per_second=1,
        speed_estimate_period=3600,
        transient=True,
        disable=not console.is_terminal,
    )
    failed = 0
    with bar, closing(outcomes):
        task = bar.add_task("", total=total)
        for count, (job, failure) in enumerate(outcomes, start=1):
            folder.conclude(job.id, failure)
            bar.advance(task)
            if failure is not None:
                failed += 1
                console.print(
                    plain(f"[{count}/{total}] {job.title} failed: {failure}"), style="red"
                )
            elif not console.is_terminal:
                console.print(plain(f"[{count}/{total}] {job.title}"))
    return failed


def _show_results(console: Console, folder: SweepFolder, comparison: Comparison) -> None:
    summary = tables.summary(read_results(folder, comparison))
    columns = (
        Column(plain(name), justify="right" if numeric else "left", overflow="fold")
        for name, numeric in zip(summary.header, summary.numeric, strict=True)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in summary.rows:
        table.add_row(*(plain(entry) if isinstance(entry, str) else entry.text for entry in row))
    console.print("\n" + plain(f"{comparison.name}. {summary.note}"), style="bold")
    console.print(table)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
