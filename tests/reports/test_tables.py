import csv
import io

import pytest
from markdown_it import MarkdownIt

from fedward.reports import tables
from fedward.reports.content import Table, number
from fedward.reports.formats import as_csv, as_latex, as_markdown
from fedward.reports.results import read_run

AXES = ("rule", "attack")
GRID = {
    ("mean", "none"): [100, 300],
    ("mean", "noise"): [20, 60],
    ("ours", "none"): [90, 290],
    ("ours", "noise"): [80, "KeyError"],
    ("control", "none"): [50, 50],
}
NAMES = ["=1+1", " @SUM(A1)", "-2+3", "a|b", "<b>x</b>", "[a](b) *c* `d` ~~e~~", "a\\", "&amp; $x$"]


def texts(table):
    return [[getattr(entry, "text", entry) for entry in row] for row in table.rows]


def named(*names):
    return Table("t", "T", "", ["name", "value"], [[name, number(-1.25, 1)] for name in names])


def test_a_cell_says_how_many_of_its_seeds_it_rests_on(sweep_of):
    results = sweep_of(
        ("rule",), {("a",): [10, 20, 60], ("b",): [10, "boom", None], ("c",): [None]}
    )
    assert texts(tables.summary(results)) == [
        ["a", "30 ± 26", "15 ± 13", "3"],
        ["b", "10†", "5†", "1 of 3"],
        ["c", "–†", "–†", "0 of 1"],
    ]
    assert [row[:3] for row in texts(tables.problems(results))] == [
        ["b", "1", "failed"],
        ["b", "2", "missing"],
        ["c", "0", "missing"],
    ]


def test_a_damaged_summary_is_a_run_without_a_result(sweep_of):
    path = sweep_of((), {(): [1]}).cells[()].runs[0].path
    (path / "summary.json").write_text("{")
    assert read_run(path).status == "damaged"


def test_differences_pair_seeds_within_the_other_axes(sweep_of):
    table = tables.differences(sweep_of(AXES, GRID, metrics=["final_return"]))
    assert texts(table)[:2] == [
        ["ours", "none", "−10 [−10, −10]", "2"],
        ["ours", "noise", "+60†", "1 of 2"],
    ]
    assert [row[2].strong for row in table.rows] == [True, False, False]


def test_shares_of_one_cell_with_each_row_s_worst_case(sweep_of):
    results = sweep_of(AXES, GRID, baseline={"rule": "mean", "attack": "none"})
    assert texts(tables.heatmap(results, "mean_return", share=True)) == [
        ["mean", "100.0", "20.0", "20.0", "noise"],
        ["ours", "95.0", "80.0†", "80.0†", "noise"],
        ["control", "25.0", "–", "25.0", "none"],
    ]


def test_the_worst_case_of_damage_is_the_highest(sweep_of):
    table = tables.heatmap(sweep_of(AXES, GRID), "mean_damage", share=False)
    assert texts(table)[0] == ["mean", "200", "40", "200", "none"]
    assert [entry.shade for entry in table.rows[0][1:3]] == [0, 1]


def test_runs_that_never_reach_the_target_rank_last(sweep_of):
    cells = {("fast",): [100, 50, 10], ("slow",): [100, 10, 10], ("lost",): [100, "boom"]}
    table = tables.time_to_target(sweep_of(("rule",), cells, metrics=["total_payment"]), 40)
    assert texts(table) == [
        ["fast", "2 of 3", "8", "4", "never", "16"],
        ["slow", "1 of 3", "never", "4", "never", "never"],
        ["lost", "1 of 1†", "4†", "4†", "4†", "8†"],
    ]


def test_csv_has_unrounded_numbers_and_no_formula():
    header, *rows = csv.reader(io.StringIO(as_csv(named(*NAMES[:4], "\t=x", "-0.5"))))
    assert header == ["name", "value"]
    assert [name for name, _ in rows] == ["'=1+1", "' @SUM(A1)", "'-2+3", "a|b", "' =x", "-0.5"]
    assert {value for _, value in rows} == {"-1.25"}


@pytest.mark.parametrize("name", [*NAMES, "a\\|b", "my_rules:Trim(x=1)", "![a](http://b)"])
def test_markdown_reads_back_as_the_same_text(name):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    cells = [token for token in parser.parse(as_markdown(named(name))) if token.type == "inline"]
    assert [(part.type, part.content) for part in cells[3].children] == [("text", name.strip())]
    assert cells[4].content == "−1.2"


def test_latex_has_no_command_from_a_name():
    row = as_latex(named(r"[\input{x}] 5% a_b & $c$ --" + "\n")).splitlines()[8]
    assert row == r"{[}\textbackslash{}input\{x\}{]} 5\% a\_b \& \$c\$ -{}-  & $-$1.2 \\"
