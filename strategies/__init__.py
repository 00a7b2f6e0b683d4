"""Aggregation rules, guards, and the Flower strategies that apply them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from strategies.protection import StackelbergProtection
    from strategies.strategy import FLTG, FedGreed, RobustStrategy

__all__ = ["FLTG", "FedGreed", "RobustStrategy", "StackelbergProtection"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the rules alone do not pay for Flower."""
    if name not in __all__:
        raise AttributeError(f"module 'strategies' has no attribute {name!r}")
    home = "protection" if name == "StackelbergProtection" else "strategy"
    return getattr(import_module(f"strategies.{home}"), name)
