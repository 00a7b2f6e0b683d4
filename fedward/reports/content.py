"""What a report is made of, before it takes a format."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ABSENT = "–"


@dataclass(frozen=True)
class Quantity:
    """A numeric table entry: rounded for people, and in full, a column per part, for CSV."""

    text: str
    parts: Mapping[str, float]
    strong: bool = False
    shade: float | None = None
    """In a heatmap, from 0 (worst) to 1 (best)."""


Row = list[str | Quantity]


@dataclass(frozen=True)
class Table:
    """Entries that are strings may come from users' files."""

    name: str
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Row]
    folded: bool = False
    """Reference matter, which the page shows on request."""

    @property
    def numeric(self) -> list[bool]:
        return [isinstance(entry, Quantity) for entry in self.rows[0]]

    @property
    def shaded(self) -> bool:
        return any(getattr(entry, "shade", None) is not None for row in self.rows for entry in row)


@dataclass(frozen=True)
class Panel:
    """One plot. Its size is in inches."""

    title: str
    draw: Callable[["Axes"], None]
    size: tuple[float, float] = (4.4, 2.9)
    legend: Mapping[str, str] = field(default_factory=dict)
    """Label → colour."""


@dataclass(frozen=True)
class Chart:
    """Panels that make one figure on paper, and flow with the width of a screen."""

    name: str
    title: str
    note: str
    panels: Sequence[Panel]
    columns: int = 3

    @property
    def legend(self) -> Mapping[str, str]:
        """The legend, if all panels can share it."""
        merged = {text: colour for panel in self.panels for text, colour in panel.legend.items()}
        agree = all(panel.legend.items() <= merged.items() for panel in self.panels)
        return merged if agree and len(set(merged.values())) == len(merged) else {}


@dataclass(frozen=True)
class Section:
    """A study, or a single run."""

    name: str
    description: str
    facts: Mapping[str, str]
    warning: str
    blocks: Sequence[Table | Chart]


def plain(text: str, limit: int | None = None) -> str:
    """One line without control characters, shortened in the middle if over `limit`."""
    line = "".join(c if c.isprintable() else " " for c in text)
    if limit is None or len(line) <= limit:
        return line
    return f"{line[: limit // 2]}…{line[limit // 2 + 1 - limit :]}"


def decimals(values: Iterable[float]) -> int:
    """Decimal places that suit a column of numbers."""
    finite = [value for value in values if math.isfinite(value)]
    if all(float(value).is_integer() for value in finite):
        return 0
    largest = max(map(abs, finite))
    return (
        0
        if largest >= 1000
        else 1
        if largest >= 10
        else min(8, 2 - math.floor(math.log10(largest)))
    )


def rounded(value: float, places: int, sign: str = "") -> str:
    """With thousands separators and a true minus sign."""
    return f"{value:{sign}z,.{places}f}".replace("-", "−") if math.isfinite(value) else ABSENT


def number(value: float, places: int = 0) -> Quantity:
    """An entry of one part."""
    return Quantity(rounded(value, places), {"": value})
