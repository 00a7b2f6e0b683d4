"""Read a study file and expand its axes into cells."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictInt, ValidationError, field_validator

from federation.errors import UserError, unknown
from federation.section import Section
from fedward import presets
from fedward.sweeps import PACKAGED, studies
from fedward.sweeps.metrics import METRICS

MAX_RUNS = 100_000

_MANAGED = {
    "seed": "List the seeds instead, as in seeds = [0, 1, 2] or --seeds 0-2",
    "out": "Give the sweep's folder with --out",
    "resume": "A sweep always continues its unfinished runs",
}

Seeds = Annotated[list[Annotated[StrictInt, Field(ge=0, lt=2**63)]], Field(min_length=1)]


class Presentation(Section):
    """The `[report]` table of a study."""

    metrics: Annotated[list[str], Field(min_length=1)] = Field(
        default=["final_return", "mean_return"]
    )
    baseline: dict[str, str] = Field(default={})
    share: bool = False
    target_return: float | None = None

    @field_validator("baseline", mode="before")
    @classmethod
    def _as_labels(cls, value: Any) -> Any:
        return {k: label(v) for k, v in value.items()} if isinstance(value, dict) else value


class _Grid(Section):
    seeds: Seeds | None = None
    settings: dict[str, Any] = Field(default={})
    axes: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default={})


class _File(_Grid):
    description: str = ""
    preset: str | None = None
    include: list[str] = Field(default=[])
    grids: list[_Grid] = Field(default=[])
    report: Presentation = Presentation()


@dataclass(frozen=True)
class Cell:
    """One value of each axis, to be run on some seeds."""

    labels: tuple[str, ...]
    settings: dict[str, Any]
    seeds: tuple[int, ...]
    varied: frozenset[str]
    """The keys that its axes set."""


@dataclass(frozen=True)
class Study:
    """One comparison. Paths and plug-ins in its settings are relative to `folder`."""

    name: str
    description: str
    folder: Path
    axes: tuple[str, ...]
    cells: tuple[Cell, ...]
    report: Presentation


def label(value: Any) -> str:
    """A value as it is written in TOML, without quotes."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def load(
    source: str, overrides: Mapping[str, Any], seeds: Sequence[int] | None = None
) -> list[Study]:
    """The study at `source` and all that it includes. `overrides` replace their base settings."""
    _refuse_managed(overrides)
    if (table := overrides.get("clients", "generated")) != "generated":
        overrides = {**overrides, "clients": str(Path(table).expanduser().absolute())}
    found: dict[str, Study] = {}
    for path, file in _with_includes(_locate(source, Path.cwd()), set()):
        if file.include and not file.model_fields_set - {"include", "description"}:
            continue
        if path.stem in found:
            raise UserError(f"Two included studies are called {path.stem!r}. Rename one file.")
        try:
            found[path.stem] = _expand(path, file, overrides, seeds)
        except UserError as error:
            raise UserError(f"{path.name}: {error}") from None
    cells = [cell for study in found.values() for cell in study.cells]
    if not cells:
        raise UserError(f"{source} only includes itself. Give it seeds and [axes].")
    for key in overrides:
        if all(key in cell.varied for cell in cells):
            raise UserError(f"The study varies {key}, so --set cannot change it. Edit its [axes].")
    return list(found.values())


def _locate(source: str, folder: Path) -> Path:
    if source in studies():
        return PACKAGED / f"{source}.toml"
    path = folder / Path(source).expanduser()
    if path.is_file():
        return path.resolve()
    if path.suffix or path.exists():
        raise UserError(f"There is no study file {path}. Give a TOML file or a packaged study.")
    raise unknown("study", source, studies())


def _with_includes(path: Path, seen: set[Path]) -> Iterator[tuple[Path, _File]]:
    if path not in seen:
        seen.add(path)
        file = _read(path)
        yield path, file
        for source in file.include:
            yield from _with_includes(_locate(source, path.parent), seen)


