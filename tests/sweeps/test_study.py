import pytest

from federation.errors import UserError
from fedward.cli.sweep import _parse_seeds
from fedward.sweeps import studies
from fedward.sweeps.study import load


@pytest.fixture
def read(tmp_path):
    def read(text, overrides=None, seeds=None):
        path = tmp_path / "study.toml"
        path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
        return load(str(path), overrides or {}, seeds)

    return read


def test_cells_are_the_product_of_the_axes(read):
    [study] = read('seeds = [2, 0, 2]\n[axes]\nattack = ["none", "zero"]\nquorum = [0.5, 1]')
    assert [cell.labels for cell in study.cells] == [
        (attack, quorum) for attack in ("none", "zero") for quorum in ("0.5", "1")
    ]
    assert study.cells[3].settings == {"attack": "zero", "quorum": 1}
    assert study.cells[3].seeds == (2, 0)
    assert study.report.baseline == {"attack": "none"}


def test_later_sources_win(read, tmp_path):
    (tmp_path / "base.toml").write_text("a = 0\nb = 0\nc = 0\nd = 0\ne = 0\nseed = 5")
    text = """
    preset = "base.toml"
    settings = { b = 1, c = 1, d = 1, e = 1 }
    axes.kind = [{ label = "bundle", e = 4 }, { label = "plain" }]
    [[grids]]
    settings = { c = 2, d = 2, e = 2 }
    """
    [study] = read(text, {"d": 3, "e": 3})
    assert study.cells[0].settings == {"a": 0, "b": 1, "c": 2, "d": 3, "e": 4}
    assert study.cells[1].settings["e"] == 3


def test_grids_have_their_own_seeds_unless_the_command_line_gives_some(read):
    text = """
    seeds = [0]
    axes = { rule = ["a", "b"], attack = ["x"] }
    [[grids]]
    [[grids]]
    seeds = [0, 1]
    axes = { attack = ["y"], rule = ["b"] }
    """
    found = [(cell.labels, cell.seeds) for cell in read(text)[0].cells]
    assert found == [(("a", "x"), (0,)), (("b", "x"), (0,)), (("b", "y"), (0, 1))]
    assert {cell.seeds for cell in read(text, seeds=[7])[0].cells} == {(7,)}


def test_includes_are_read_once_each_from_their_own_folder(read, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "part.toml").write_text('include = ["../study.toml"]\nseeds = [1]')
    found = read('include = ["sub/part.toml", "table4", "table4"]')
    assert [study.name for study in found] == ["part", "table4"]
    assert found[0].folder == tmp_path / "sub"


def test_a_table_on_the_command_line_is_found_from_the_working_directory(read, monkeypatch):
    [study] = read("")
    monkeypatch.chdir(study.folder.parent)
    [cell] = read("", {"clients": "mine.csv"})[0].cells
    assert cell.settings["clients"] == str(study.folder.parent / "mine.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = [0]", "Did you mean 'seeds'"),
        ('env = "Acrobot-v1"', r"under \[settings\]"),
        ("seeds = []", "seeds.*at least 1"),
        ("seeds = [true]", "seeds.*integer"),
        ("seeds = 3", "seeds.*list"),
        ("seeds = [0", "not valid TOML"),
        ('[axes]\nattack = "zero"', "axes.attack.*list"),
        ("[axes]\nattack = []", "axes.attack.*at least 1"),
        ('[axes]\nattack = ["zero", "zero"]', "twice"),
        ("[axes]\nseed = [0, 1]", "seeds = "),
        ("[settings]\nout = 'here'", "--out"),
        ("[axes]\na = [{ x = 1 }]\nx = [2]", "earlier axis"),
        ("[[grids]]\naxes.a = [1]\n[[grids]]\naxes.b = [1]", "same axes"),
        ("[report]\nmetrics = ['final-return']", "Did you mean 'final_return'"),
        ("[report]\ntarget = 1", "Did you mean 'target-return'"),
        ("axes.a = ['left']\nreport.baseline.a = 'lfet'", "Did you mean 'left'"),
        ("axes.a = [1]\nreport.baseline.b = 1", "baseline axis"),
        ("preset = 'paper-cartpol'", "Did you mean 'paper-cartpole'"),
        ("include = ['tabel4']", "Did you mean 'table4'"),
        ("include = ['gone.toml']", "no study file"),
        ("include = ['study.toml']", "only includes itself"),
        ("[axes]\n" + "".join(f"a{i} = [0, 1]\n" for i in range(60)), "over 100,000"),
    ],
)
def test_a_mistake_gets_one_message(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_an_override_that_could_change_nothing_is_refused(read):
    with pytest.raises(UserError, match="varies attack"):
        read("axes.attack = ['zero']", {"attack": "none"})


def test_seeds_on_the_command_line():
    assert _parse_seeds("0-2, 7") == [0, 1, 2, 7]
    for text in ("", "a", "3-1", "-1", "0-99999999999"):
        with pytest.raises(UserError, match="--seeds"):
            _parse_seeds(text)


def test_every_study_of_the_paper_has_its_search_beside_ours():
    parts = load("paper", {})
    assert {part.name for part in parts} == {n for n in studies() if n.startswith("paper-")}
    for part in parts:
        assert {"stackelberg", "stackelberg-paper"} <= {cell.labels[0] for cell in part.cells}
    assert all(studies().values())
