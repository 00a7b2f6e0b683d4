"""What every command shares about `--json`."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import typer

JsonFlag = Annotated[
    bool,
    typer.Option("--json", help="Print one JSON object, and nothing else, on standard output."),
]


def print_json(result: Mapping[str, Any]) -> None:
    """Print the command's one JSON object."""
    print(json.dumps(result, allow_nan=False), flush=True)


@contextmanager
def reserved_stdout() -> Iterator[None]:
    """Send whatever plug-ins, simulators and child processes print to standard error instead."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
