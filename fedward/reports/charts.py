"""The charts of a study."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from fedward.reports import statistics, tables
from fedward.reports.content import Chart, Panel, Quantity, Table, plain
from fedward.reports.results import Cell, Results
from fedward.reports.statistics import Estimate
from fedward.sweeps.folder import title
from fedward.sweeps.metrics import METRICS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
COLOURS = ("#3b3f46", "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#8c6d31")
SHADES = LinearSegmentedColormap.from_list("shades", ["#f2a97f", "#fbf3e6", "#8fc3e3"])
_MOST_PANELS = 48
_POINTS = 100


def learning_curves(results: Results) -> Chart:
    """A line per value of one axis, and a panel per combination of the others."""
    axes = results.study.axes
    sizes = [len({labels[i] for labels in results.cells}) for i in range(len(axes))]
    # The first axis is the one compared, unless only another has few enough values to read.
    readable = (i for i, size in enumerate(sizes) if 1 < size <= len(COLOURS) * (1 if i else 3))
    along = next(readable, 0)
    groups: dict[str, dict[str, Cell]] = {}
    for labels, cell in results.cells.items():
        others = [i for i in range(len(axes)) if i != along]
        heading = title([axes[i] for i in others], [labels[i] for i in others])
        groups.setdefault(heading, {})[labels[along] if axes else results.study.name] = cell
    names = list(dict.fromkeys(name for group in groups.values() for name in group))
    parts = np.array_split(np.arange(len(names)), -(-len(names) // len(COLOURS)))
    sets = [
        (heading, lines)
        for heading, group in groups.items()
        for part in parts
        if (
            lines := [
                (names[i], COLOURS[i - part[0]], group[names[i]]) for i in part if names[i] in group
            ]
        )
    ]
    shown = sets[:_MOST_PANELS]
    bands = {cell.labels: _band(cell) for _, lines in shown for _, _, cell in lines}
    limits = _limits([edge for _, mean, sd in bands.values() for edge in (mean - sd, mean + sd)])
    panels = [
        Panel(
            heading,
            partial(_draw_curves, [(colour, bands[c.labels]) for _, colour, c in lines], limits),
            (6.6, 3.4) if len(shown) == 1 else (4.0, 2.7),
            {_counted(name, cell): colour for name, colour, cell in lines},
        )
        for heading, lines in shown
    ]
    note = f"Mean ± standard deviation over seeds, averaged within at most {_POINTS} windows."
    if len(sets) > len(shown):
        note += f" These are the first {len(shown)} of {len(sets)} panels."
    columns = 2 if len(panels) == 4 or len(parts) == 2 else 3
    return Chart("curves", "Learning curves", note, panels, columns)


def interquartile(results: Results) -> Chart:
    """Every seed, behind the interquartile mean."""

    def row(cell: Cell, metric: str) -> tuple[Estimate, np.ndarray]:
        values = np.array(list(cell.values(metric).values()))
        return statistics.interquartile_mean(values), values

    note = "Interquartile mean with its 95% bootstrap interval. Each small dot is a seed."
    panels = _forests(results, list(results.cells.values()), row, zero=False)
    return Chart("iqm", "Spread over seeds", note, panels, _across(panels))


def differences(results: Results) -> Chart:
    """Every seed's difference from the baseline, behind their mean."""

    def row(cell: Cell, metric: str) -> tuple[Estimate, np.ndarray]:
        ours, theirs = tables.paired(results, cell, metric)
        return statistics.paired_difference(ours, theirs), ours - theirs

    note = "Mean difference on the same seeds, with Student's 95% interval."
    panels = _forests(results, tables.compared(results), row, zero=True)
    return Chart(
        "differences", f"Against {tables.baseline_name(results)}", note, panels, _across(panels)
    )


