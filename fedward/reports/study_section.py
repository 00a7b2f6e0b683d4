"""What a report says about a study."""

from collections import Counter
from collections.abc import Iterator

from fedward.reports import charts, tables
from fedward.reports.content import Chart, Section, Table
from fedward.reports.results import Results

# Figures beyond these sizes cannot be read. Their tables are still there.
_MOST_DOT_ROWS = 16
_MOST_HEATMAP_SIDE = 40


def study_section(results: Results) -> Section:
    """Problems first, then the answer, then the evidence."""
    study, cells = results.study, results.cells.values()
    statuses = Counter(run.status for cell in cells for run in cell.runs.values())
    seeds = sorted({len(cell.runs) for cell in cells})
    facts = {
        "Runs finished": f"{statuses['finished']:,} of {statuses.total():,}",
        "Cells": f"{len(cells):,}",
        "Seeds per cell": f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else str(seeds[0]),
    }
    facts |= {f"--set {key}": value for key, value in study.overrides.items()}
    lacking = ", ".join(f"{n:,} {status}" for status, n in statuses.items() if status != "finished")
    warning = (
        lacking and f"Incomplete: {lacking}. Entries marked † rest on fewer seeds than planned."
    )
    blocks = [tables.problems(results)] if lacking else []
    return Section(study.name, study.description, facts, warning, [*blocks, *_blocks(results)])


def _blocks(results: Results) -> Iterator[Table | Chart]:
    report, few = results.study.report, len(results.cells) <= _MOST_DOT_ROWS
    compared = bool(tables.compared(results))
    if len(results.study.axes) > 1:
        yield from _heatmaps(results)
    yield tables.summary(results)
    if report.target_return is not None:
        yield tables.time_to_target(results, report.target_return)
    yield charts.learning_curves(results)
    if report.share and compared:
        yield tables.shares(results)
    yield tables.interquartile(results)
    if few:
        yield charts.interquartile(results)
    if compared:
        yield tables.differences(results)
    if compared and few:
        yield charts.differences(results)
    yield tables.every_run(results)


def _heatmaps(results: Results) -> Iterator[Table | Chart]:
    for share in (True, False) if results.study.report.share else (False,):
        for metric in results.study.report.metrics:
            table = tables.heatmap(results, metric, share=share)
            yield table
            if max(len(table.rows), sum(table.numeric)) <= _MOST_HEATMAP_SIDE:
                yield charts.heatmap(table, results.study.axes[-1])
