"""Put charts on paper, as PNG and PDF, and on the page, as SVG."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from fedward.reports.content import Chart, Panel, plain

_STYLE: Any = [
    "default",
    {
        "text.parse_math": False,  # A name with dollar signs is text.
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.titlelocation": "left",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#8a9099",
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
        "grid.color": "#e9ebee",
        "xtick.color": "#8a9099",
        "ytick.color": "#8a9099",
        "xtick.labelcolor": "#30343a",
        "ytick.labelcolor": "#30343a",
        "lines.linewidth": 1.4,
        "legend.frameon": False,
        "pdf.fonttype": 42,  # Publishers refuse the default Type 3 fonts.
        "svg.fonttype": "none",
        "svg.hashsalt": "fedward",
    },
]
_DPI = 200
_MOST_PIXELS = 10e6
_LEGEND_ROW = 0.2


def save(chart: Chart, paths: Sequence[Path]) -> None:
    """All panels in one figure, in the format of each path's suffix."""
    columns = min(chart.columns, len(chart.panels))
    rows = -(-len(chart.panels) // columns)
    width, height = chart.panels[0].size
    shared = chart.legend
    own = 0 if shared else max(len(panel.legend) for panel in chart.panels)
    size = (columns * width, rows * (height + _LEGEND_ROW * own / 2) + 0.4 * bool(shared))
    with style.context(_STYLE):
        figure = Figure(size, layout="constrained")
        for place, panel in enumerate(chart.panels, start=1):
            axes = figure.add_subplot(rows, columns, place)
            panel.draw(axes)
            axes.set_title(plain(panel.title, round(12 * width)))
            if panel.legend and not shared:
                _legend(axes, panel.legend, width, loc="upper center", bbox_to_anchor=(0.5, -0.2))
        if shared:
            _legend(figure, shared, size[0], loc="outside lower center")
        _lay_out(figure)
        dpi = min(_DPI, int((_MOST_PIXELS / size[0] / size[1]) ** 0.5))
        for path in paths:
            figure.savefig(path, dpi=dpi, metadata={"CreationDate": None})


def svg(panel: Panel, width: float) -> bytes:
    """One panel, `width` inches wide, without the title and legend that the page sets as text."""
    output = io.BytesIO()
    with style.context(_STYLE):
        figure = Figure((width, panel.size[1]), layout="constrained")
        panel.draw(figure.add_subplot())
        _lay_out(figure)
        figure.savefig(output, format="svg", dpi=150, metadata={"Date": None})
    # A hundredth of a point is finer than any screen, and halves the size.
    return re.sub(rb'\bd="[^"<>]*"', _coarser, output.getvalue())


def _lay_out(figure: Figure) -> None:
    """Once, where saving would lay the figure out and draw it twice for every format."""
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)


def _coarser(path: re.Match[bytes]) -> bytes:
    return re.sub(rb"(\.\d\d)\d+", rb"\1", path[0])


def _legend(owner: Axes | Figure, colours: Mapping[str, str], width: float, **where: Any) -> None:
    labels = [plain(text, 44) for text in colours]
    fit = max(1, int(width / (0.55 + 0.068 * max(map(len, labels)))))
    rows = -(-len(labels) // fit)
    handles = [Line2D([], [], color=colour, linewidth=2.5) for colour in colours.values()]
    columns = -(-len(labels) // rows)
    owner.legend(handles, labels, ncols=columns, handlelength=1.4, columnspacing=1.4, **where)
