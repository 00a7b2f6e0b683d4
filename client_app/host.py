"""The clients of one node: they train together, and some may be compromised."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from flwr.app import Context
from threadpoolctl import threadpool_limits

from client_app.attacks import ATTACKS
from client_app.contract import Attack, Scene, stage_of
from federation.errors import UserError
from federation.messages import Order, Report
from federation.plugins import load, parse_options
from federation.seeds import generator, keys
from federation.settings import Settings
from federation.task import build_learner
from learning.contract import Floats, Integers, Jobs, Learner


@dataclass(frozen=True)
class NodeOptions:
    """What a node's owner decides, through Flower's node config. The server sees none of it."""

    env_kwargs: Mapping[str, Any]
    rogue: Attack | None
    rogue_intensity: float
    allow_simulated_attacks: bool

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> Self:
        rogue = load("attack", config["rogue"], ATTACKS) if config.get("rogue") else None
        return cls(
            env_kwargs=parse_options(config.get("env-kwargs", "")),
            rogue=rogue,
            rogue_intensity=float(config.get("rogue-intensity", 1.0)),
            allow_simulated_attacks=_switch(config, "allow-simulated-attacks"),
        )


def _switch(config: Mapping[str, Any], key: str) -> bool:
    if not isinstance(value := config.get(key, True), bool):
        raise UserError(f"The node's {key} is {value!r}. Write true or false, without quotes.")
    return value


def honest_jobs(seed: int, round_: int, clients: Integers, efforts: Integers) -> Jobs:
    """The work that an order stands for. The server's replay starts from the same."""
    return Jobs(round_, clients, keys(seed, "client", clients.tolist(), round_), efforts)


class Host:
    """Answers orders for whichever clients the server deals to this node."""

    def __init__(self, settings: Settings, options: NodeOptions) -> None:
        self._seed, self._options = settings.seed, options
        self._attack = options.rogue
        if not options.rogue and options.allow_simulated_attacks and settings.attack != "none":
            self._attack = load("attack", settings.attack, ATTACKS)
        self.learner: Learner = build_learner(settings, node_env_kwargs=options.env_kwargs)
        threadpool_limits(1)  # Sums then keep their order, on a node of any size.

    def train(self, order: Order) -> Report:
        """One round of work for every client in `order`."""
        jobs = honest_jobs(self._seed, int(order.round), order.clients, order.efforts)
        attack, scenes = self._attack, self._scenes(order)
        stage = attack and stage_of(attack)
        if attack and stage in ("actions", "rewards"):
            jobs = _tampered(jobs, attack, scenes)
        results = self.learner.train(order.parameters, jobs)
        updates = results.updates
        # The red team rewrites its colluders' replies. A rogue colludes with its own clients.
        if attack and stage == "collusion" and self._options.rogue and scenes:
            updates[:] = attack(updates.copy(), scenes[0])
        elif attack and stage == "update":
            for row, scene in scenes.items():
                updates[row] = attack(updates[row], scene)
        return Report(order.clients, updates, results.steps, results.returns)

    def _scenes(self, order: Order) -> dict[int, Scene]:
        """By row of the order, for the compromised clients."""
        if not self._attack:
            return {}
        strengths = order.strengths
        if self._options.rogue:
            strengths = np.full_like(strengths, self._options.rogue_intensity)
        layout, round_ = self.learner.layout, int(order.round)
        return {
            row: Scene(
                strength=float(strengths[row]),
                tensors=layout.tensors,
                blocks=layout.blocks,
                rng=generator(self._seed, "attack", order.clients[row], round_),
                round=round_,
            )
            for row in np.flatnonzero(~np.isnan(strengths)).tolist()
        }


def _tampered(jobs: Jobs, attack: Attack, scenes: Mapping[int, Scene]) -> Jobs:
    """The jobs of clients that play or score dishonestly."""
    by_client = {int(jobs.clients[row]): scene for row, scene in scenes.items()}
    if stage_of(attack) == "actions":
        return replace(jobs, plays={client: attack(scene) for client, scene in by_client.items()})
    return replace(jobs, rewards={c: partial(_poison, attack, s) for c, s in by_client.items()})


def _poison(attack: Attack, scene: Scene, rewards: Floats) -> Floats:
    return np.asarray(attack(rewards, scene), np.float32)


# Flower's `Context.state` holds records only, and environments must live from round to round.
_HOSTS: dict[tuple[int, int], Host] = {}


def host_of(context: Context) -> Host:
    """This node's host for this run, made on first use."""
    key = (context.run_id, context.node_id)
    if key not in _HOSTS:
        settings = Settings.parse(context.run_config).with_task_resolved()
        _HOSTS[key] = Host(settings, NodeOptions.parse(context.node_config))
    return _HOSTS[key]


def release(context: Context) -> None:
    """Close this node's environments."""
    if host := _HOSTS.pop((context.run_id, context.node_id), None):
        host.learner.close()
