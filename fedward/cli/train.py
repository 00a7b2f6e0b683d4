"""`fedward train`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from fedward.cli.output import JsonFlag, print_json, reserved_stdout

SourceArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="[PRESET|FILE.toml]", help="Settings to start from.", show_default=False
    ),
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]


def train(
    source: SourceArgument = None,
    assignments: SetOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder [default: new, under runs/]")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Processes to use [default: one per core]")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a federated policy on this machine."""
    from federation.settings import Settings
    from fedward import presets

    overrides: dict[str, Any] = presets.parse_assignments(assignments or [])
    Settings.parse(presets.load(source) | overrides)  # Refuse a typo before torch is loaded.
    options: dict[str, Any] = {"workers": workers, "progress": True}
    options |= ({"out": out} if out else {}) | ({"resume": True} if resume else {})
    try:
        with reserved_stdout() if as_json else nullcontext():
            from fedward import training

            summary = training.train(source, **(overrides | options))
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        raise typer.Exit(130) from None
    if as_json:
        print_json(summary)
