"""Write the report on a folder: `index.html`, `tables/` and `figures/`."""

import warnings
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from matplotlib.colors import to_hex

from federation.errors import UserError
from fedward.reports import drawing
from fedward.reports.charts import SHADES
from fedward.reports.content import Chart, Panel, Section, Table
from fedward.reports.formats import FORMATS
from fedward.reports.results import read_results, read_run
from fedward.reports.run_section import run_section
from fedward.reports.study_section import study_section
from fedward.sweeps.folder import SweepFolder

_FIGURE_FORMATS = ("png", "pdf")
_MOST_ROWS_ON_PAGE = 1000


def write_report(source: Path) -> Path:
    """Report on a run or a sweep, in its subfolder `report`. Returns the page."""
    sweep = SweepFolder(source)
    if sweep.manifest.is_file():
        sections = [study_section(read_results(sweep, study)) for study in sweep.comparisons()]
    elif (source / "config.toml").is_file():
        sections = [run_section(read_run(source.resolve()))]
    else:
        raise UserError(
            f"{source} is neither a run nor a sweep. Give the folder that `fedward train` or "
            "`fedward sweep` wrote, which holds config.toml or sweep.json."
        )
    out = source / "report"
    # Each study's files carry its name, since a folder can hold several.
    prefixes = [f"{section.name}-" if sweep.manifest.is_file() else "" for section in sections]
    try:
        with warnings.catch_warnings():
            # The page sets such characters in the browser's fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            for section, prefix in zip(sections, prefixes, strict=True):
                _write_files(section, out, prefix)
            page = _page(source.resolve().name, sections, prefixes)
        (out / "index.html").write_text(page, encoding="utf-8")
    except OSError as error:
        raise UserError(
            f"Cannot write {error.filename or out}: {error.strerror}. Make it writable, or report "
            "on a copy of the folder."
        ) from None
    return out / "index.html"


def _write_files(section: Section, out: Path, prefix: str) -> None:
    for name in ("tables", "figures"):
        (out / name).mkdir(parents=True, exist_ok=True)
    # A list of problems that have since been solved would mislead.
    for suffix in FORMATS:
        (out / "tables" / f"{prefix}problems.{suffix}").unlink(missing_ok=True)
    for block in section.blocks:
        name = prefix + block.name
        if isinstance(block, Chart):
            drawing.save(block, [out / "figures" / f"{name}.{kind}" for kind in _FIGURE_FORMATS])
        else:
            for suffix, write in FORMATS.items():
                (out / "tables" / f"{name}.{suffix}").write_text(write(block), encoding="utf-8")


def _image(panel: Panel, width: float) -> str:
    return f"data:image/svg+xml;base64,{b64encode(drawing.svg(panel, width)).decode()}"


def _page(name: str, sections: Sequence[Section], prefixes: Sequence[str]) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["image"] = _image
    environment.filters["colour"] = lambda shade: to_hex(SHADES(float(shade)))
    environment.tests["table"] = lambda block: isinstance(block, Table)
    here = files(__package__)
    return environment.from_string((here / "page.html").read_text(encoding="utf-8")).render(
        title=sections[0].name if len(sections) == 1 else name,
        style=(here / "page.css").read_text(encoding="utf-8"),
        sections=list(zip(sections, prefixes, strict=True)),
        table_formats=list(FORMATS),
        figure_formats=_FIGURE_FORMATS,
        most_rows=_MOST_ROWS_ON_PAGE,
    )
