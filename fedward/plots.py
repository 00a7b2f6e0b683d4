"""The plots of `plan` and `incentives`. Matplotlib loads only when one is drawn."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from federation.errors import UserError
from game.arrays import Floats

_FORMATS = (".png", ".svg", ".pdf")
_GREY, _BLUE, _ORANGE = "#777777", "#0072b2", "#d55e00"


def check_new_figure(path: Path) -> None:
    """Refuse, before any work, a path at which no figure can be saved."""
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"Cannot plot to {path}. End the name in one of: {', '.join(_FORMATS)}.")
    if path.exists():
        raise UserError(f"{path} already exists. Delete it, or choose another name.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent}. Create it, or choose another path.")


def plot_budget_curve(curve: Sequence[Mapping[str, Any]], budget: float, path: Path) -> None:
    """Damage against the defense budget, with a panel for each attacker."""
    panels = {
        "Against an attacker who forgets": "expected_damage",
        "Against an attacker who learns": "learning_damage",
    }
    placements = dict.fromkeys(point["placement"] for point in curve)
    with _two_panels(path, sharey=True) as axes:
        for panel, (title, key) in zip(axes, panels.items(), strict=True):
            styles = zip(placements, (_GREY, _BLUE, _ORANGE), "so^", strict=True)
            for name, color, marker in styles:
                points = [(p["defense_budget"], p[key]) for p in curve if p["placement"] == name]
                panel.plot(*zip(*points, strict=True), color=color, marker=marker, ms=4, label=name)
            panel.axvline(budget, color="black", linestyle=":", linewidth=1, label="your budget")
            panel.set(title=title, xlabel="Defense budget")
        axes[0].set_ylabel("Expected damage a round")


def plot_response(factors: Floats, curve: Floats, marks: Mapping[str, float], path: Path) -> None:
    """Mean effort and total payment against the reward factor, with `marks` as vertical lines."""
    styles = {"activation": ":", "jump": "--", "saturation": "-."}
    labels = ("Mean effort", "Total payment a round")
    with _two_panels(path, sharey=False) as axes:
        for panel, label, values in zip(axes, labels, curve, strict=True):
            panel.plot(factors, values, color=_BLUE, linewidth=2)
            for name, factor in marks.items():
                color, style = (_GREY, styles[name]) if name in styles else (_ORANGE, "-")
                panel.axvline(factor, color=color, ls=style, lw=1, label=f"{name} {factor:.4g}")
            panel.set(title=label, xlabel="Reward factor λ")


@contextmanager
def _two_panels(path: Path, *, sharey: bool) -> Iterator[Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots(1, 2, sharey=sharey)
    yield axes
    for panel in axes:
        panel.set_ylim(bottom=0)
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower(), dpi=150)
    try:
        with path.open("xb") as file:
            file.write(image.getvalue())
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
