"""Aggregation rules and the steps that go before them, by name."""

from typing import Any

from federation import plugins
from strategies.rules import coordinate, distance, reference, steps, ward
from strategies.rules.chaining import Chain, misplaced

AGGREGATORS: dict[str, Any] = {
    "ward": ward.ward,
    "mean": coordinate.mean,
    "median": coordinate.median,
    "trimmed-mean": coordinate.trimmed_mean,
    "fltg": reference.fltg,
    "fedgreed": distance.fedgreed,
    "fltrust": reference.fltrust,
    "fltg-trusted": reference.fltg_trusted,
    "fedgreed-trusted": reference.fedgreed_trusted,
    "trusted-only": reference.trusted_only,
    "geometric-median": distance.geometric_median,
    "krum": distance.krum,
    "multi-krum": distance.multi_krum,
    "bulyan": distance.bulyan,
    "centered-clip": distance.centered_clip,
    "clip": steps.clip,
    "nnm": steps.nnm,
    "bucket": steps.Bucket,
}


def chain(text: str) -> Chain:
    """The one rule that text such as `clip(factor=2) | median` describes."""
    specs = plugins.parse(text)
    built = [(spec.name, plugins.build("aggregator", spec, AGGREGATORS)) for spec in specs]
    for spec, (name, step) in zip(specs[:-1], built, strict=False):
        if spec.module is None and not hasattr(step, "step"):
            raise misplaced(name)
    return Chain(built)
