"""Client tables, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federation.errors import UserError
from game.population import MAX_CLIENTS
from server_app.table_numbers import Cell, parse_numbers

PLAN_COLUMNS = ("damage", "defense_cost", "attack_cost")
INCENTIVE_COLUMNS = ("weight", "cost_rate", "min_effort", "max_effort")

MAX_BYTES = 32 * 2**20

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100
_TOTALS = {"total", "totals", "sum", "grand total", "subtotal"}

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """Clients sorted by name, so that the order of rows never changes a result."""

    names: tuple[str, ...]
    columns: dict[str, NDArray[np.float64]]
    nodes: tuple[str, ...] | None


def read_table(path: str | Path, columns: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read `client`, the numeric `columns`, and `node` and the `optional` ones where present."""
    try:
        return _parse(_read_text(Path(path)), columns, optional)
    except (UserError, csv.Error) as error:
        raise UserError(f"{path}: {error}") from None


def _read_text(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UserError(f"Over the limit of {MAX_BYTES >> 20} MB. Remove unused columns.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"{error.strerror}. Give the path of a client table in CSV.") from None
    except UnicodeDecodeError:
        raise UserError("This is not UTF-8 text. Save the table as 'CSV UTF-8'.") from None


def _parse(text: str, required: Sequence[str], optional: Sequence[str]) -> Table:
    delimiter, (header_row, header) = _find_header(text, ["client", *required])
    places = _locate(header_row, header, ["client", *required], ["node", *optional])
    body = (row for row in _rows(text, delimiter) if row[0] > header_row and row[1] != header)
    rows = list(islice(body, MAX_CLIENTS + 1))
    if not rows:
        raise UserError(f"No clients below the header in row {header_row}. Add a row for each.")
    if len(rows) > MAX_CLIENTS:
        raise UserError(f"More than {MAX_CLIENTS:,} clients, which is the limit. Split the table.")
    for number, row in rows:
        _check_shape(number, row, len(header), delimiter)
    cells = {
        column: [Cell(n, column, row[place] if place < len(row) else "") for n, row in rows]
        for column, place in places.items()
    }
    names = _unique_names(cells.pop("client"))
    nodes = [_name(cell) for cell in cells.pop("node")] if "node" in cells else None
    numbers = parse_numbers(cells, delimiter)
    _check_efforts(cells, numbers)
    order = sorted(range(len(names)), key=names.__getitem__)
    return Table(
        names=tuple(names[i] for i in order),
        columns={column: np.array(values)[order] for column, values in numbers.items()},
        nodes=tuple(nodes[i] for i in order) if nodes else None,
    )


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Rows that hold anything, numbered as a spreadsheet would, without trailing empty cells."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for number, row in enumerate(reader, start=1):
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _key(heading: str) -> str:
    """`Defence Cost (EUR)` and `defense_cost` are one column."""
    bare = re.sub(r"\(.*?\)|\[.*?\]", "", heading[:200]).casefold()
    return re.sub(r"[\W_]", "", bare).replace("defence", "defense")


def _find_header(text: str, wanted: Sequence[str]) -> tuple[str, Row]:
    """The delimiter and the row that name most of the wanted columns, below any title."""
    keys = {_key(column) for column in wanted}
    rows = [(d, row) for d in _DELIMITERS for row in islice(_rows(text, d), _HEADER_WITHIN)]
    if not rows:
        raise UserError(f"The file is empty. It needs the columns {', '.join(wanted)}.")
    return max(rows, key=lambda found: len(keys.intersection(map(_key, found[1][1]))))


def _locate(
    number: int, header: Sequence[str], required: Sequence[str], optional: Sequence[str]
) -> dict[str, int]:
    keys = [_key(heading) for heading in header]
    known = {_key(column) for column in (*PLAN_COLUMNS, *INCENTIVE_COLUMNS, "client", "node")}
    for column in (*required, *optional):
        if keys.count(_key(column)) > 1:
            raise UserError(f"Row {number} has the column {column!r} twice. Remove or rename one.")
        if column in required and _key(column) not in keys:
            close = get_close_matches(_key(column), set(keys) - known, n=1)
            hint = f" Rename {header[keys.index(close[0])]!r} if that is it." if close else ""
            raise UserError(
                f"The header in row {number} has no column {column!r}.{hint} "
                f"The table needs {', '.join(required)}."
            )
    return {c: keys.index(_key(c)) for c in (*required, *optional) if _key(c) in keys}


def _check_shape(number: int, row: Sequence[str], width: int, delimiter: str) -> None:
    """Refuse a row whose cells have slipped, or that has swallowed the rows below it."""
    if len(row) > width:
        raise UserError(
            f"Row {number} has {len(row)} cells, but the header has {width}. Put quotes around "
            f"any cell that contains {delimiter!r}, or give the last column a name."
        )
    later_lines = (line for cell in row for line in cell.splitlines()[1:])
    if any(len(re.findall(rf"[{delimiter}]\s*\d", line)) >= 3 for line in later_lines):
        raise UserError(f'Row {number} opens a quote that takes in other rows. Close it with ".')


def _name(cell: Cell) -> str:
    name = unicodedata.normalize("NFC", " ".join(cell.text.split()))
    if not name:
        raise cell.refusal("is empty. Fill it in, or delete the row")
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise cell.refusal("holds a control character. Remove it")
    return name


def _unique_names(cells: Sequence[Cell]) -> list[str]:
    rows: dict[str, int] = {}
    for cell in cells:
        if (name := _name(cell)) in rows:
            raise cell.refusal(f"is also the name in row {rows[name]}. Give each client its own")
        if name.casefold().rstrip(":") in _TOTALS:
            raise cell.refusal("looks like a row of totals. Delete the row, or rename the client")
        rows[name] = cell.row
    return list(rows)


def _check_efforts(cells: dict[str, list[Cell]], numbers: dict[str, list[float]]) -> None:
    """The incentive game divides by weights and cost rates, and needs a range of effort."""
    for column in ("weight", "cost_rate"):
        if 0 in numbers.get(column, ()):
            raise cells[column][numbers[column].index(0)].refusal("is zero. It must be above 0")
    ranges = zip(numbers.get("min_effort", ()), numbers.get("max_effort", ()), strict=False)
    for index, (least, most) in enumerate(ranges):
        if most < least:
            raise cells["max_effort"][index].refusal(f"is below min_effort, {least:g}. Swap them")
