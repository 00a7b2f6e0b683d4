import json
import tomllib
from pathlib import Path

STUDY = Path(__file__).parents[2] / "examples/plugins/study.toml"


def test_the_plugin_aggregator_defeats_the_plugin_attack(cli, tmp_path):
    done = cli("sweep", STUDY, "--seeds", "0", "--workers", "1", "--out", "out")
    assert done.returncode == 0, done.stderr
    returns = {}
    for run in (tmp_path / "out/runs").iterdir():
        aggregator = tomllib.loads((run / "config.toml").read_text())["aggregator"]
        returns[aggregator] = json.loads((run / "summary.json").read_text())["final_return"]
    assert len(returns) == 3
    assert returns["my_parts:shortest(keep=0.7)"] > 1.5 * returns["mean"]
