"""`fedward train`."""

import sys
from contextlib import nullcontext
from typing import Annotated

import typer

from fedward.cli.job import OutOption, ResumeFlag, SetOption, SourceArgument, overrides
from fedward.cli.output import JsonFlag, print_json, reserved_stdout


def train(
    source: SourceArgument = None,
    assignments: SetOption = None,
    out: OutOption = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Processes to use [default: one per core]")
    ] = None,
    resume: ResumeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a federated policy on this machine."""
    changes = overrides(source, assignments, out, resume)
    try:
        with reserved_stdout() if as_json else nullcontext():
            from fedward import training

            summary = training.train(source, workers=workers, progress=True, **changes)
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        raise typer.Exit(130) from None
    if as_json:
        print_json(summary)