def heatmap(table: Table, axis: str) -> Chart:
    """A heatmap table, whose columns are the values of `axis`, as a figure."""
    rows = [[entry for entry in row if isinstance(entry, Quantity)] for row in table.rows]
    start = table.numeric.index(True)
    down = [plain(", ".join(map(str, row[:start])), 40) for row in table.rows]
    across = [plain(name, 24) for name in table.header[start : start + len(rows[0])]]

    def draw(axes: "Axes") -> None:
        shades = np.ma.masked_invalid(np.array([[e.shade for e in row] for row in rows], float))
        axes.pcolormesh(shades, cmap=SHADES, vmin=0, vmax=1, edgecolors="white", linewidth=1)
        for y, row in enumerate(rows):
            for x, entry in enumerate(row):
                text = axes.text(x + 0.5, y + 0.5, entry.text, ha="center", va="center_baseline")
                text.set_in_layout(False)
        axes.axvline(len(across) - 1, color="white", linewidth=6)
        axes.set_xticks(np.arange(len(across)) + 0.5, across, rotation=30, ha="right")
        axes.set_yticks(np.arange(len(down)) + 0.5, down)
        axes.set(xlabel=plain(axis, 40), ylim=(len(down), 0), frame_on=False)
        axes.tick_params(length=0)
        axes.grid(False)

    heading = table.title.partition(", by ")[0]
    width = 0.5 + 0.08 * max(map(len, down)) + max(0.65 * len(across), 0.085 * len(heading))
    panel = Panel(heading, draw, (width, 1.5 + 0.3 * len(down)))
    return Chart(table.name, table.title, table.note, [panel])


def _across(panels: Sequence[Panel]) -> int:
    return 3 if len(panels) % 3 == 0 and panels[0].size[0] < 4 else 2


def _counted(name: str, cell: Cell) -> str:
    done, planned = len(cell.finished), len(cell.runs)
    return name if done == planned else f"{name} ({done} of {planned} seeds)"


def _band(cell: Cell) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    curves = [run.curve for run in cell.finished.values() if len(run.curve[0])]
    return statistics.band(curves, _POINTS) if curves else (np.empty(0),) * 3


def _limits(edges: Sequence[np.ndarray]) -> tuple[float, float]:
    values = np.concatenate(edges)
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    margin = 0.04 * (high - low) or 1
    return low - margin, high + margin


def _draw_curves(
    lines: Sequence[tuple[str, tuple[np.ndarray, ...]]], limits: tuple[float, float], axes: "Axes"
) -> None:
    for colour, (rounds, mean, sd) in lines:
        axes.fill_between(rounds, mean - sd, mean + sd, color=colour, alpha=0.13, linewidth=0)
        axes.plot(rounds, mean, color=colour, marker="o" if len(rounds) == 1 else "")
    axes.set(xlabel="Round", ylabel="Return", ylim=limits)
    axes.margins(x=0)
    axes.locator_params(axis="x", integer=True, nbins=6)


def _forests(
    results: Results,
    cells: Sequence[Cell],
    row: Callable[[Cell, str], tuple[Estimate, np.ndarray]],
    *,
    zero: bool,
) -> list[Panel]:
    """For each metric, an estimate with its interval and its seeds per cell."""
    names = [_counted(plain(", ".join(c.labels) or results.study.name, 36), c) for c in cells]
    return [
        Panel(
            METRICS[metric].title,
            partial(_draw_forest, names, [row(cell, metric) for cell in cells], zero),
            (2.6 + 0.07 * max(map(len, names)), 0.9 + 0.22 * len(cells)),
        )
        for metric in results.study.report.metrics
    ]


def _draw_forest(
    names: Sequence[str], rows: Sequence[tuple[Estimate, np.ndarray]], zero: bool, axes: "Axes"
) -> None:
    value, low, high = np.array([estimate for estimate, _ in rows]).T
    places = np.arange(len(rows))
    seeds = [values for _, values in rows]
    if zero:
        axes.axvline(0, color=COLOURS[0], linewidth=0.8)
    axes.hlines(places, low, high, color=COLOURS[1], linewidth=7, alpha=0.25)
    heights = np.repeat(places, list(map(len, seeds)))
    axes.plot(np.concatenate(seeds), heights, ".", color=COLOURS[0], markersize=3.5, alpha=0.6)
    axes.plot(value, places, "|", color=COLOURS[1], markersize=11, markeredgewidth=2.2)
    axes.set_yticks(places, names)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
