"""Guards, by name: what protecting a client does."""

from typing import Any

from strategies.guards import modelled, screen

DEFAULT = "screen"

GUARDS: dict[str, Any] = {
    "screen": screen.screen,
    "modelled": modelled.modelled,
}
