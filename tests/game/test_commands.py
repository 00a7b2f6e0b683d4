"""`fedward plan` and `fedward incentives`, as users call them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fedward
from federation.errors import RunError, UserError
from fedward.cli.advice import describe_incentives, describe_plan
from fedward.incentives import incentives
from game.population import generate

EXAMPLE = Path(__file__).parents[2] / "docs" / "clients.csv"
WORKERS = "client,weight,cost_rate,min_effort,max_effort\n"


def save(folder, rows, header="client,damage,defense_cost,attack_cost\n"):
    path = folder / "table.csv"
    path.write_text(header + "\n".join(rows), encoding="utf-8")
    return path


def test_a_plan_matches_a_worked_example(tmp_path):
    # The attacker takes b whenever a looks protected, unless b does too: 0.8·0.8 of the time.
    plan = fedward.plan(save(tmp_path, ["a,10,1,1", "b,6,1,1"]), defense_budget=1, attack_budget=1)
    assert plan.protected == plan["protected"] == ["a"]
    assert plan.clients["b"]["attack_chance"] == pytest.approx(0.64)
    assert plan.expected_damage == pytest.approx(0.64 * 6 + 0.36 * 2)
    assert (plan.standard_error, plan.learning_damage, plan.budget_used) == (0, 6, 1)
    assert "schedule" not in plan


def test_the_command_prints_the_plan_and_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "fedward", "plan", EXAMPLE, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == dict(fedward.plan(EXAMPLE))
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numba" in loaded
    assert not loaded & {"torch", "ray", "flwr", "matplotlib"}


def test_row_order_never_changes_a_sampled_plan(tmp_path):
    clients = np.transpose(generate(24, np.random.default_rng(0)))
    rows = [f"c{i},{w},{d},{a}" for i, (w, d, a) in enumerate(clients)]
    plan = fedward.plan(save(tmp_path, rows))
    assert plan == fedward.plan(save(tmp_path, rows[::-1]))
    assert 0 < plan.standard_error < plan.expected_damage / 200


def test_a_schedule_is_secret_unless_seeded():
    def mixed(**options):
        return fedward.plan(EXAMPLE, placement="stackelberg-mixed", draws=500, **options)

    first, second = mixed(), mixed()
    assert first.schedule != second.schedule
    assert first.clients == second.clients
    seeded = mixed(seed=1)
    assert seeded.schedule == mixed(seed=1).schedule
    for names in [*seeded.schedule, seeded.protected]:
        assert sum(seeded.clients[name]["defense_cost"] for name in names) <= seeded.defense_budget
    for name, client in seeded.clients.items():
        share = np.mean([name in names for names in seeded.schedule])
        assert share == pytest.approx(client["protection_chance"], abs=0.07)
    assert "Round 500: " in "".join(describe_plan(seeded))


def test_a_bandit_is_judged_in_play():
    plan = fedward.plan(EXAMPLE, placement="thompson")
    assert plan.rotates
    assert plan.standard_error > 0
    assert plan.expected_damage < plan.comparison["none"]["expected_damage"]


def test_a_users_placement_takes_options_and_is_held_to_the_rules(tmp_path, monkeypatch):
    (tmp_path / "own_placement.py").write_text(
        "import numpy as np\n"
        "def first(game, turn, *, count: int = 0):\n"
        "    return np.arange(game.size) < 10 // (10 // count)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    plan = fedward.plan(EXAMPLE, placement="own_placement:first(count=1)")
    assert (plan.protected, plan.standard_error) == (["assembly-north"], 0)
    with pytest.raises(UserError, match=r"spends 9\.9"):
        fedward.plan(EXAMPLE, placement="own_placement:first(count=2)")
    with pytest.raises(UserError, match=r"spends 9\.9"):
        fedward.plan(EXAMPLE, placement="own_placement:first(count=2)", defense_budget=9.9 - 1e-7)
    with pytest.raises(RunError, match="ZeroDivisionError"):
        fedward.plan(EXAMPLE, placement="own_placement:first")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"defense_share": 0.2, "defense_budget": 3}, "not both"),
        ({"attack_share": 30}, "between 0 and 1"),
        ({"defense_budget": float("nan")}, "defense budget must be finite"),
        ({"accuracy": 0}, "accuracy"),
        ({"draws": 0}, "draws"),
        ({"placement": "stakelberg"}, "Did you mean 'stackelberg'"),
        ({"placement": "stackelberg(effort=0)"}, "Bad option effort"),
        ({"plot": "plot.doc"}, "End the name in"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        fedward.plan(EXAMPLE, **options)


def test_the_budget_plot_is_written_once(tmp_path):
    table, path = save(tmp_path, ["a,10,1,1", "b,6,1,1"]), tmp_path / "budget.png"
    curve = fedward.plan(table, attack_budget=1, plot=path).curve
    ours = [point["expected_damage"] for point in curve if point["placement"] == "stackelberg"]
    assert (len(ours), ours[0], ours[-1]) == pytest.approx((11, 10, 2))
    image = path.read_bytes()
    assert image.startswith(b"\x89PNG")
    for command in (fedward.plan, incentives):
        with pytest.raises(UserError, match="already exists"):
            command(EXAMPLE, plot=path)
    assert path.read_bytes() == image


def test_names_stay_text_in_the_terminal(tmp_path, cli):
    done = cli("plan", save(tmp_path, ["[red]a[/b] :smile:,10,1,1", "007,6,1,1"]))
    assert done.returncode == 0
    assert "[red]a[/b] :smile:" in done.stdout


def test_incentives_reports_the_check_values(tmp_path, cli):
    table = save(tmp_path, ["a,500,1,1,10", "b,300,1.5,1,12", "c,200,2,1,14"], WORKERS)
    result = json.loads(cli("incentives", table, "--json", "--plot", "effort.svg").stdout)
    marks = [result[key] for key in ("activation", "jump", "saturation", "reward_factor")]
    assert marks == pytest.approx([1.333333, 1.661119, 3.943662, 1.01 * 1.661119], abs=1e-6)
    assert result["mean_effort"] == pytest.approx(
        np.dot([0.5, 0.3, 0.2], [*result["efforts"].values()])
    )
    assert result["payments"]["a"] == pytest.approx(marks[3] * result["mean_effort"] * 10)
    assert result["profits"]["a"] == pytest.approx(result["payments"]["a"] - 100)
    assert "<svg" in (tmp_path / "effort.svg").read_text(encoding="utf-8")


def test_a_budget_that_ends_inside_the_jump_stays_below_it():
    result = incentives(EXAMPLE, payment_budget=400)
    assert result["total_payment"] < 100
    assert result["reward_factor"] < result["jump"]
    assert result["unique"]


def test_no_jump_and_several_equilibria_are_said(tmp_path):
    smooth = incentives(save(tmp_path, ["a,1,1,1,2", "b,1,1,5,9"], WORKERS))
    assert smooth["jump"] is None
    assert "without a jump" in "".join(describe_incentives(smooth))
    at_jump = incentives(EXAMPLE, reward_factor=incentives(EXAMPLE)["jump"])
    assert "not unique" in "".join(describe_incentives(at_jump))


@pytest.mark.parametrize(
    "options",
    [{"reward_factor": -1}, {"payment_budget": np.nan}, {"reward_factor": 1, "payment_budget": 1}],
)
def test_bad_incentive_options_are_refused(options):
    with pytest.raises(UserError, match=r"must be|not both"):
        incentives(EXAMPLE, **options)
