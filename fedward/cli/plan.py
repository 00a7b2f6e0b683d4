"""`fedward plan`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedward.cli.output import JsonFlag, print_json, reserved_stdout


def plan(
    clients: Annotated[
        Path, Argument(help="A CSV table: client, damage, defense_cost, attack_cost.")
    ],
    defense_share: Annotated[
        float | None, Option(help="Your budget, as a share of all defense costs.  [default: 0.3]")
    ] = None,
    defense_budget: Annotated[float | None, Option(help="Your budget, as an amount.")] = None,
    attack_share: Annotated[
        float | None,
        Option(help="The attacker's budget, as a share of all attack costs.  [default: 0.3]"),
    ] = None,
    attack_budget: Annotated[
        float | None, Option(help="The attacker's budget, as an amount.")
    ] = None,
    accuracy: Annotated[
        float, Option(help="The chance that the attacker sees a client's protection correctly.")
    ] = 0.8,
    strength: Annotated[float, Option(help="The chance that protection stops an attack.")] = 0.8,
    placement: Annotated[
        str, Option(help="A name from `fedward list`, or module:attribute.")
    ] = "stackelberg",
    draws: Annotated[int | None, Option(help="Add a schedule for this many rounds.")] = None,
    seed: Annotated[
        int | None, Option(help="Make the schedule repeatable, and so no longer secret.")
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Plot damage against your budget to a new PNG, SVG or PDF file.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Choose whom to protect within a budget."""
    from fedward import planning
    from fedward.cli.advice import describe_plan

    with reserved_stdout():
        result = planning.plan(
            clients,
            defense_share=defense_share,
            defense_budget=defense_budget,
            attack_share=attack_share,
            attack_budget=attack_budget,
            accuracy=accuracy,
            strength=strength,
            placement=placement,
            draws=draws,
            seed=seed,
            plot=plot,
        )
    if json:
        print_json(dict(result))
        return
    print(*describe_plan(result), sep="\n")
    if plot:
        print(f"Plot: {plot.resolve()}")
