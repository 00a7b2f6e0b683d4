"""The one model behind `pyproject.toml`, `flwr run -c`, TOML files and `--set`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, ValidationError

from federation.errors import UserError, unknown
from federation.network import NetworkSettings
from federation.section import Auto, Section
from federation.task import TaskSettings, resolve_task
from game.population import MAX_CLIENTS

Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]


class RunSettings(Section):
    """The run."""

    num_clients: Annotated[int, Field(ge=1, le=MAX_CLIENTS)] = 30
    """Clients, however many nodes host them. A client table overrides it."""
    num_server_rounds: Annotated[int, Field(ge=1, le=10**8)] | Auto = "auto"
    """Rounds. `auto` is enough to learn the task."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Root of the clients' randomness and, in simulation, of the server's secret."""
    clients: str = "generated"
    """Path of a client table on the server."""
    evaluate_every: Annotated[int, Field(ge=1)] | Auto = "auto"
    """Rounds between the server's evaluations."""
    evaluation_episodes: Annotated[int, Field(ge=1, le=10_000)] | Auto = "auto"
    """Episodes in each of those. The final evaluation has `final-episodes`."""
    final_episodes: Annotated[int, Field(ge=1, le=10_000)] | Auto = "auto"
    """Episodes behind `final_return`."""
    out: str = "auto"
    """The run folder. `auto` makes a new one under `runs/`."""
    resume: bool = False
    """Continue the run in `out`."""
    tensorboard: bool = False
    """Also write TensorBoard logs. Needs the `tensorboard` extra."""


class AttackSettings(Section):
    """The simulated attack."""

    attack: str = "none"
    """What a compromised client does."""
    attacker: str = "bayesian"
    """How the red team picks its targets."""
    attack_intensity: Annotated[float, Field(ge=0, le=1e6)] = 0.5
    """η, which scales gradient noise and reward poison."""
    attack_share: Share = 0.3
    """The attack budget, as a share of the total attack cost."""
    observation_accuracy: Fraction = 0.8
    """q, the chance that the attacker sees a client's protection correctly."""
    reshuffle_every: NonNegativeInt = 100
    """Rounds between redraws of a generated population. 0 keeps it fixed."""


class DefenseSettings(Section):
    """The defense."""

    placement: str = "stackelberg-mixed"
    """How the server picks whom to protect."""
    defense_share: Share = 0.3
    """The defense budget, as a share of the total defense cost."""
    guard: str = "screen"
    """What protecting a client does."""
    defense_strength: Share | Auto = "auto"
    """δ, the chance that the guard stops an attack. `auto` is the guard's measured rate."""
    aggregator: str = "ward"
    """The rule that combines updates, or a chain of steps joined by `|`."""
    assumed_attackers: NonNegativeInt | Auto = "auto"
    """f for rules that need it. `auto` is 30% of the replies, or the most that the rule allows."""
    trusted_share: Share = 0.07
    """The server's own trusted work, as a share of the clients', if a rule or guard uses it."""


class IncentiveSettings(Section):
    """Paying for effort."""

    incentive: Literal["none", "potential-game"] = "none"
    """With `potential-game`, each client's equilibrium effort replaces `local-work`."""
    reward_factor: (
        Annotated[float, Field(ge=0)]
        | Literal["auto", "below-activation", "below-jump", "above-jump", "above-saturation"]
    ) = "auto"
    """λ, as a number or by its place. `auto` is the recommended factor."""
    damage_follows_effort: bool = False
    """Set damage weights in proportion to each client's weighted effort."""


class FaultSettings(Section):
    """Lost and slow nodes."""

    fraction_train: Fraction = 1.0
    """The share of clients that is asked to train in each round."""
    round_timeout: Seconds = 120.0
    """Seconds after which a round goes on without the missing replies."""
    quorum: Fraction = 0.5
    """The share of the asked clients whose replies must be valid for a round to count."""
    quorum_wait: Seconds = 300.0
    """Seconds that the server waits below quorum for nodes to return, before it stops."""


class Settings(
    NetworkSettings,
    FaultSettings,
    IncentiveSettings,
    DefenseSettings,
    AttackSettings,
    RunSettings,
    TaskSettings,
):
    """Every setting of a run."""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check kebab-case keys and their values, which may be given as text."""
        known = [str(field.alias) for field in cls.model_fields.values()]
        for key in values:
            if key not in known:
                raise unknown("setting", key, known)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UserError(_explain(error, values)) from None

    def flat(self) -> dict[str, Any]:
        """Kebab-case keys with scalar values, as Flower and TOML hold them."""
        return self.model_dump(by_alias=True)

    def filled(self, values: Mapping[str, Any]) -> Self:
        """These settings, with `values` in the place of those that are still `auto`."""
        flat = self.flat()
        return self.parse(flat | {k: v for k, v in values.items() if flat[k] == "auto"})

    def with_task_resolved(self) -> Self:
        """These settings, with all that depends on the task chosen."""
        return self.filled(resolve_task(self))


def home() -> Path:
    """Where relative paths start. Flower's server keeps the folder of whoever started it first."""
    return Path(os.environ.get("FEDWARD_HOME") or "~/fedward").expanduser().absolute()


def _explain(error: ValidationError, values: Mapping[str, Any]) -> str:
    """One sentence on the first bad key, with every form of value that it would take."""
    place = error.errors()[0]["loc"][:1]
    reasons = [
        problem["msg"].removeprefix("Value error, ").removeprefix("Input ").split(", unable")[0]
        for problem in error.errors()
        if problem["loc"][:1] == place
    ]
    if not place:
        return reasons[0]
    others = "".join(f", or {reason.removeprefix('should be ')}" for reason in reasons[1:])
    return f"Bad setting {place[0]} = {values[str(place[0])]!r}: {reasons[0].rstrip('.')}{others}."