def _read(path: Path) -> _File:
    try:
        return _File.model_validate(presets.read_toml(path))
    except ValidationError as error:
        problem = error.errors()[0]
        place = [str(part) for part in problem["loc"]]
        if problem["type"] == "extra_forbidden":
            models: dict[str, type[Section]] = {"report": Presentation, "grids": _Grid}
            model = models.get(place[0], _File)
            keys = [str(field.alias) for field in model.model_fields.values()]
            hint = " Settings go under [settings]." if model is not Presentation else ""
            raise UserError(f"{path.name}: {unknown('key', place[-1], keys)}{hint}") from None
        raise UserError(f"{path.name}: Bad {'.'.join(place)}. {problem['msg']}.") from None


def _expand(
    path: Path, file: _File, overrides: Mapping[str, Any], seeds: Sequence[int] | None
) -> Study:
    folder = Path.cwd() if path.parent == PACKAGED else path.parent
    preset = _preset(file.preset, folder)
    grids = file.grids or [_Grid()]
    names = tuple(file.axes | grids[0].axes)
    cells: list[Cell] = []
    runs = 0
    for grid in grids:
        axes = file.axes | grid.axes
        if set(axes) != set(names):
            raise UserError(f"Every grid needs the same axes. The first has: {', '.join(names)}.")
        grid_seeds = tuple(dict.fromkeys(seeds or grid.seeds or file.seeds or [0]))
        runs += len(grid_seeds) * prod(map(len, axes.values()))
        if runs > MAX_RUNS:
            raise UserError(f"The study has over {MAX_RUNS:,} runs. Split it, or shorten an axis.")
        base = file.settings | grid.settings
        _refuse_managed(base)
        for choice in product(*(_values(name, axes[name]).items() for name in names)):
            varied = _merge(dict(zip(names, choice, strict=True)))
            settings = {**preset, **base, **overrides, **varied}
            labels = tuple(text for text, _ in choice)
            cells.append(Cell(labels, settings, grid_seeds, frozenset(varied)))
    report = _checked(file.report, names, cells)
    return Study(path.stem, file.description, folder, names, tuple(cells), report)


def _preset(source: str | None, folder: Path) -> dict[str, Any]:
    if source is None:
        return {}
    values = presets.load(folder / source if source.endswith(".toml") else source)
    return {key: value for key, value in values.items() if key not in _MANAGED}


def _values(axis: str, values: list[Any]) -> dict[str, dict[str, Any]]:
    """Each value of an axis as the settings that it stands for, by label."""
    bundles: dict[str, dict[str, Any]] = {}
    for value in values:
        bundle = dict(value) if isinstance(value, dict) else {axis: value, "label": value}
        spelt = ", ".join(f"{key}={label(item)}" for key, item in bundle.items())
        text = label(bundle.pop("label", spelt or "base"))
        if text in bundles:
            raise UserError(f"The axis {axis!r} lists {text!r} twice. Remove or relabel one.")
        _refuse_managed(bundle)
        bundles[text] = bundle
    return bundles


def _merge(choice: Mapping[str, tuple[str, dict[str, Any]]]) -> dict[str, Any]:
    """The settings of one value from each axis, which must not contradict each other."""
    merged: dict[str, Any] = {}
    for axis, (text, bundle) in choice.items():
        for key, value in bundle.items():
            if merged.setdefault(key, value) is not value and merged[key] != value:
                raise UserError(
                    f"{text!r} on the axis {axis!r} sets {key} = {value!r}, but an earlier axis "
                    f"sets it to {merged[key]!r}. Keep the two apart with [[grids]]."
                )
    return merged


def _refuse_managed(settings: Mapping[str, Any]) -> None:
    for key, fix in _MANAGED.items():
        if key in settings:
            raise UserError(f"A study cannot set {key!r}. {fix}.")


def _checked(report: Presentation, axes: tuple[str, ...], cells: list[Cell]) -> Presentation:
    """Refuse typos now, not after hours of runs, and fill in the default baseline."""
    for metric in report.metrics:
        if metric not in METRICS:
            raise unknown("metric", metric, METRICS)
    for axis, text in report.baseline.items():
        if axis not in axes:
            raise unknown("baseline axis", axis, axes)
        if text not in (labels := {cell.labels[axes.index(axis)] for cell in cells}):
            raise unknown(f"baseline value of {axis}", text, labels)
    first = dict(zip(axes[:1], cells[0].labels, strict=False))
    return report.model_copy(update={"baseline": report.baseline or first})
