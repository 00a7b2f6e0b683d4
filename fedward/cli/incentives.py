"""`fedward incentives`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedward.cli.output import JsonFlag, print_json


def incentives(
    clients: Annotated[
        Path, Argument(help="A CSV table: client, weight, cost_rate, min_effort, max_effort.")
    ],
    reward_factor: Annotated[
        float | None, Option(help="Pay at this factor.  [default: just above the jump]")
    ] = None,
    payment_budget: Annotated[
        float | None, Option(help="Find the factor that buys most effort for this much a round.")
    ] = None,
    plot: Annotated[
        Path | None,
        Option(help="Plot effort and payment against the factor to a new PNG, SVG or PDF file."),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Work out what to pay clients for their effort."""
    from fedward.cli.advice import describe_incentives
    from fedward.incentives import incentives as calculate

    result = calculate(
        clients, reward_factor=reward_factor, payment_budget=payment_budget, plot=plot
    )
    if json:
        print_json(result)
        return
    print(*describe_incentives(result), sep="\n")
    if plot:
        print(f"Plot: {plot.resolve()}")
