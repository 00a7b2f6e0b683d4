"""Everything that can be checked before any work: settings, plug-ins, the table and the task."""

import hashlib
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from client_app.attacks import ATTACKS
from federation import plugins
from federation.errors import UserError
from federation.network import NetworkSettings
from federation.seeds import digest
from federation.settings import Settings
from federation.task import build_learner, plugin_modules
from game.attackers import ATTACKERS
from game.placements import PLACEMENTS
from server_app.roster import Roster, table_digest, table_of
from server_app.table import Table
from strategies.guards import GUARDS
from strategies.protection import strength_of
from strategies.rules import chain

MAX_VALUES = 2**28
"""Clients times parameters: one round's updates then fill a gigabyte."""

_PARTS = ("placement", "attacker", "attack", "guard", "aggregator")
_LIBRARIES = ("fedward", "gymnasium", "mujoco", "numba", "numpy", "torch")
_OPERATIONAL = {
    *("out", "resume", "tensorboard", "round-timeout", "quorum-wait", "clients"),
    *(str(field.alias) for field in NetworkSettings.model_fields.values()),
}
"""Settings that do not change what a run learns. The table counts by content, not by path."""


@dataclass(frozen=True)
class Prepared:
    """A run that may start."""

    settings: Settings
    """With nothing left to choose but `out` and what depends on the replies."""
    table: Table | None
    parameters: int
    plugin_files: dict[str, Path]
    identity: dict[str, Any]
    """Equal for two runs exactly when they are the same experiment."""


def result_settings(settings: Settings) -> dict[str, Any]:
    """The settings that a run's results depend on."""
    return {key: value for key, value in settings.flat().items() if key not in _OPERATIONAL}


def simulated_secret(seed: int) -> bytes:
    """The server's secret when nobody has to be kept from knowing it."""
    return digest(seed, "secret")


def prepare(settings: Settings) -> Prepared:
    """Resolve `settings`, or refuse them with the cause and the fix."""
    plugins.load("placement", settings.placement, PLACEMENTS)
    plugins.load("attacker", settings.attacker, ATTACKERS)
    if settings.attack != "none":
        plugins.load("attack", settings.attack, {"none": None, **ATTACKS})
    guard, rule = plugins.load("guard", settings.guard, GUARDS), chain(settings.aggregator)
    if table := table_of(settings):
        found = {"clients": str(Path(settings.clients).absolute()), "num-clients": len(table.names)}
        settings = Settings.parse(settings.flat() | found)
    settings = settings.filled({"defense-strength": strength_of(guard)}).with_task_resolved()
    _check_combination(settings, rule, guard)
    parameters = _checked_model_size(settings, guard)
    Roster(settings, table, simulated_secret(settings.seed))
    files = _plugin_files(settings)
    identity = {
        "settings": result_settings(settings),
        "table": table and table_digest(table),
        "plugins": {name: hashlib.sha256(p.read_bytes()).hexdigest() for name, p in files.items()},
        "versions": _versions(),
    }
    return Prepared(settings, table, parameters, files, identity)


def _check_combination(settings: Settings, rule: Any, guard: Any) -> None:
    if settings.server_env == "none":
        for key, part in (("aggregator", rule), ("guard", guard)):
            if getattr(part, "trusted", None) == "required" or getattr(part, "replays", False):
                raise UserError(
                    f"The {key} {getattr(settings, key)!r} runs episodes on the server, but "
                    f"server-env is 'none'. Use the default {key}, or give the server the task."
                )
    if settings.incentive == "none":
        for key, unused in (("damage-follows-effort", False), ("reward-factor", "auto")):
            if settings.flat()[key] != unused:
                raise UserError(f"{key} needs an incentive. Set incentive = 'potential-game'.")
    if settings.assumed_attackers != "auto":
        asked = max(1, round(settings.fraction_train * settings.num_clients))
        if asked < (least := rule.least_clients(settings.assumed_attackers)):
            raise UserError(
                f"With assumed-attackers = {settings.assumed_attackers}, {settings.aggregator!r} "
                f"needs {least} clients in a round, but {asked} train. Lower it, or use 'auto'."
            )


def _checked_model_size(settings: Settings, guard: Any) -> int:
    learner = build_learner(settings, server=True)
    learner.close()
    if settings.num_clients * learner.layout.size > MAX_VALUES:
        raise UserError(
            f"{settings.num_clients:,} clients with {learner.layout.size:,} parameters each exceed "
            f"the limit of {MAX_VALUES:,} values a round. Lower num-clients or hidden-sizes."
        )
    if getattr(guard, "replays", False) and learner.period > 1:
        raise UserError(
            f"The guard {settings.guard!r} cannot recompute episodes that span rounds. "
            "Set restart-every = 1, or use the guard 'screen'."
        )
    return learner.layout.size


def _plugin_files(settings: Settings) -> dict[str, Path]:
    """The source files of the users' modules that the settings name. All are imported by now."""
    specs = [spec for key in _PARTS for spec in plugins.parse(getattr(settings, key))]
    modules = {spec.module for spec in specs if spec.module} | set(plugin_modules(settings))
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in sorted(modules)}
    return {name: Path(file).resolve() for name, file in files.items() if file}


@cache
def _versions() -> dict[str, str]:
    return {library: version(library) for library in _LIBRARIES}
