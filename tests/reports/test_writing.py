import json
import subprocess
import sys
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

from federation.errors import UserError
from fedward.reports import charts
from fedward.reports.results import read_run
from fedward.reports.run_section import run_section
from fedward.reports.study_section import study_section
from fedward.reports.writing import write_report

HOSTILE = '_<script>"$\\frac{$'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links, self.sources = set(), [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for key, value in attrs if (tag, key) == ("a", "href")]
        self.sources += [value for key, value in attrs if key in ("src", "srcset")]

    def handle_data(self, data):
        self.text.append(data)

    @property
    def drawn_text(self):
        images = (b64decode(url.removeprefix("data:image/svg+xml;base64,")) for url in self.sources)
        return [text for image in images for text in ElementTree.fromstring(image).itertext()]


@pytest.fixture
def interrupted_run(tmp_path):
    """Four rounds, and the start of a fifth line in both logs."""
    (tmp_path / "config.toml").write_text('env = "CartPole-v1"\n')
    rows = "1,,9,1\n2,12,11,0\n3,,13,0\n4,20,15,1\n5,"
    (tmp_path / "metrics.csv").write_text("round,return,client_return,damage\n" + rows)
    events = [
        {"round": 1, "protected": ["ann"], "attacked": [HOSTILE]},
        {"round": 2, "protected": ["ann"], "attacked": ["ann"], "caught": ["ann"]},
        {"round": 3},
        {"round": 4, "attacked": [HOSTILE], "dropped": {"ann": "late"}},
    ]
    (tmp_path / "events.jsonl").write_text("".join(f"{json.dumps(e)}\n" for e in events) + '{"ro')
    return tmp_path


def test_a_sweep_s_page_stands_alone_keeps_names_as_text_and_needs_no_torch(sweep_of, tmp_path):
    cells = {("a", "x"): [1, 2], (HOSTILE, "x"): [2, 4], ("a", "y"): [3, "<img src=x>"]}
    sweep_of(("rule", "<u>"), cells, metrics=["mean_return"], share=True, target_return=2.0)
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import fedward.__main__"
    )
    command = [sys.executable, "-c", code, "report", tmp_path / "sweep"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not {"torch", "ray", "numba"} & set(done.stdout.split())
    assert "Warning" not in done.stderr

    report = tmp_path / "sweep" / "report"
    page = Page(report / "index.html")
    assert not {"script", "u", "iframe"} & page.tags
    assert {HOSTILE, "<img src=x>", "<i>A study</i>", "a (1 of 2 seeds)"} <= set(page.text)
    assert f"{HOSTILE}, x" in page.drawn_text
    written = {path.relative_to(report).as_posix() for path in report.glob("*/*")}
    assert set(page.links) == written
    assert (report / "figures" / "study-curves.png").read_bytes().startswith(b"\x89PNG")
    assert b"/Type3" not in (report / "figures" / "study-share-mean-return.pdf").read_bytes()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("axes", "cells"),
    [
        ((), {(): [5]}),
        (("a", "b"), {("x", "y"): [None], ("z", "y"): ["boom"]}),
        (("a", "b", "c"), {("x", "y", "z"): [0, 0], ("w", "y", "v"): [-3, -3]}),
    ],
)
def test_thin_results_still_draw(sweep_of, axes, cells):
    results = sweep_of(axes, cells, metrics=["final_return"], share=True, target_return=1.0)
    blocks = study_section(results).blocks
    assert {"summary", "curves", "target"} <= {block.name for block in blocks}
    for panel in (panel for block in blocks for panel in getattr(block, "panels", ())):
        panel.draw(Figure().add_subplot())


def test_every_cell_has_a_curve_and_no_panel_repeats_a_colour(sweep_of):
    cells = {(f"rule {rule}", attack): [1] for rule in range(17) for attack in "xy"}
    panels = charts.learning_curves(sweep_of(("rule", "attack"), cells)).panels
    assert {(name, panel.title[-1]) for panel in panels for name in panel.legend} == set(cells)
    assert all(len(set(panel.legend.values())) == len(panel.legend) for panel in panels)


def test_the_timeline_marks_each_event_in_its_round(interrupted_run):
    [timeline] = [b for b in run_section(read_run(interrupted_run)).blocks if b.name == "timeline"]
    marks = {}
    for panel in timeline.panels:
        panel.draw(axes := Figure().add_subplot())
        marks[panel.title] = axes.images[0].get_array().tolist()
    assert marks == {
        "Protected": [[1, 1, 0, 0], [0, 0, 0, 0]],
        "Attacked": [[0, 1, 0, 0], [1, 0, 0, 1]],
        "Caught by the guard": [[0, 1, 0, 0], [0, 0, 0, 0]],
        "Dropped replies": [[0, 0, 0, 1], [0, 0, 0, 0]],
    }


def test_an_interrupted_run_is_reported_as_such(interrupted_run):
    page = Page(write_report(interrupted_run))
    assert any("interrupted" in text for text in page.text)
    assert HOSTILE in page.drawn_text


def test_other_folders_and_damaged_logs_get_a_message(interrupted_run):
    with pytest.raises(UserError, match="neither a run nor a sweep"):
        write_report(interrupted_run / "nothing")
    (interrupted_run / "metrics.csv").write_text("round;return\n")
    with pytest.raises(UserError, match=r"metrics\.csv is damaged"):
        write_report(interrupted_run)
