"""Guards, by name: what protecting a client does."""

from typing import Any

from strategies.guards import modelled, replay, screen

GUARDS: dict[str, Any] = {
    "screen": screen.screen,
    "replay": replay.replay,
    "modelled": modelled.modelled,
}
