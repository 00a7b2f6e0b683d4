"""Every name that a user can choose, with a line on each, read from the code itself."""

import inspect
import json
from collections.abc import Mapping
from typing import Any

from client_app.attacks import ATTACKS
from federation.section import Section
from federation.settings import Settings
from fedward.presets import presets
from fedward.sweeps import studies
from game.attackers import ATTACKERS
from game.placements import PLACEMENTS
from strategies.guards import GUARDS
from strategies.rules import AGGREGATORS


def catalog() -> dict[str, dict[str, str]]:
    """Descriptions by kind and name."""
    return {
        "presets": {
            name: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
            for name, path in presets().items()
        },
        "studies": studies(),
        "placements": _described(PLACEMENTS),
        "guards": _described(GUARDS),
        "aggregators": _described(AGGREGATORS),
        "attacks": _described(ATTACKS),
        "attackers": _described(ATTACKERS),
        "settings": {
            key: f"{meaning} Default: {default}."
            for rows in settings_reference().values()
            for key, default, meaning in rows
        },
    }


def settings_reference() -> dict[str, list[tuple[str, str, str]]]:
    """By section: each key, its default as TOML spells it, and its meaning."""
    sections = [base for base in reversed(Settings.__bases__) if issubclass(base, Section)]
    return {
        _first_line(section).rstrip("."): [
            (str(field.alias), json.dumps(field.default), " ".join(str(field.description).split()))
            for field in section.model_fields.values()
        ]
        for section in sections
    }


def _described(table: Mapping[str, Any]) -> dict[str, str]:
    return {name: _first_line(part) for name, part in table.items()}


def _first_line(part: Any) -> str:
    return (inspect.getdoc(part) or "").partition("\n")[0]
