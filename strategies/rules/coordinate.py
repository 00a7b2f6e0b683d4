"""Rules that treat each coordinate alone."""

from strategies.contract import Context, Floats
from strategies.rules.columns import column_median, column_trimmed_mean
from strategies.rules.geometry import combine
from strategies.rules.traits import MAJORITY, declares


def mean(updates: Floats, context: Context) -> Floats:
    """The weighted mean: no defense."""
    return combine(updates, context.weights)


def median(updates: Floats, context: Context) -> Floats:
    """Each coordinate's median."""
    return column_median(updates)


@declares(least_clients=MAJORITY)
def trimmed_mean(updates: Floats, context: Context) -> Floats:
    """Each coordinate's mean without its f lowest and f highest values."""
    return column_trimmed_mean(updates, MAJORITY.attackers(context))
