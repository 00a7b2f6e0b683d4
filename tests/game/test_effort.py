"""The effort game against its check values, its identities and searches for a better effort."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from game.effort import EffortGame, Workers
from game.equilibrium import equilibrium, thresholds
from game.incentives import contract, factor_within, named_factors, response, response_curve
from game.population import generate_workers

CHECK = Workers([5, 3, 2], [1, 1.5, 2], [1, 1, 1], [10, 12, 14])
KINDS = list(product(["stationary", "total-budget"], ["quadratic", "linear"]))
SEEDS = st.integers(0, 10**6)


def random_game(seed, strategies="stationary", cost="quadratic"):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 6)
    least = rng.uniform(0, 2, size) * (rng.random(size) < 0.8)
    most = least + rng.uniform(1, 9, size) * ((rng.random(size) < 0.8) | (np.arange(size) == 0))
    workers = Workers(rng.uniform(0.1, 5, size), rng.uniform(0.5, 2, size), least, most)
    return EffortGame(workers, rng.lognormal(0, 1), int(rng.integers(1, 4)), strategies, cost), rng


def random_efforts(game, rng):
    """Feasible efforts, often at a bound or in a corner."""
    least, most = game.workers.min_effort, game.workers.max_effort
    level = least + (most - least) * rng.uniform(-0.3, 1.3, len(most)).clip(0, 1)
    if game.strategies == "stationary":
        return np.outer(level, np.ones(game.rounds))
    return level[:, None] * rng.dirichlet(np.full(game.rounds, rng.choice([0.05, 3])), len(most))


def deviate(efforts, client, other):
    return np.where(np.arange(len(efforts))[:, None] == client, other, efforts)


def test_the_check_values_hold():
    marks = thresholds(CHECK)
    found = (marks.activation, marks.jump, marks.saturation, marks.before_jump, marks.after_jump)
    assert found == pytest.approx((1.333333, 1.661119, 3.943662, 2.208016, 7.040079), abs=1e-6)


def test_equal_clients_jump_where_the_closed_form_says():
    marks = thresholds(Workers([1] * 4, [1.5] * 4, [1, 2, 1, 1], [9, 8, 7, 9]))
    assert (marks.jump, marks.before_jump, marks.after_jump) == pytest.approx((2.4, 2, 7))


def test_payoffs_match_a_worked_example():
    workers, efforts = Workers([3, 1], [1, 2], [0, 0], [9, 9]), np.array([[2.0, 0], [4, 4]])
    assert EffortGame(workers, 2, 2, "total-budget").payoffs(efforts).tolist() == [6, -36]
    assert EffortGame(workers, 2, 2, "total-budget", "linear").payoffs(efforts).tolist() == [8, 12]


@pytest.mark.parametrize(("strategies", "cost"), KINDS)
@given(seed=SEEDS)
def test_the_potential_follows_a_lone_deviation(strategies, cost, seed):
    game, rng = random_game(seed, strategies, cost)
    before = random_efforts(game, rng)
    for client, weight in enumerate(game.workers.weight):
        after = deviate(before, client, random_efforts(game, rng))
        change = (game.payoffs(after) - game.payoffs(before))[client]
        rise = game.potential(after) - game.potential(before)
        assert rise == pytest.approx(weight * change, abs=1e-9)


@pytest.mark.parametrize(("strategies", "cost"), KINDS)
@given(seed=SEEDS)
def test_no_client_gains_by_leaving_an_equilibrium(strategies, cost, seed):
    game, rng = random_game(seed, strategies, cost)
    found = equilibrium(game)
    efforts, workers = found.efforts, game.workers
    bounded = efforts[:, 0] if strategies == "stationary" else efforts.sum(axis=1)
    assert (efforts >= 0).all()
    assert bounded == pytest.approx(bounded.clip(workers.min_effort, workers.max_effort))
    assert found.deviation_gain < 1e-8
    for step, client in product([1, 1, 1, 0.3, 0.01, 0.01], range(len(efforts))):
        other = efforts + step * (random_efforts(game, rng) - efforts)
        gains = game.payoffs(deviate(efforts, client, other)) - game.payoffs(efforts)
        assert gains[client] < 1e-8


@pytest.mark.parametrize(("strategies", "cost"), KINDS)
@given(seed=SEEDS)
def test_sweeps_never_lower_the_potential(strategies, cost, seed):
    game, rng = random_game(seed, strategies, cost)
    efforts = random_efforts(game, rng)
    before = game.potential(efforts)
    game.sweep(efforts)
    assert game.potential(efforts) >= before - 1e-9


@pytest.mark.parametrize("cost", ["quadratic", "linear"])
@pytest.mark.parametrize("factor", [0.3, 1.5, 6])
def test_the_deviation_gain_matches_a_grid_search(cost, factor):
    game, efforts = EffortGame(CHECK, factor, cost=cost), np.array([[3.0], [7], [2]])
    gains = [
        (game.payoffs(deviate(efforts, client, level)) - game.payoffs(efforts))[client]
        for client, most in enumerate(CHECK.max_effort)
        for level in np.linspace(1, most, 300)
    ]
    assert game.deviation_gain(efforts) == pytest.approx(max(gains), rel=1e-4)


@given(seed=SEEDS)
def test_effort_changes_exactly_at_the_thresholds(seed):
    workers = random_game(seed)[0].workers
    marks = thresholds(workers)
    least, most = workers.weight @ workers.min_effort, workers.weight @ workers.max_effort

    def around(factor):
        return [response(workers, factor * (1 + side))[0] for side in (-1e-8, 1e-8)]

    below, above = around(marks.activation)
    assert below == pytest.approx(least, abs=1e-12)
    assert response(workers, marks.activation + 1e-6)[0] > least
    below, above = around(marks.saturation)
    assert below < above == most
    below, above = around(marks.critical)
    if marks.jump is None:
        assert below == pytest.approx(above, rel=1e-2)
    else:
        assert (below, above) == pytest.approx((marks.before_jump, marks.after_jump), rel=1e-2)


def test_several_equilibria_are_reported():
    jump = thresholds(CHECK).jump
    assert [equilibrium(EffortGame(CHECK, jump * x)).unique for x in (0.999, 1, 1.001)] == [1, 0, 1]
    assert response(CHECK, jump)[0] == pytest.approx(7.040079)
    optional = Workers([1, 1, 1], [1, 1, 1], [0, 0, 0], [5, 5, 5])
    assert equilibrium(EffortGame(optional, 1.0)).unique
    for game in (EffortGame(optional, 2.0), EffortGame(optional, 0.4, cost="linear")):
        found = equilibrium(game)
        assert found.unique is False
        assert found.efforts.ravel().tolist() == [5, 5, 5]
    assert equilibrium(EffortGame(CHECK, 1.0, 3, "total-budget")).unique
    assert equilibrium(EffortGame(CHECK, 3.0, 3, "total-budget")).unique is False


def test_ranges_that_do_not_overlap_have_no_jump():
    assert thresholds(Workers([1, 1], [1, 1], [1, 5], [2, 9])).jump is None


@given(seed=SEEDS)
def test_a_budget_buys_no_less_than_any_affordable_factor(seed):
    game, rng = random_game(seed)
    factors = np.linspace(0, 1.2 * thresholds(game.workers).saturation, 40)
    efforts, payments = response_curve(game.workers, factors)
    budget = payments.max() * rng.random() ** 2
    effort, payment = response(game.workers, factor_within(game.workers, budget))
    assert payment <= budget
    assert effort >= efforts[payments <= budget].max() * (1 - 1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_generated_workers_show_the_four_cases(seed):
    columns = generate_workers(30, np.random.default_rng(seed))
    efforts = {name: contract(*columns, name).efforts for name in named_factors(Workers(*columns))}
    assert (efforts["below-activation"] == 1).all()
    assert 1 < efforts["below-jump"].mean() < 1.5
    assert efforts["above-jump"].mean() > 4
    assert (efforts["auto"] == efforts["above-jump"]).all()
    assert (efforts["above-saturation"] == columns[3]).all()
