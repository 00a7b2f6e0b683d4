"""What a report says about one run: its curve, and who was protected, attacked and caught."""

import json
from collections import defaultdict
from functools import partial
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from federation.errors import UserError
from fedward.presets import read_toml
from fedward.reports import statistics
from fedward.reports.charts import COLOURS
from fedward.reports.content import (
    Chart,
    Panel,
    Row,
    Section,
    Table,
    decimals,
    number,
    plain,
    rounded,
)
from fedward.reports.results import Run, whole_lines
from fedward.sweeps.metrics import METRICS
from fedward.sweeps.study import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EVENTS = {
    "protected": ("Protected", COLOURS[1]),
    "attacked": ("Attacked", COLOURS[2]),
    "caught": ("Caught by the guard", COLOURS[3]),
    "alarms": ("Alarms", COLOURS[5]),
    "dropped": ("Dropped replies", COLOURS[0]),
}
_HEADLINE = ("env", "num-clients", "attack", "placement", "guard", "aggregator", "seed")
_WINDOWS = 250
_MOST_CLIENTS = 50


def run_section(run: Run) -> Section:
    """An unfinished run is shown as far as it got."""
    settings = read_toml(run.path / "config.toml")
    rounds, *series = run.columns("round", "return", "client_return", "damage")
    last = int(rounds.max(initial=0))
    values = {METRICS[name].title: run.value(name) for name in METRICS}
    facts = {name: rounded(v, decimals([v])) for name, v in values.items() if v and isfinite(v)}
    blocks = [
        _curves(rounds, *series),
        _timeline(run.path / "events.jsonl", last),
        _clients(run.summary.get("clients", {})),
        Table(
            "settings",
            "Settings",
            "As the run resolved them.",
            ["Setting", "Value"],
            [[key, label(value)] for key, value in sorted(settings.items())],
            folded=True,
        ),
    ]
    return Section(
        run.path.name,
        " · ".join(f"{key}={settings[key]}" for key in _HEADLINE if key in settings),
        {"Rounds": f"{last:,}", **facts},
        run.reason and f"This run has no result. {run.reason}",
        [block for block in blocks if block],
    )


def _curves(rounds: np.ndarray, server: np.ndarray, nodes: np.ndarray, damage: np.ndarray) -> Chart:
    def draw(lines: dict[str, np.ndarray], name: str, axes: "Axes") -> None:
        for colour, values in lines.items():
            if (known := np.isfinite(values)).any():
                x, y, _ = statistics.band([(rounds[known], values[known])], _WINDOWS)
                axes.plot(x, y, color=colour, marker="o" if len(x) == 1 else "")
        axes.set(xlabel="Round", ylabel=name)
        axes.margins(x=0)
        axes.locator_params(axis="x", integer=True, nbins=6)

    returns = partial(draw, {COLOURS[6]: nodes, COLOURS[0]: server}, "Return")
    legend = {"Server's evaluation": COLOURS[0], "Median of clients' reports": COLOURS[6]}
    if not np.isfinite(server).any():
        del legend["Server's evaluation"]
    if np.nansum(damage):
        harm = Panel("Damage", partial(draw, {COLOURS[2]: damage}, "Damage per round"))
        panels = [Panel("Return", returns, legend=legend), harm]
    else:
        panels = [Panel("", returns, (6.6, 3.4), legend)]
    return Chart("curves", "Learning curve", f"Averaged within at most {_WINDOWS} windows.", panels)


def _timeline(path: Path, last: int) -> Chart | None:
    """A strip per kind of event: clients down, rounds across."""
    span = max(1, -(-last // _WINDOWS))
    lengths = np.bincount(np.arange(last) // span)
    counts = _count_events(path, last, span)
    if not counts:
        return None
    names = {name for by_client in counts.values() for name in by_client}

    def trouble(name: str) -> tuple[int, str]:
        kinds = (kind for kind in counts if kind != "protected")
        return -sum(sum(counts[kind].get(name, ())) for kind in kinds), name

    shown = sorted(sorted(names, key=trouble)[:_MOST_CLIENTS], key=lambda name: (len(name), name))

    def draw(kind: str, axes: "Axes") -> None:
        rows = [counts.get(kind, {}).get(name, np.zeros(len(lengths))) for name in shown]
        colours = LinearSegmentedColormap.from_list(kind, ["#f6f7f9", _EVENTS[kind][1]])
        extent = (0.5, len(lengths) * span + 0.5, len(shown) - 0.5, -0.5)
        image = np.array(rows) / lengths
        axes.imshow(
            image, colours, vmin=0, vmax=1, extent=extent, aspect="auto", interpolation="none"
        )
        axes.hlines(np.arange(1, len(shown)) - 0.5, *extent[:2], color="white", linewidth=0.8)
        axes.set_yticks(range(len(shown)), [plain(name, 20) for name in shown], size=7)
        axes.set(xlabel="Round", xlim=(0.5, last + 0.5), frame_on=False)
        axes.locator_params(axis="x", integer=True, nbins=6)
        axes.tick_params(axis="y", length=0)
        axes.grid(False)

    kinds = [kind for place, kind in enumerate(_EVENTS) if place < 3 or kind in counts]
    size = (4.0, 0.9 + 0.115 * len(shown))
    note = "A row per client that had any of these."
    if span > 1:
        note += f" Each mark covers {span} rounds, and is darker the more of them count."
    if len(names) > len(shown):
        note += f" Of {len(names):,} such clients, these {len(shown)} had the most trouble."
    panels = [Panel(_EVENTS[kind][0], partial(draw, kind), size) for kind in kinds]
    return Chart("timeline", "Timeline", note, panels, 2 if len(panels) == 4 else 3)


def _count_events(path: Path, last: int, span: int) -> dict[str, dict[str, list[int]]]:
    """Kind → client → events in each window of `span` rounds."""
    counts: dict[str, dict[str, list[int]]] = defaultdict(
        lambda: defaultdict(lambda: [0] * -(-last // span))
    )
    try:
        for event in map(json.loads, whole_lines(path)):
            if 1 <= event["round"] <= last:
                window = (event["round"] - 1) // span
                for kind in _EVENTS:
                    for name in event.get(kind, ()):
                        counts[kind][name][window] += 1
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Restore it, or move it aside.") from None
    return counts


def _clients(clients: dict[str, dict[str, Any]]) -> Table | None:
    if not clients:
        return None
    keys = ("accepted_share", "checks", "alarms", "attacked", "caught", "dropped", "payment")
    values = np.array([[client.get(key) for key in keys] for client in clients.values()], float)
    places = list(map(decimals, values.T))
    rows: list[Row] = [
        [name, str(client.get("node", "")), *map(number, row.tolist(), places)]
        for (name, client), row in zip(clients.items(), values, strict=True)
    ]
    header = ["Client", "Node", *(key.replace("_", " ").capitalize() for key in keys)]
    note = "The accepted share is the say that the aggregator gave a client. Counts are rounds."
    return Table("clients", "Clients", note, header, rows, folded=len(rows) > _MOST_CLIENTS)
