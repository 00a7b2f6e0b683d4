"""What `plan` and `incentives` print: plain aligned text, in which a name is never markup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len


def describe_plan(plan: Mapping[str, Any]) -> Iterator[str]:
    """The clients, the placements side by side, the advice, and the schedule if there is one."""
    clients = sorted(
        plan["clients"].items(), key=lambda c: (-c[1]["protection_chance"], -c[1]["damage"])
    )
    yield from _table(
        ("Client", "Damage", "Defense cost", "Protected", "Attacked", "by a learner"),
        (
            (
                name,
                _number(client["damage"]),
                _number(client["defense_cost"]),
                _protection(client["protection_chance"], rotates=plan["rotates"]),
                f"{client['attack_chance']:.0%}",
                f"{client['learning_attack_chance']:.0%}",
            )
            for name, client in clients
        ),
    )
    yield "Expected damage a round (± standard error; exact where there is none)"
    yield from _table(
        ("Placement", "Attacker forgets", "Attacker learns", "Budget used"),
        (
            (
                f"{name} *" if name == plan["placement"] else name,
                _estimate(row["expected_damage"], row["standard_error"]),
                _estimate(row["learning_damage"], row["learning_standard_error"]),
                _number(row["budget_used"]),
            )
            for name, row in plan["comparison"].items()
        ),
    )
    spending = f"{_number(plan['budget_used'])} of the budget of {_number(plan['defense_budget'])}"
    if plan["rotates"]:
        yield f"* Protect another set each round, for an average of {spending}."
        if "schedule" not in plan:
            yield "  --draws N gives the sets for N rounds. Keep them secret."
    else:
        count = len(plan["protected"])
        yield f"* Protect {count:,} of {len(clients):,} clients, for {spending}."
    yield (
        f"  The attacker has {_number(plan['attack_budget'])} to spend and reads protection "
        f"with accuracy {plan['accuracy']:g}. Protection stops {plan['strength']:.0%} of attacks."
    )
    for number, names in enumerate(plan.get("schedule", ()), start=1):
        yield "\n" * (number == 1) + f"Round {number}: {'; '.join(names) or 'nobody'}"


def describe_incentives(result: Mapping[str, Any]) -> Iterator[str]:
    """Each client's terms, the thresholds, and whatever the equilibrium needs said about it."""
    yield from _table(
        ("Client", "Effort", "Payment", "Profit"),
        (
            (name, *(_number(result[key][name]) for key in ("efforts", "payments", "profits")))
            for name in result["efforts"]
        ),
    )
    jump = "none: effort rises with the factor without a jump"
    if result["jump"] is not None:
        before, after = map(_number, result["jump_efforts"])
        jump = f"{result['jump']:.7g}, where mean effort leaps from {before} to {after}"
    yield f"Activation   {result['activation']:.7g}, below which everybody does the least"
    yield f"Jump         {jump}"
    yield f"Saturation   {result['saturation']:.7g}, above which everybody does the most"
    yield f"Recommended  {result['recommended_factor']:.7g}\n"
    yield (
        f"At the reward factor {result['reward_factor']:.8g}, mean effort is "
        f"{_number(result['mean_effort'])} and the total payment is "
        f"{_number(result['total_payment'])} a round."
    )
    yield f"No client can gain more than {result['deviation_gain']:.1g} by changing its effort."
    if not result["unique"]:
        yield "The equilibrium is not unique here. This is the one with the most effort."
    if result["reward_factor"] <= result["activation"]:
        yield "This factor buys no effort beyond the minimum."
    if losers := sum(profit < 0 for profit in result["profits"].values()):
        yield f"Clients that lose money at their minimum effort: {losers:,}."


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    lines = [header, *rows]
    widths = [min(max(map(cell_len, column)), 60) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for name, *cells in lines:
        right = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield "  ".join((name + " " * (widths[0] - cell_len(name)), *right)).rstrip()
    yield ""


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _estimate(value: float, error: float) -> str:
    return f"{_number(value)} ± {_number(float(f'{error:.2g}'))}" if error else _number(value)


def _protection(chance: float, *, rotates: bool) -> str:
    if rotates:
        return f"{chance:.0%}"
    return "yes" if chance else "no"
