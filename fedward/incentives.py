"""What to pay for effort, given a client table. No training is involved."""

from pathlib import Path
from typing import Any

import numpy as np

from federation.errors import UserError
from fedward.plots import check_new_figure, plot_response
from game.effort import Workers
from game.equilibrium import Thresholds, thresholds
from game.incentives import contract, factor_within, named_factors, response_curve
from server_app.table import INCENTIVE_COLUMNS, read_table

_CURVE_POINTS = 500


def incentives(
    clients: str | Path,
    *,
    reward_factor: float | None = None,
    payment_budget: float | None = None,
    plot: str | Path | None = None,
) -> dict[str, Any]:
    """The thresholds, and the equilibrium at the given, the affordable or the recommended factor.

    `plot` names a new image of effort and payment against the factor.
    """
    if reward_factor is not None and payment_budget is not None:
        raise UserError("Give either the reward factor or the payment budget, not both.")
    if plot is not None:
        check_new_figure(Path(plot))
    table = read_table(clients, INCENTIVE_COLUMNS)
    weight, cost_rate, min_effort, max_effort = (table.columns[c] for c in INCENTIVE_COLUMNS)
    try:
        workers = Workers(weight, cost_rate, min_effort, max_effort)
        if payment_budget is not None:
            reward_factor = factor_within(workers, payment_budget)
        factor = "auto" if reward_factor is None else reward_factor
        terms = contract(weight, cost_rate, min_effort, max_effort, factor)
    except ValueError as error:
        raise UserError(str(error)) from None
    marks = thresholds(workers)
    if plot is not None:
        _plot(workers, marks, terms.factor, Path(plot))
    per_client = {"efforts": terms.efforts, "payments": terms.payments, "profits": terms.profits}
    return {
        "activation": marks.activation,
        "jump": marks.jump,
        "saturation": marks.saturation,
        "critical_factor": marks.critical,
        "jump_efforts": [marks.before_jump, marks.after_jump] if marks.jump else None,
        "recommended_factor": named_factors(workers)["auto"],
        "reward_factor": terms.factor,
        "mean_effort": float(workers.weight @ terms.efforts),
        "total_payment": float(terms.payments.sum()),
        "deviation_gain": terms.deviation_gain,
        "unique": terms.unique,
        **{k: dict(zip(table.names, v.tolist(), strict=True)) for k, v in per_client.items()},
    }


def _plot(workers: Workers, marks: Thresholds, factor: float, path: Path) -> None:
    span = 0.8 * min(marks.activation, factor), 1.1 * max(marks.saturation, factor)
    # A point on either side of λ* makes the jump vertical.
    sides = marks.critical * np.array([1 - 1e-9, 1 + 1e-9])
    factors = np.union1d(np.linspace(*span, _CURVE_POINTS), sides)
    lines = {"activation": marks.activation, "jump": marks.jump, "saturation": marks.saturation}
    drawn = {name: at for name, at in lines.items() if at is not None} | {"your factor": factor}
    plot_response(factors, response_curve(workers, factors), drawn, path)
