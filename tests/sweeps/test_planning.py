import sys

import pytest

from federation.errors import UserError
from fedward.sweeps import studies
from fedward.sweeps.folder import SweepFolder
from fedward.sweeps.jobs import execute
from fedward.sweeps.planning import plan
from fedward.sweeps.running import run_sweep
from fedward.sweeps.study import load

PAIR = ["mean", "my_rules:scaled"]


def planned(source, **overrides):
    return plan(load(str(source), overrides), overrides)


def ids(path, **overrides):
    return [job.id for job in planned(path, **overrides).jobs]


@pytest.mark.parametrize(
    ("file", "old", "new", "rerun"),
    [
        ("my_rules.py", "by=1.0", "by=0.5", [False, True]),
        ("helper.py", "1", "2", [False, True]),
        ("clients.csv", "ann,5", "ann,6", [True, True]),
        ("clients.csv", "bob,1,1,1\ncy,2,1,1", "cy,2,1,1\nbob,1.0,1,1", [False, False]),
        ("tiny.toml", "0.05", "0.06", [True, True]),
        ("tiny.toml", "[settings]", "[settings]\nquorum = 0.5\nround-timeout = 9", [False, False]),
    ],
)
def test_an_edit_changes_only_the_runs_that_it_affects(write_study, file, old, new, rerun):
    path = write_study(PAIR)
    before = ids(path)
    edited = path.parent / file
    edited.write_text(edited.read_text().replace(old, new))
    assert [a != b for a, b in zip(before, ids(path), strict=True)] == rerun


def test_identity_survives_a_move_and_a_value_given_as_text(write_study):
    path = write_study(PAIR, seeds=[0, 1])
    before = ids(path)
    assert len(set(before)) == 4
    moved = path.parent.rename(path.parent.with_name("elsewhere")) / path.name
    assert ids(moved, **{"num-server-rounds": "6"}) == before


def test_the_study_s_plug_in_wins_and_is_unloaded(write_study, tmp_path, monkeypatch):
    (tmp_path / "my_rules.py").write_text("raise RuntimeError")
    monkeypatch.syspath_prepend(tmp_path)
    path, before = write_study(PAIR), sys.path[:]
    assert planned(path).jobs[1].recipe.modules["my_rules"] == path.parent / "my_rules.py"
    assert not {"my_rules", "helper"} & set(sys.modules)
    assert sys.path[: len(before)] == before
    assert str(path.parent) not in sys.path


def test_a_plug_in_edited_after_planning_never_runs_under_the_old_name(write_study, tmp_path):
    path = write_study(PAIR)
    job = planned(path).jobs[1]
    (path.parent / "helper.py").write_text("SCALE = 2\n")
    assert "differ" in execute(job, tmp_path / "run", tmp_path / "log")
    assert not (tmp_path / "run").exists()


def test_studies_share_equal_runs(write_study):
    write_study(["mean", "median"], name="first")
    both = write_study(["mean"], seeds=[0, 1], name="second").with_name("both.toml")
    both.write_text('include = ["first.toml", "second.toml"]')
    result = planned(both)
    first, second = result.comparisons
    assert len(result.jobs) == 3
    assert first.cells[0].runs[0] == second.cells[0].runs[0]


def test_one_label_cannot_stand_for_two_experiments(write_study):
    path = write_study(["mean"])
    path.write_text(path.read_text() + "[[grids]]\n[[grids]]\nsettings.quorum = 1")
    with pytest.raises(UserError, match="two grids"):
        planned(path)


@pytest.mark.parametrize("name", [name for name in studies() if not name.startswith("paper-")])
def test_packaged_studies_are_valid(name):
    result = planned(name)
    assert 0 < len(result.jobs) <= sum(len(c.runs) for s in result.comparisons for c in s.cells)


def test_a_dry_run_and_a_typo_write_nothing(write_study, tmp_path, capsys):
    out = tmp_path / "out"
    run_sweep(str(write_study(PAIR, seeds=[0, 1])), out=out, overrides={}, dry_run=True)
    assert "4 runs: 0 finished, 4 to run" in capsys.readouterr().out
    with pytest.raises(UserError, match=r"aggregator = medain.*Did you mean 'median'"):
        run_sweep(str(write_study(["mean", "medain"])), out=out, overrides={})
    assert not out.exists()


def test_a_folder_takes_one_sweep_at_a_time_and_keeps_other_studies(write_study, tmp_path):
    folder = SweepFolder(tmp_path / "out")
    first, second = (planned(write_study(PAIR, name=name)).comparisons for name in "ab")
    with folder.claim(first), pytest.raises(UserError, match="Another sweep"), folder.claim(second):
        pass
    with folder.claim(second):
        assert folder.comparisons() == first + second


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    for path, message in ((tmp_path, "other files"), (tmp_path / "thesis.tex", "Cannot use")):
        with pytest.raises(UserError, match=message), SweepFolder(path).claim([]):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]
