"""How good the planners are, judged by brute force, a linear program and a separate evaluator.

Nothing here is timed. Games come from seeds 0, 1, 2...; ± is a 95% interval over games.
"""

import argparse
from itertools import product

import numpy as np
from numba import njit
from scipy import optimize, stats
from timing import header, row

from game.assessment import play
from game.attackers import bayesian, learning
from game.mixture import minimax_mixture
from game.placements import PLACEMENTS
from game.population import generate
from game.protection import Game, Turn

SIGNALS = 4000


def population(kind, size, rng):
    damage, defense, attack = generate(size, rng)
    if kind == "heavy-tailed":
        return 1 + rng.pareto(1.2, size), *rng.lognormal(0, 0.7, (2, size))
    if kind == "equal costs":
        return damage, np.ones(size), np.ones(size)
    if kind == "one dominant client":
        damage[0], defense[0], attack[0] = damage.sum(), defense.sum() / 5, attack.sum() / 5
    return damage, defense, attack


def fresh_game(kind, size, seed, accuracy=0.8):
    columns = population(kind, size, np.random.default_rng(seed))
    return Game.from_shares(
        *columns, defense_share=0.3, attack_share=0.3, accuracy=accuracy, strength=0.8
    )


def planned(name, game, seed):
    return PLACEMENTS[name](game, Turn(1, np.random.default_rng([seed, 1]), {}))


def believed_values(game, signals):
    q, total = game.accuracy, game.defense_cost.sum()
    prior = min(1, game.defense_budget / total) if total else 1
    likely = np.where(signals, q, 1 - q)
    belief = signals if q == 1 else likely * prior / (likely * prior + (1 - likely) * (1 - prior))
    return game.damage * (1 - game.strength * belief)


@njit
def branch_and_bound(value, cost, harm, room):
    """The harm done by the most valuable set. Items come sorted by density."""
    stack, best, result = [(0, room, 0.0, 0.0)], -1.0, 0.0
    while stack:
        item, left, worth, done = stack.pop()
        if worth > best:
            best, result = worth, done
        bound, spare = worth, left
        for other in range(item, len(value)):
            share = min(1.0, spare / cost[other])
            bound, spare = bound + share * value[other], spare - share * cost[other]
            if share < 1:
                break
        if bound > best + 1e-12:
            stack.append((item + 1, left, worth, done))
            if cost[item] <= left + 1e-9:
                stack.append((item + 1, left - cost[item], worth + value[item], done + harm[item]))
    return result


def evaluate(game, protected, seed):
    """Expected damage, with none of the planner's code and on signals that it never saw."""
    flips = np.random.default_rng([seed, 2]).random((SIGNALS, game.size)) > game.accuracy
    harm, cost = game.damage * (1 - game.strength * protected), game.attack_cost
    room = np.floor(game.attack_budget + 1e-9) if (cost == 1).all() else game.attack_budget
    values = believed_values(game, protected ^ flips)
    rows = zip(values, np.argsort(-values / cost), strict=True)
    return np.mean([branch_and_bound(v[o], cost[o], harm[o], room) for v, o in rows])


def edge_game(seed, largest):
    """Whole numbers give ties, zeros and budgets that are met exactly."""
    rng = np.random.default_rng(seed)
    shape = (3, rng.integers(1, largest + 1))
    columns = rng.integers(0, 4, shape) / 10 if seed % 2 else rng.uniform(0.1, 5, shape)
    return Game.from_shares(
        *columns,
        defense_share=rng.choice([0, 0.3, 0.5, 1]),
        attack_share=rng.choice([0, 0.3, 0.5, 1]),
        accuracy=rng.choice([0.5, 0.6, 0.8, 1]),
        strength=rng.choice([0, 0.8, 1]),
    )


def enumerated(game):
    """All signals, the affordable sets of each side, and P(signal | protected set)."""
    every = np.array(list(product([False, True], repeat=game.size)))
    sets = every[every @ game.defense_cost <= game.defense_budget + 1e-9]
    attacks = every[every @ game.attack_cost <= game.attack_budget + 1e-9]
    channel = np.where(sets[:, None] == every, game.accuracy, 1 - game.accuracy).prod(axis=2)
    return every, sets, attacks, channel


