"""The options that describe a run, which `train`, `deploy` and `sweep` share."""

from pathlib import Path
from typing import Annotated, Any

import typer

SourceArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="[PRESET|FILE.toml]", help="Settings to start from.", show_default=False
    ),
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run folder [default: new, under runs/]")
]
ResumeFlag = Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")]


def overrides(
    source: str | None, assignments: list[str] | None, out: Path | None, resume: bool
) -> dict[str, Any]:
    """The settings that the options change. A typo is refused here, before torch is loaded."""
    from federation.settings import Settings
    from fedward import presets

    changes: dict[str, Any] = presets.parse_assignments(assignments or [])
    Settings.parse(presets.load(source) | changes)
    return changes | ({"out": out} if out else {}) | ({"resume": True} if resume else {})
