import inspect
import tomllib
from pathlib import Path

import pytest

from federation.errors import UserError
from federation.settings import Settings
from fedward import presets
from fedward.catalog import settings_reference
from server_app.preparation import prepare
from strategies import RobustStrategy, StackelbergProtection

ROOT = Path(__file__).parents[2]


def test_pyproject_declares_every_setting_at_its_default():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
    assert declared == Settings().flat()


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (RobustStrategy, ["aggregator"]),
        (StackelbergProtection, ["placement", "guard", "defense_share", "attack_share"]),
    ],
)
def test_the_strategies_have_the_defaults_of_a_run(function, names):
    parameters = inspect.signature(function).parameters
    assert [parameters[name].default for name in names] == [getattr(Settings(), n) for n in names]


def test_the_reference_says_what_the_model_says():
    page = (ROOT / "docs/settings.md").read_text().replace("\\|", "|")
    expected = [
        f"| `{key}` | `{default}` | {meaning} |"
        for rows in settings_reference().values()
        for key, default, meaning in rows
    ]
    tables = page.partition("\n## ")[2].splitlines()
    assert [line for line in tables if line.startswith("| `")] == expected


def test_text_from_the_command_line_means_what_toml_values_mean():
    typed = {"seed": 3, "learning-rate": 1e-4, "resume": True, "env": "X-v0", "hidden-sizes": 64}
    text = ["seed=3", "learning-rate = 1e-4", "resume=true", "env='X-v0'", "hidden-sizes=64"]
    assert Settings.parse(presets.parse_assignments(text)) == Settings.parse(typed)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"agregator": "mean"}, "Did you mean 'aggregator'"),
        ({"num_clients": 3}, "Did you mean 'num-clients'"),
        ({"aggregator": "fedgred"}, "Did you mean 'fedgreed'"),
        ({"aggregator": "fedgreed(kep=0.5)"}, "Did you mean 'keep'"),
        ({"aggregator": "fedgreed(keep=2)"}, "keep=2"),
        ({"aggregator": "fedgreed(keep=print(1))"}, "Write literals"),
        ({"aggregator": "no_such_module:rule"}, "Cannot load"),
        ({"placement": "Stackelberg"}, "Did you mean 'stackelberg'"),
        ({"attack": "non"}, "Did you mean 'none'"),
        ({"num-clients": 0}, "num-clients = 0"),
        ({"num-clients": 10_001}, "10000"),
        ({"num-clients": True}, "not a switch"),
        ({"num-server-rounds": "many"}, "integer, or 'auto'"),
        ({"attack-intensity": "nan"}, "finite"),
        ({"transport": "pigeon"}, "'stream' or 'flower'"),
        ({"damage-follows-effort": True}, "needs an incentive"),
        ({"aggregator": "bulyan", "assumed-attackers": 10}, "needs 43 clients"),
        ({"clients": "missing.csv"}, "missing.csv"),
        ({"env": "HalfCheetah-v2"}, "v5"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(values, message):
    with pytest.raises(UserError, match=message):
        prepare(Settings.parse(values))


@pytest.mark.parametrize("name", presets.presets())
def test_presets_resolve_and_resolving_again_changes_nothing(name):
    resolved = prepare(Settings.parse(presets.load(name))).settings
    assert prepare(Settings.parse(resolved.flat())).settings == resolved


def test_a_files_table_is_found_from_the_files_folder(tmp_path):
    (tmp_path / "job.toml").write_bytes(b'\xef\xbb\xbfclients = "fleet.csv"\r\n')
    assert presets.load(tmp_path / "job.toml") == {"clients": str(tmp_path / "fleet.csv")}
