"""A Flower app made from the installed packages, so that a job needs no checkout."""

import shutil
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import tomli_w

from federation.settings import Settings
from fedward import APP_PACKAGES


def assemble(app: Path, plugins: Collection[str]) -> None:
    """Write the app into a new folder. Every machine then runs this machine's fedward."""
    app.mkdir()
    components = {"serverapp": "server_app.app:app", "clientapp": "client_app.app:app"}
    flower = {"publisher": "fedward", "components": components, "config": Settings().flat()}
    project = {"name": "fedward", "version": version("fedward"), "description": "", "license": ""}
    text = tomli_w.dumps({"project": project, "tool": {"flwr": {"app": flower}}})
    (app / "pyproject.toml").write_text(text, encoding="utf-8")
    # Installed plug-ins stay out: each machine installs those for itself.
    here = [place for place in _places(_imported(plugins)) if place.parent.samefile(Path.cwd())]
    for place in here + _places(APP_PACKAGES):
        for source in place.rglob("*.py") if place.is_dir() else [place]:
            target = app / source.relative_to(place.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)


def _imported(plugins: Collection[str]) -> set[str]:
    """The plug-ins and all that is imported by now, which includes what they need."""
    tops = {name.partition(".")[0] for name in (*plugins, *(sys.modules if plugins else ()))}
    return tops - {"__main__", "fedward", *APP_PACKAGES}


def _places(modules: Iterable[str]) -> list[Path]:
    """The file or folder of each top-level module that has one, found without importing it."""
    places = []
    for module in modules:
        with suppress(ValueError):  # A module that was made at run time has no spec.
            if spec := find_spec(module):
                places += spec.submodule_search_locations or [spec.origin or ""]
    return [Path(place).absolute() for place in places if place and Path(place).exists()]
