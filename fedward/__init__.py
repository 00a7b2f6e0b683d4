"""Federated reinforcement learning under attack: `fedward.train(...)` and `fedward.plan(...)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedward.planning import plan
    from fedward.training import train

__all__ = ["plan", "train"]

APP_PACKAGES = (
    "client_app",
    "compiled",
    "federation",
    "game",
    "learning",
    "server_app",
    "strategies",
)
"""What a server or a node needs. With `fedward` itself, these are all of the project's packages."""

_HOMES = {"plan": "fedward.planning", "train": "fedward.training"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that planning does not pay for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fedward' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
