"""The tables of a study. An entry that lacks some of its seeds carries a dagger."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, isfinite, isnan, nan
from statistics import fmean, median

import numpy as np

from fedward.reports import statistics
from fedward.reports.content import ABSENT, Quantity, Row, Table, decimals, number, rounded
from fedward.reports.results import Cell, Results, Run
from fedward.reports.statistics import Estimate
from fedward.sweeps.folder import title
from fedward.sweeps.metrics import METRICS

DAGGER = "†"
_LONG = 30


def summary(results: Results) -> Table:
    """Mean ± sd of each metric."""

    def entry(cell: Cell, metric: str, places: int) -> Quantity:
        mean, sd = statistics.mean_and_sd(list(cell.values(metric).values()))
        text = rounded(mean, places) + (f" ± {rounded(sd, places)}" if isfinite(sd) else "")
        return Quantity(text, {"mean": mean, "sd": sd})

    note = "Mean ± standard deviation over seeds."
    return _by_metric(results, "summary", "Results", note, entry)


def interquartile(results: Results) -> Table:
    """The estimate that one lucky or unlucky seed moves least."""

    def entry(cell: Cell, metric: str, places: int) -> Quantity:
        estimate = statistics.interquartile_mean(list(cell.values(metric).values()))
        return _interval(estimate, "iqm", places)

    note = "Mean of the middle half of the seeds, with a 95% bootstrap interval."
    return _by_metric(results, "iqm", "Interquartile means", note, entry)


def differences(results: Results) -> Table:
    """Each cell less its baseline, seed by seed."""

    def entry(cell: Cell, metric: str, places: int) -> Quantity:
        estimate = statistics.paired_difference(*paired(results, cell, metric))
        clear = estimate.low > 0 or estimate.high < 0
        return replace(_interval(estimate, "difference", places, "+"), strong=clear)

    note = (
        f"Difference from {baseline_name(results)} on the same seeds, with Student's 95% interval. "
        "Bold intervals exclude zero, without correction for the number of comparisons."
    )
    return _by_metric(results, "differences", "Paired differences", note, entry, versus=True)


def shares(results: Results) -> Table:
    """Each cell as a percentage of its baseline."""

    def entry(cell: Cell, metric: str, places: int) -> Quantity:
        estimate = statistics.paired_share(*paired(results, cell, metric))
        return _interval(Estimate(*(100 * part for part in estimate)), "percent", 1)

    note = f"Percent of {baseline_name(results)} on the same seeds, with a 95% interval."
    return _by_metric(results, "shares", "Share of the baseline", note, entry, versus=True)


def heatmap(results: Results, metric: str, *, share: bool) -> Table:
    """The last axis across and the others down, with each row's worst case."""
    down = results.study.axes[:-1]
    sign = 1 if METRICS[metric].higher_is_better else -1

    def value(cell: Cell) -> float:
        if share:
            return 100 * statistics.paired_share(*paired(results, cell, metric)).value
        return statistics.mean_and_sd(list(cell.values(metric).values()))[0]

    values = {labels: value(cell) for labels, cell in results.cells.items()}
    scores = [sign * value for value in values.values() if isfinite(value)]
    low, span = min(scores, default=0), np.ptp(scores or [0])
    places = 1 if share else decimals(values.values())

    def entry(labels: tuple[str, ...], short: bool) -> Quantity:
        value = values.get(labels, nan)
        shade = None if isnan(value) else (sign * value - low) / span if span else 0.5
        return _marked(Quantity(rounded(value, places), {"": value}, shade=shade), short)

    columns = list(dict.fromkeys(labels[-1] for labels in values))
    rows: list[Row] = []
    for start in dict.fromkeys(labels[:-1] for labels in values):
        keys = [(*start, column) for column in columns]
        short = {
            key: _short(results, results.cells[key], metric, share) for key in keys if key in values
        }
        known = [key for key in short if isfinite(values[key])]
        worst = min(known, key=lambda key: sign * values[key], default=(ABSENT,))
        worst_case = replace(entry(worst, any(short.values())), strong=True)
        entries = [entry(key, short.get(key, False)) for key in keys]
        rows.append([*start, *entries, worst_case, worst[-1]])
    name, what = METRICS[metric].title, "Mean over seeds"
    if share:
        name, what = (
            f"{name} in percent of the baseline",
            f"The baseline is {baseline_name(results)}",
        )
    return _table(
        f"{'share' if share else 'heatmap'}-{metric.replace('_', '-')}",
        f"{name}, by {' and '.join(results.study.axes)}",
        f"{what}. {'Higher' if sign > 0 else 'Lower'} is better.",
        [*down, *columns, "Worst case", "Worst at"],
        rows,
    )


