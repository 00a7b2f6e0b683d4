"""`fedward.plan`: whom to protect, given a client table and a budget. No training is involved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federation import plugins
from federation.errors import RunError, UserError
from federation.seeds import generator
from fedward.plots import check_new_figure, plot_budget_curve
from game.arrays import Mask
from game.assessment import Assessment, assess_play, assess_sets, sample_size
from game.knapsack import allowance, pack
from game.mixture import draw
from game.placements import PLACEMENTS, Placement
from game.protection import Game, Turn
from server_app.table import PLAN_COLUMNS, read_table
from strategies.answers import affordable

MAX_SCHEDULE_CELLS = 100_000_000
MAX_DRAWS = 1_000_000

_DEFAULT_SHARE = 0.3
_COMPARED = ("none", "random", "greedy", "stackelberg", "stackelberg-mixed")
_IGNORE_FEEDBACK = (*_COMPARED, "stackelberg-paper")
_PLOTTED = ("greedy", "stackelberg", "stackelberg-mixed")


@dataclass(frozen=True)
class Plan(Mapping[str, Any]):
    """A plan. Fields are also keys, and `dict(plan)` is what `fedward plan --json` prints."""

    placement: str
    protected: list[str]
    """If the placement `rotates`, the affordable set of those that it protects most often."""
    rotates: bool
    expected_damage: float
    """A round, against the paper's attacker, who forgets each signal."""
    standard_error: float
    learning_damage: float
    """A round, against an attacker who has learned each client's rate of protection."""
    learning_standard_error: float
    budget_used: float
    defense_budget: float
    attack_budget: float
    accuracy: float
    strength: float
    clients: dict[str, dict[str, float]]
    comparison: dict[str, dict[str, float]]
    schedule: list[list[str]] | None = None
    curve: list[dict[str, Any]] | None = None

    def __getitem__(self, key: str) -> Any:
        if key not in list(self):
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self) if getattr(self, field.name) is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def plan(
    clients: str | Path,
    *,
    defense_share: float | None = None,
    defense_budget: float | None = None,
    attack_share: float | None = None,
    attack_budget: float | None = None,
    accuracy: float = 0.8,
    strength: float = 0.8,
    placement: str = "stackelberg",
    draws: int | None = None,
    seed: int | None = None,
    plot: str | Path | None = None,
) -> Plan:
    """Plan protection for the table `clients`. Each budget is 30% of the total cost unless given.

    The plan is the same every time. The schedule of `draws` rounds is secret: it comes from fresh
    randomness unless there is a `seed`. `plot` names a new image of damage against the budget.
    """
    table = read_table(clients, PLAN_COLUMNS)
    damage, defense_cost, attack_cost = (table.columns[column] for column in PLAN_COLUMNS)
    defense = _budget("defense", defense_share, defense_budget, float(defense_cost.sum()))
    attack = _budget("attack", attack_share, attack_budget, float(attack_cost.sum()))
    try:
        game = Game(damage, defense_cost, attack_cost, defense, attack, accuracy, strength)
    except ValueError as error:
        raise UserError(str(error)) from None
    most_draws = min(MAX_DRAWS, MAX_SCHEDULE_CELLS // game.size)
    if draws is not None and not 1 <= draws <= most_draws:
        raise UserError(f"The draws must be between 1 and {most_draws:,}, not {draws}.")
    if plot is not None:
        check_new_figure(Path(plot))

    chosen = _Trial.run(game, placement)
    rivals = {name: chosen if name == placement else _Trial.run(game, name) for name in _COMPARED}
    names = np.array(table.names, dtype=object)
    chances = chosen.assessment.protection_chance
    usual = pack(chances, game.defense_cost, game.defense_budget) & (chances > 0)
    result = Plan(
        placement=placement,
        protected=names[usual].tolist(),
        rotates=bool((chances != usual).any()),
        **chosen.figures(),
        defense_budget=defense,
        attack_budget=attack,
        accuracy=accuracy,
        strength=strength,
        clients={name: chosen.client(index) for index, name in enumerate(table.names)},
        comparison={name: t.figures() for name, t in (rivals | {placement: chosen}).items()},
    )
    if draws is not None:
        rng = np.random.default_rng() if seed is None else generator(seed, "schedule")
        turns = (Turn(number + 1, rng, chosen.state) for number in range(draws))
        result = replace(result, schedule=[names[chosen.place(game, t)].tolist() for t in turns])
    if plot is not None:
        curve = _budget_curve(game, rivals)
        plot_budget_curve(curve, defense, Path(plot))
        result = replace(result, curve=curve)
    return result


@dataclass(frozen=True)
class _Trial:
    """A placement that has planned for a game, and how it fares there."""

    game: Game
    place: Placement
    state: dict[str, NDArray]
    assessment: Assessment

    @classmethod
    def run(cls, game: Game, text: str) -> "_Trial":
        place = plugins.load("placement", text, PLACEMENTS)
        (spec,) = plugins.parse(text)
        if spec.module:
            place = partial(_checked, text, place)
        elif spec.name in ("stackelberg", "stackelberg-mixed") and not spec.options:
            # A plan is made once, so it may take longer than one of the many in a training run.
            place = partial(place, effort=min(max(600 // game.size, 1), 6))
        planning, judging = generator(0, "planning"), generator(0, "assessment")
        state: dict[str, NDArray] = {}
        if spec.name not in _IGNORE_FEEDBACK:
            return cls(game, place, state, assess_play(game, place, state, judging))
        rounds = sample_size(game) if spec.name == "random" else 1
        sets = np.array([place(game, Turn(n + 1, planning, state)) for n in range(rounds)])
        if spec.name == "stackelberg-mixed":
            sets = draw(game, state, sample_size(game), judging)
        return cls(game, place, state, assess_sets(game, sets, judging))

    def figures(self) -> dict[str, Any]:
        forgetful, learning = self.assessment.forgetful, self.assessment.learning
        return {
            "expected_damage": forgetful.damage,
            "standard_error": forgetful.standard_error,
            "learning_damage": learning.damage,
            "learning_standard_error": learning.standard_error,
            "budget_used": float(self.assessment.protection_chance @ self.game.defense_cost),
        }

    def client(self, index: int) -> dict[str, float]:
        return {
            "damage": float(self.game.damage[index]),
            "defense_cost": float(self.game.defense_cost[index]),
            "protection_chance": float(self.assessment.protection_chance[index]),
            "attack_chance": min(float(self.assessment.forgetful.attack_chance[index]), 1.0),
            "learning_attack_chance": float(self.assessment.learning.attack_chance[index]),
        }


def _budget(side: str, share: float | None, amount: float | None, total: float) -> float:
    if amount is not None and share is not None:
        raise UserError(f"Give either the {side} share or the {side} budget, not both.")
    if share is not None and not 0 <= share <= 1:
        raise UserError(f"The {side} share must be between 0 and 1, as in 0.3, not {share}.")
    return (_DEFAULT_SHARE if share is None else share) * total if amount is None else amount


def _checked(text: str, place: Placement, game: Game, turn: Turn) -> Mask:
    """Hold a user's placement to the rules that ours keep."""
    try:
        answer = place(game, turn)
    except Exception as error:  # The user's code may raise anything.
        raise RunError(f"The placement {text!r} failed: {type(error).__name__}: {error}") from error
    try:
        return affordable(answer, game, allowance(game.defense_budget))
    except RunError as error:
        raise UserError(f"{text}: {error}") from None


def _budget_curve(game: Game, known: Mapping[str, _Trial]) -> list[dict[str, Any]]:
    """Plans made afresh at each tenth of the cost of protecting everybody, and the actual one."""
    total = float(game.defense_cost.sum())
    others = {b for b in np.linspace(0, total, 11) if abs(b - game.defense_budget) > total / 100}
    curve = []
    for budget in sorted({*map(float, others), game.defense_budget}):
        variant = replace(game, defense_budget=budget)
        for name in _PLOTTED:
            trial = known[name] if budget == game.defense_budget else _Trial.run(variant, name)
            curve.append({"defense_budget": budget, "placement": name, **trial.figures()})
    return curve
