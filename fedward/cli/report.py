"""`fedward report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's or a sweep's folder.")],
) -> None:
    """Write an HTML page, tables and figures on a run or a sweep."""
    from fedward.reports.writing import write_report

    page = write_report(folder.expanduser())
    print(f"Wrote {page}, with tables/ and figures/ beside it.")
