"""`fedward list`."""

from typing import Annotated

import typer

from federation.errors import unknown
from fedward.cli.output import JsonFlag, print_json


def listing(
    kind: Annotated[
        str | None, typer.Argument(help="One kind, such as aggregators or settings.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the presets, studies, defenses and attacks."""
    from rich.console import Console
    from rich.table import Table

    from fedward.catalog import catalog

    everything = catalog()
    if kind and kind not in everything:
        raise unknown("kind", kind, everything)
    shown = {k: v for k, v in everything.items() if k == kind or (not kind and k != "settings")}
    if as_json:
        print_json(shown)
        return
    table = Table.grid(padding=(0, 2))
    for title, entries in shown.items():
        table.add_row(title.capitalize(), style="bold")
        for name, description in entries.items():
            table.add_row(f"  {name}", description)
    table.columns[0].no_wrap = True
    Console(markup=False, highlight=False).print(table)