def time_to_target(results: Results, target: float) -> Table:
    """Runs that never reach the target count as slower than all that do."""

    def entry(statistic: Callable[[list[float]], float], values: list[float]) -> Quantity:
        value = statistic(values) if values else nan
        return Quantity("never" if value == inf else rounded(value, 0), {"": value})

    paid = "total_payment" in results.study.report.metrics
    rows: list[Row] = []
    for cell in results.cells.values():
        runs = list(cell.finished.values())
        rounds = [statistics.first_reaching(*run.curve, target) for run in runs]
        reached = sum(map(isfinite, rounds))
        entries = [entry(statistic, rounds) for statistic in (median, min, max)]
        if paid:
            entries.append(entry(median, list(map(_paid_until, runs, rounds))))
        count = Quantity(f"{reached} of {len(runs)}", {"": reached, "of": len(runs)})
        short = len(runs) < len(cell.runs)
        rows.append([*cell.labels, *(_marked(item, short) for item in [count, *entries])])
    header = ["Reached", "Median", "Fastest", "Slowest", *["Median payment until then"] * paid]
    note = "The round of the first evaluation at or above it. Runs that never get there rank last."
    heading = f"Rounds to reach a return of {target:g}"
    return _table("target", heading, note, [*results.study.axes, *header], rows)


def problems(results: Results) -> Table:
    """Every run without a result."""
    rows: list[Row] = [
        [*cell.labels, _seed(seed), run.status, run.reason[:500]]
        for cell in results.cells.values()
        for seed, run in cell.runs.items()
        if run.status != "finished"
    ]
    note = (
        "Run the same sweep again to retry them. Each one's output is in the sweep's logs folder."
    )
    header = [*results.study.axes, "Seed", "Status", "Reason"]
    return _table("problems", "Runs without a result", note, header, rows)


def every_run(results: Results) -> Table:
    """The numbers behind the other tables."""
    places = {metric: _places(results, metric) for metric in results.study.report.metrics}
    rows: list[Row] = [
        [
            *cell.labels,
            _seed(seed),
            *(number(run.value(metric), digits) for metric, digits in places.items()),
            run.status,
            run.path.name,
        ]
        for cell in results.cells.values()
        for seed, run in cell.runs.items()
    ]
    header = [*results.study.axes, "Seed", *(METRICS[m].title for m in places), "Status", "Run"]
    return Table("runs", "Every run", "Each has a folder under runs.", header, rows, folded=True)


def compared(results: Results) -> list[Cell]:
    """The cells that have a baseline other than themselves."""
    cells = results.cells.values()
    return [cell for cell in cells if (other := results.baseline(cell)) and other is not cell]


def paired(results: Results, cell: Cell, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """The metric for a cell and for its baseline, on the seeds that both finished."""
    baseline = results.baseline(cell)
    return statistics.pair(cell.values(metric), baseline.values(metric) if baseline else {})


def baseline_name(results: Results) -> str:
    """The baseline in words."""
    named = results.study.report.baseline
    return title(list(named), list(named.values()))


def _by_metric(
    results: Results,
    name: str,
    heading: str,
    note: str,
    entry: Callable[[Cell, str, int], Quantity],
    *,
    versus: bool = False,
) -> Table:
    """A row per cell and a column per metric."""
    places = {metric: _places(results, metric) for metric in results.study.report.metrics}
    rows: list[Row] = []
    for cell in compared(results) if versus else results.cells.values():
        other = (versus and results.baseline(cell)) or cell
        done, planned = len(cell.finished.keys() & other.finished), len(cell.runs)
        text = str(done) if done == planned else f"{done} of {planned}"
        entries = [
            _marked(entry(cell, metric, digits), _short(results, cell, metric, versus))
            for metric, digits in places.items()
        ]
        rows.append([*cell.labels, *entries, Quantity(text, {"": done, "planned": planned})])
    header = [*results.study.axes, *(METRICS[metric].title for metric in places), "Seeds"]
    return _table(name, heading, note, header, rows)


def _table(name: str, heading: str, note: str, header: list[str], rows: list[Row]) -> Table:
    if any(isinstance(e, Quantity) and e.text.endswith(DAGGER) for row in rows for e in row):
        note += f" {DAGGER} Some of its runs have no result."
    return Table(name, heading, note, header, rows, folded=len(rows) > _LONG)


def _short(results: Results, cell: Cell, metric: str, versus: bool) -> bool:
    """Whether a run that the entry should rest on has no result."""
    other = (versus and results.baseline(cell)) or cell
    known = cell.values(metric).keys() & other.values(metric)
    return len(known) < len(cell.runs.keys() & other.runs)


def _marked(entry: Quantity, short: bool) -> Quantity:
    return replace(entry, text=entry.text + DAGGER) if short else entry


def _interval(estimate: Estimate, name: str, places: int, sign: str = "") -> Quantity:
    value, low, high = (rounded(part, places, sign) for part in estimate)
    text = f"{value} [{low}, {high}]" if isfinite(estimate.low) else value
    return Quantity(text, dict(zip((name, "low", "high"), map(float, estimate), strict=True)))


def _seed(seed: int) -> Quantity:
    return Quantity(str(seed), {"": seed})


def _places(results: Results, metric: str) -> int:
    by_cell = [list(cell.values(metric).values()) for cell in results.cells.values()]
    return decimals(x for values in by_cell if values for x in (*values, fmean(values)))


def _paid_until(run: Run, last: float) -> float:
    rounds, payments = run.columns("round", "payment")
    return float(np.nansum(payments[rounds <= last])) if isfinite(last) else inf
