"""Numbers as they are typed, such as `1234.5`, `1.234,5` or `€ 1 234`. Nothing is guessed."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from federation.errors import UserError

SMALLEST, LARGEST = 1e-30, 1e30

_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class Cell:
    """A cell's text and its place in the file."""

    row: int
    column: str
    text: str

    def refusal(self, reason: str) -> UserError:
        """An error that points at this cell."""
        subject = repr(self.text[:60]) if self.text else "The cell"
        return UserError(f"Row {self.row}, column {self.column!r}: {subject} {reason}.")


def parse_numbers(columns: Mapping[str, Sequence[Cell]], delimiter: str) -> dict[str, list[float]]:
    """Every cell as a finite number of at least 0.

    A cell such as `1,234` has two readings. It takes the decimal mark that the table's other
    numbers show. If they show none it is refused, except that a point between commas is decimal.
    """
    readings = {name: [_readings(cell) for cell in cells] for name, cells in columns.items()}
    shown = {m for column in readings.values() for one in column if len(one) == 1 for m in one}
    numbers = {}
    for name, cells in columns.items():
        _check_one_currency(cells)
        pairs = zip(cells, readings[name], strict=True)
        numbers[name] = [_settle(cell, reading, shown, delimiter) for cell, reading in pairs]
    return numbers


def _currency(text: str) -> str:
    return "".join(end for end in (text[:1], text[1:][-1:]) if _is_currency(end))


def _is_currency(character: str) -> bool:
    return bool(character) and unicodedata.category(character) == "Sc"


def _readings(cell: Cell) -> dict[str, float]:
    """The cell's value under each decimal mark that can read it."""
    if not cell.text:
        raise cell.refusal("is empty. Fill in a number, or delete the row")
    text = " ".join(cell.text.strip(_currency(cell.text)).split()).replace("−", "-")
    readings = {
        mark: float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))
        for mark, form in _FORMS.items()
        if form.fullmatch(text)
    }
    if not readings:
        raise cell.refusal("is not a finite number. Write one such as 12 or 0.5")
    return readings


def _settle(cell: Cell, readings: dict[str, float], shown: set[str], delimiter: str) -> float:
    value, *others = set(readings.values())
    if others:
        if len(shown) == 1:
            value = readings[next(iter(shown))]
        elif not shown and delimiter == "," and "." in cell.text:
            value = readings["."]
        else:
            low, high = sorted(readings.values(), key=abs)
            raise cell.refusal(
                f"could mean {high:g} or {low:g}. Write {high:g} with no separator, "
                f"or {low:.4f} with a fourth decimal"
            )
    if value < 0:
        raise cell.refusal("is negative. It must be at least 0")
    if value and not SMALLEST <= value <= LARGEST:
        raise cell.refusal(f"is outside {SMALLEST:g} to {LARGEST:g}. Use another unit")
    return abs(value)


def _check_one_currency(cells: Sequence[Cell]) -> None:
    marked = [cell for cell in cells if _currency(cell.text)]
    for cell in marked:
        if _currency(cell.text) != _currency(marked[0].text):
            raise cell.refusal(f"is in another currency than row {marked[0].row}. Convert it")
