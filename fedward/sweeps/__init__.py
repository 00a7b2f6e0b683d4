"""Sweeps: expand a study into runs, and run those that its folder does not hold yet."""

import tomllib
from pathlib import Path

PACKAGED = Path(__file__).parents[1] / "studies"


def studies() -> dict[str, str]:
    """The packaged studies, each with its one-line description."""
    return {
        path.stem: tomllib.loads(path.read_text(encoding="utf-8")).get("description", "")
        for path in sorted(PACKAGED.glob("*.toml"), key=lambda path: path.stem)
    }