def brute_force_gaps(game):
    every, sets, attacks, channel = enumerated(game)
    values = believed_values(game, every)
    replies = np.array([bayesian(game, signal, None) for signal in every])
    damages = (channel @ replies * game.damage * (1 - game.strength * sets)).sum(axis=1)
    (ours,) = damages[(sets == planned("stackelberg", game, 0)).all(axis=1)]
    missed = (values @ attacks.T).max(axis=1) - (values * replies).sum(axis=1)
    return missed.max(), ours - damages.min()


def gap_to_linear_program(game):
    _, sets, attacks, channel = enumerated(game)
    harm = game.damage * (1 - game.strength * sets) @ attacks.T
    payoff = np.einsum("xo,xa->oax", channel, harm)
    signals = len(payoff)
    program = optimize.linprog(
        np.r_[np.zeros(len(sets)), np.ones(signals)],
        A_ub=np.c_[payoff.reshape(-1, len(sets)), -np.repeat(np.eye(signals), len(attacks), 0)],
        b_ub=np.zeros(signals * len(attacks)),
        A_eq=[np.r_[np.ones(len(sets)), np.zeros(signals)]],
        b_eq=[1],
    )
    if not program.success:
        raise RuntimeError(program.message)
    support, chances = minimax_mixture(game)
    mixture = (sets[:, None] == support).all(axis=2) @ chances
    return ((payoff @ mixture).max(axis=1).sum() - program.fun) / max(program.fun, 1e-3)


def saving(ours, theirs):
    percent = 100 * (1 - np.array(ours) / np.array(theirs))
    half = stats.t.ppf(0.975, len(percent) - 1) * stats.sem(percent)
    return f"{percent.mean():.1f} ± {half:.1f}% (worst {percent.min():.1f}%)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    games = 2 if parser.parse_args().quick else 30

    header("Check", "Games", "Largest gap", "Target")
    gaps = np.max([brute_force_gaps(edge_game(seed, 8)) for seed in range(20 * games)], axis=0)
    row("Attacker against brute force", 20 * games, f"{gaps[0]:.0e}", "optimal")
    row("Exact defender against brute force", 20 * games, f"{gaps[1]:.0e}", "optimal")
    tiny = [edge_game(seed, 6) for seed in range(5 * games)]
    tiny += [fresh_game("default", 6 + seed % 3, seed) for seed in range(games)]
    gap = max(map(gap_to_linear_program, tiny))
    row("Mixture against the linear program", len(tiny), f"{gap:.2%}", "2%")

    header("Population", "Clients", "Below `stackelberg-paper`", "Below `greedy`", "Target")
    others = [(kind, 30, "") for kind in ("heavy-tailed", "equal costs", "one dominant client")]
    for kind, size, target in [("default", 30, "4%"), ("default", 100, "10%"), *others]:
        rows = []
        for seed in range(games):
            game = fresh_game(kind, size, seed)
            names = ("stackelberg", "stackelberg-paper", "greedy")
            rows.append([evaluate(game, planned(name, game, seed), seed) for name in names])
        ours, paper, greedy = np.transpose(rows)
        row(kind, size, saving(ours, paper), saving(ours, greedy), target)

    header("q", "Rounds", "Paper's set", "`stackelberg`", "Mixed", "Mixed below paper's", "Target")
    for accuracy, target in ((0.6, "20%"), (0.8, "8%")):
        names = ("stackelberg-paper", "stackelberg", "stackelberg-mixed")
        damage = np.empty((len(names), games, 1000))
        for (index, name), seed in product(enumerate(names), range(games)):
            game, rng = fresh_game("default", 30, seed, accuracy), np.random.default_rng([seed, 3])
            protected, attacked = play(game, PLACEMENTS[name], learning, 1000, rng, {})
            damage[index, seed] = attacked * (1 - game.strength * protected) @ game.damage
        for rounds in (1000, 100):
            means = damage[:, :, :rounds].mean(axis=2)
            cells = [f"{mean:.1f}" for mean in means.mean(axis=1)]
            goal = target if rounds == 1000 else ""
            row(accuracy, rounds, *cells, saving(means[2], means[0]), goal)


if __name__ == "__main__":
    main()
