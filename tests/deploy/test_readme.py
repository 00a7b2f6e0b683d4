"""The README's commands, as typed but for the number of rounds, and the manual's links."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from fedward.deployment.folders import free_ports

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
COMMANDS = [
    shlex.split(line, comments=True) for line in re.findall(r"^(?:fedward|flwr) .*", README, re.M)
]
SHORT = ["--set", "num-server-rounds=4", "--set", "final-episodes=1"]


def test_the_commands_work_in_order(descendants, tmp_path, monkeypatch):
    monkeypatch.setenv("FLWR_LOCAL_SUPERLINK_HTTP_API_PORT", str(free_ports(1)[0]))
    checkout = tmp_path / "checkout"
    shutil.copytree(
        ROOT,
        checkout,
        ignore=lambda folder, names: [
            n for n in names if Path(folder) == ROOT and n.startswith((".", "runs", "sweeps"))
        ],
    )
    assert len(COMMANDS) >= 8
    for command in COMMANDS:
        extra = SHORT if command[1] in ("train", "sweep", "deploy") else []
        if command[0] == "flwr":  # A small machine may lack the two cores that Flower asks for.
            extra = ["--federation-config", "client-resources-num-cpus=1 init-args-num-cpus=1"]
        done = subprocess.run(
            command + extra, cwd=checkout, capture_output=True, text=True, timeout=600, check=False
        )
        assert done.returncode == 0, (command, done.stderr)
    (summary,) = (tmp_path / "home/runs").glob("*/summary.json")
    assert json.loads(summary.read_text())["final_return"] >= 475


@pytest.mark.parametrize(
    "page", ["README.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", (ROOT / page).read_text())
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
