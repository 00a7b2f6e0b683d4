"""The protection game's solvers against brute force, a linear program and closed forms."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from game.assessment import assess_sets, play
from game.attackers import ATTACKERS, bayesian, estimated_rates, learning, single
from game.exact import affordable_sets, attack_chances, every_damage, every_reply, to_masks
from game.knapsack import best_sets, pack
from game.mixture import minimax_mixture
from game.placements import PLACEMENTS
from game.population import generate
from game.protection import Game, Turn, observe, posterior
from game.search import local_search


def game_of(columns, defense=0.3, attack=0.3, accuracy=0.8, strength=0.8):
    return Game.from_shares(
        *columns, defense_share=defense, attack_share=attack, accuracy=accuracy, strength=strength
    )


def default_game(size, seed=0, **options):
    return game_of(generate(size, np.random.default_rng(seed)), **options)


def edge_game(seed, smallest=1, largest=7):
    """Tenths give ties, zeros, and budgets that are met exactly but for rounding."""
    rng = np.random.default_rng(seed)
    shape = (3, rng.integers(smallest, largest + 1))
    columns = rng.integers(0, 4, shape) / 10 if seed % 2 else rng.uniform(0.1, 5, shape)
    defense, attack = rng.choice([0, 0.3, 0.5, 1], 2)
    return game_of(
        columns, defense, attack, rng.choice([0.2, 0.5, 0.8, 1]), rng.choice([0, 0.8, 1])
    )


def turn(seed=0, state=None, feedback=None):
    return Turn(1, np.random.default_rng(seed), {} if state is None else state, feedback)


def enumerate_game(game):
    every = np.array(list(product([False, True], repeat=game.size)))
    sets = every[every @ game.defense_cost <= game.defense_budget + 1e-9]
    attacks = every[every @ game.attack_cost <= game.attack_budget + 1e-9]
    channel = np.where(sets[:, None] == every, game.accuracy, 1 - game.accuracy).prod(axis=2)
    return every, sets, attacks, channel


def test_the_posterior_follows_bayes_rule():
    assert posterior(0.3, 0.8).ravel() == pytest.approx([0.06 / 0.62, 0.24 / 0.38])
    for certain in (0.0, 1.0):
        assert posterior(certain, 1.0).ravel().tolist() == [0, 1]
        assert posterior(certain, 0.8).ravel().tolist() == [certain, certain]


def test_the_channel_errs_equally_in_both_directions():
    truth = np.tile([False, True], (20_000, 1))
    seen = observe(truth, 0.8, np.random.default_rng(0))
    assert seen.mean(axis=0) == pytest.approx([0.2, 0.8], abs=0.01)
    assert (observe(truth, 1.0, np.random.default_rng(0)) == truth).all()


def test_the_population_has_its_three_tiers():
    damage, defense, attack = generate(30, np.random.default_rng(0))
    assert np.histogram(damage, [0.8, 1.2, 3.2, 4.8, 8, 12])[0].tolist() == [15, 0, 9, 0, 6]
    assert np.abs(defense[damage > 8] / 5 - 1).max() <= 0.2
    assert np.abs(attack[damage > 8] / 3 - 1).max() <= 0.2


@pytest.mark.parametrize("seed", range(80))
def test_the_attacker_and_the_exact_defender_match_brute_force(seed):
    game = edge_game(seed)
    every, sets, attacks, channel = enumerate_game(game)
    belief = posterior(game.prior, game.accuracy).ravel()[every.astype(int)]
    values = game.damage * (1 - game.strength * belief)
    replies = np.array([bayesian(game, signal, turn()) for signal in every])
    assert (replies @ game.attack_cost <= game.attack_budget + 1e-9).all()
    assert (values * replies).sum(axis=1) == pytest.approx((values @ attacks.T).max(axis=1))

    chances = channel @ replies
    damages = (chances * game.damage * (1 - game.strength * sets)).sum(axis=1)
    assert every_damage(game)[sets @ (1 << np.arange(game.size))] == pytest.approx(damages)
    protected = PLACEMENTS["stackelberg"](game, turn())
    (row,) = np.flatnonzero((sets == protected).all(axis=1))
    assert damages[row] == pytest.approx(damages.min())
    assert attack_chances(game, protected) == pytest.approx(chances[row])


@pytest.mark.parametrize("seed", range(1, 16, 2))
def test_ties_fall_the_same_way_in_planning_and_in_play(seed):
    columns = np.random.default_rng(seed).integers(1, 4, (3, 13)) / 10
    game = game_of(columns, 0.5, 0.5, accuracy=(0.8, 1)[seed % 4 == 1], strength=0.5)
    signals = to_masks(np.arange(2**13), 13)
    assert (game.forgetful.solve(signals) == to_masks(every_reply(game), 13)).all()


def test_equal_densities_stay_exact_up_to_twenty_clients():
    cost = np.random.default_rng(0).uniform(1, 2, 20)
    sums = to_masks(np.arange(2**20), 20) @ cost
    (chosen,) = best_sets(cost[None], cost, 14.0)
    assert cost @ chosen == pytest.approx(sums[sums <= 14].max(), abs=1e-11)


@pytest.mark.parametrize("seed", range(3))
def test_large_knapsacks_match_an_integer_program(seed):
    value, _, cost = generate(150, np.random.default_rng(seed))
    fits = LinearConstraint(cost, ub=70)
    oracle = milp(
        -value, constraints=fits, integrality=1, bounds=Bounds(0, 1), options={"mip_rel_gap": 0}
    )
    assert value @ best_sets(value[None], cost, 70.0)[0] == pytest.approx(-oracle.fun)


@pytest.mark.parametrize("each", [0.1, 0.7, 1 / 3])
def test_rounding_never_costs_a_client_that_fits(each):
    cost = np.full(10_000, each)
    for count in (3, 3000, 10_000):
        assert best_sets(cost[None], cost, count * each).sum() == count
        assert pack(cost, cost, count * each).sum() == count


def test_the_greedy_route_can_do_no_real_damage():
    game = Game([2, 2, 3.3], [1, 1, 1], [2, 2, 3], 1, 4, accuracy=0.8, strength=1)
    exposure, signal = game.exposure(np.array([False, False, True])), np.zeros(3, bool)
    assert exposure @ bayesian(game, signal, turn()) == 4
    assert exposure @ bayesian(game, signal, turn(), exact=False) == 0


def test_the_greedy_route_prefers_a_better_single_client():
    game = Game([2, 9], [1, 1], [1, 10], 0, 10, accuracy=0.8, strength=1)
    assert bayesian(game, np.zeros(2, bool), turn(), exact=False).tolist() == [False, True]


def test_single_takes_the_best_client_that_it_can_afford():
    game = Game([9, 5, 4], [1, 1, 1], [3, 1, 1], 1, 2, accuracy=1, strength=0.8)
    assert single(game, np.array([False, False, False]), turn()).tolist() == [False, True, False]
    assert single(game, np.array([False, True, False]), turn()).tolist() == [False, False, True]
    assert not single(replace(game, attack_budget=0), np.zeros(3, bool), turn()).any()


def test_the_learner_starts_from_the_prior_and_finds_the_rates():
    game = default_game(4)
    assert estimated_rates(game, np.zeros(4), 0) == pytest.approx([0.3] * 4)
    rates = np.array([0, 0.25, 0.6, 1])
    seen = 10_000 * (0.2 + 0.6 * rates)
    assert estimated_rates(game, seen, 10_000) == pytest.approx(rates, abs=0.01)


@pytest.mark.parametrize("attacker", ATTACKERS)
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_every_player_keeps_to_its_budget(placement, attacker):
    large = [edge_game(seed, 21, 23) for seed in range(3) if placement != "stackelberg-paper"]
    for game in [*(edge_game(seed) for seed in range(12)), *large]:
        with np.errstate(all="raise", under="ignore"):
            protected, attacked = play(
                game, PLACEMENTS[placement], ATTACKERS[attacker], 4, np.random.default_rng(0), {}
            )
        assert (protected @ game.defense_cost <= game.defense_budget + 1e-9).all()
        assert (attacked @ game.attack_cost <= game.attack_budget + 1e-9).all()


@pytest.mark.parametrize("size", [6, 22])
@pytest.mark.parametrize("name", PLACEMENTS)
def test_a_placement_resumes_from_a_copy_of_its_state(name, size):
    place, state, feedback = PLACEMENTS[name], {}, np.arange(size) % 2 == 0
    place(default_game(size), turn(1, state))
    place(default_game(size), turn(2, state, feedback))
    assert all(array.dtype in (bool, float) for array in state.values())
    copy = {key: array.copy() for key, array in state.items()}
    first, second = (place(default_game(size), turn(3, s, feedback)) for s in (state, copy))
    assert (first == second).all()


@pytest.mark.parametrize("name", ["ucb", "thompson"])
def test_bandits_move_to_the_client_under_attack(name):
    game, state = Game([2, 1, 1], [1, 1, 1], [1, 1, 1], 1, 1, 0.8, 0.8), {}
    for seed in range(200):
        protected = PLACEMENTS[name](game, turn(seed, state, np.array([False, False, True])))
    assert protected.tolist() == [False, False, True]


@pytest.mark.parametrize("seed", range(6))
def test_the_searches_come_close_to_the_exact_optimum(seed):
    rng = np.random.default_rng(seed)
    columns = generate(12, rng) if seed % 2 else 1 + rng.pareto(1.5, (3, 12))
    game = game_of(columns, accuracy=(0.6, 0.8, 1)[seed % 3])
    damages, bits = every_damage(game), 1 << np.arange(12)
    best = damages[affordable_sets(game)].min()
    assert damages[local_search(game, rng, 4) @ bits] <= 1.01 * best
    assert damages[PLACEMENTS["stackelberg-paper"](game, turn()) @ bits] <= 1.03 * best


def test_the_search_beats_the_papers_at_thirty_clients():
    def damage(name, game):
        protected = PLACEMENTS[name](game, turn())
        return assess_sets(game, protected[None], np.random.default_rng(1)).forgetful.damage

    games = [default_game(30, seed) for seed in range(3)]
    ratios = [damage("stackelberg", game) / damage("stackelberg-paper", game) for game in games]
    assert max(ratios) <= 1.002
    assert np.mean(ratios) <= 0.96


@pytest.mark.parametrize("seed", range(20))
def test_the_mixture_matches_the_linear_program(seed):
    game = edge_game(seed, 2, 5) if seed < 12 else default_game(5, seed, defense=0.5)
    every, sets, attacks, channel = enumerate_game(game)
    payoff = np.einsum("xo,xa->oax", channel, game.exposure(sets) @ attacks.T)
    program = linprog(
        np.r_[np.zeros(len(sets)), np.ones(len(every))],
        A_ub=np.c_[payoff.reshape(-1, len(sets)), -np.repeat(np.eye(len(every)), len(attacks), 0)],
        b_ub=np.zeros(len(every) * len(attacks)),
        A_eq=[np.r_[np.ones(len(sets)), np.zeros(len(every))]],
        b_eq=[1],
    )
    assert program.success
    support, chances = minimax_mixture(game)
    mixture = (sets[:, None] == support).all(axis=2) @ chances
    assert mixture.sum() == pytest.approx(1)
    assert (payoff @ mixture).max(axis=1).sum() == pytest.approx(program.fun, rel=0.003, abs=1e-5)


def test_tiny_mixtures_are_drawn_with_their_chances():
    game = default_game(6, defense=0.5)
    sets, chances = minimax_mixture(game)
    drawn, _ = play(game, PLACEMENTS["stackelberg-mixed"], single, 3000, turn().rng, {})
    assert drawn.mean(axis=0) == pytest.approx(chances @ sets, abs=0.03)


@pytest.mark.parametrize(("accuracy", "saving"), [(0.6, 0.15), (0.8, 0.05)])
def test_rotating_resists_the_learner_better_than_the_best_fixed_set(accuracy, saving):
    game = default_game(30, accuracy=accuracy)

    def damage(name):
        protected, attacked = play(game, PLACEMENTS[name], learning, 600, turn().rng, {})
        return (game.exposure(protected) * attacked)[200:].sum()

    assert damage("stackelberg-mixed") < (1 - saving) * damage("stackelberg")


def test_identical_clients_take_equal_turns():
    game = game_of(np.ones((3, 30)))
    protected, _ = play(game, PLACEMENTS["stackelberg-mixed"], single, 2000, turn().rng, {})
    assert (protected.sum(axis=1) == 9).all()
    assert protected.mean(axis=0) == pytest.approx([0.3] * 30, abs=0.04)


def test_the_reported_error_is_the_real_spread():
    game = default_game(21)
    protected = PLACEMENTS["greedy"](game, turn())
    exact = game.exposure(protected) @ attack_chances(game, protected)
    outcomes = [assess_sets(game, protected[None], turn(s).rng).forgetful for s in range(12)]
    scores = [(outcome.damage - exact) / outcome.standard_error for outcome in outcomes]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.6


@pytest.mark.parametrize(
    "change",
    [{"accuracy": 0}, {"strength": np.nan}, {"attack_budget": np.inf}, {"attack_cost": [1, -1]}],
)
def test_an_impossible_game_is_refused(change):
    with pytest.raises(ValueError, match="must be"):
        replace(default_game(2), **change)
