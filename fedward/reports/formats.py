"""Tables as CSV, Markdown and LaTeX. Each format keeps users' names from becoming its syntax."""

import csv
import html
import io
import math
import re

from fedward.reports.content import Quantity, Table, plain

_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "#$%&_{}"}
    # After a line break, a bare [ or * would be read as its argument.
    | {c: f"{{{c}}}" for c in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "−": "$-$",
        "†": r"$\dagger$",
        "–": r"\textendash{}",
    }
)


def as_csv(table: Table) -> str:
    """Unrounded, with a column for each part of an entry."""
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(
        _csv_text(f"{name} {part}".strip())
        for name, entry in zip(table.header, table.rows[0], strict=True)
        for part in (entry.parts if isinstance(entry, Quantity) else [""])
    )
    for row in table.rows:
        writer.writerow(value for entry in row for value in _csv_values(entry))
    return output.getvalue()


def as_markdown(table: Table) -> str:
    """A pipe table between its title and its note."""

    def cell(entry: str | Quantity) -> str:
        if isinstance(entry, str):
            return _markdown_text(entry)
        return f"**{entry.text}**" if entry.strong else entry.text

    rule = ["---:" if numeric else ":---" for numeric in table.numeric]
    rows = [map(cell, table.header), rule, *(map(cell, row) for row in table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"**{_markdown_text(table.title)}**\n\n{body}\n\n{_markdown_text(table.note)}\n"


def as_latex(table: Table) -> str:
    """A `table` float for the booktabs package."""

    def cell(entry: str | Quantity) -> str:
        if isinstance(entry, str):
            return _latex_text(entry)
        text = _latex_text(entry.text)
        return rf"\textbf{{{text}}}" if entry.strong else text

    header, *rows = (" & ".join(map(cell, row)) + r" \\" for row in [table.header, *table.rows])
    alignment = "".join("r" if numeric else "l" for numeric in table.numeric)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex_text(f'{table.title}. {table.note}'.strip())}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}


def _csv_values(entry: str | Quantity) -> list[str | float]:
    if isinstance(entry, str):
        return [_csv_text(entry)]
    return ["" if math.isnan(value) else value for value in entry.parts.values()]


def _csv_text(text: str) -> str:
    """A spreadsheet runs what starts like a formula, unless an apostrophe comes first."""
    line = plain(text)
    formula = line.lstrip().startswith(tuple("=+-@")) and not re.fullmatch(r"-[\d.]+", line)
    return f"'{line}" if formula else line


def _markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", plain(text))
    return html.escape(escaped, quote=False)


def _latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", plain(text).translate(_LATEX))
