"""Recompute each protected update from its seed, and compare."""

from logging import getLogger
from typing import Annotated

import numpy as np
from pydantic import Field

from federation.errors import RunError, UserError
from strategies.contract import Floats, Inspection, Mask
from strategies.rules.geometry import norms
from strategies.rules.traits import declares

_TRIAL_ROUNDS = 3


@declares(strength=1.0, replays=True)
def replay(
    updates: Floats,
    inspection: Inspection,
    *,
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 1e-3,
) -> Mask:
    """Raise an alarm on an update that differs from its replay by more than `tolerance` of it.

    The first rounds are a trial. The server replays every client, and replays them again from the
    neighboring float32 model to see whether the task amplifies rounding. If it does, only clients
    whose machines have reproduced a replay can be accused. If none has, the run stops.
    """
    if inspection.replay is None:
        raise UserError("The guard 'replay' needs the server to have the task. Use 'screen'.")
    state, clients = inspection.state, inspection.clients
    rounds = int(state.get("rounds", np.zeros(1))[0]) + 1
    on_trial = rounds <= _TRIAL_ROUNDS
    checked = inspection.protected | on_trial
    expected = inspection.replay(clients[checked], False)
    matches = np.zeros(len(clients), np.bool_)
    matches[checked] = _close(updates[checked], expected, inspection, tolerance)

    nobody = clients[:0]
    state["rounds"] = np.array([rounds])
    state["reproduced"] = np.union1d(state.get("reproduced", nobody), clients[matches])
    if on_trial:
        steady = _close(inspection.replay(clients, True), expected, inspection, tolerance)
        state["steady"] = np.append(state.get("steady", steady[:0]), steady)
        state["tried"] = np.union1d(state.get("tried", nobody), clients)
    # Rounding now and then flips a sampled action on any task, hence not all.
    forgiving = bool(state["steady"].mean() >= 0.99)
    if rounds == _TRIAL_ROUNDS:
        _conclude(inspection, forgiving)
    if on_trial and not len(state["reproduced"]):
        return np.zeros_like(matches)
    alarms: Mask = checked & ~matches & (forgiving | np.isin(clients, state["reproduced"]))
    return alarms


def _close(sent: Floats, expected: Floats, inspection: Inspection, tolerance: float) -> Mask:
    """Block by block, so that a large block cannot hide a change to a small one."""
    errors = sent - expected
    blocks = inspection.blocks.values()
    close: Mask = np.all(
        [norms(errors[:, block]) <= tolerance * norms(expected[:, block]) for block in blocks], 0
    )
    return close


def _conclude(inspection: Inspection, forgiving: bool) -> None:
    """Say what the trial found, if replay cannot work for all."""
    tried, reproduced = inspection.state["tried"], inspection.state["reproduced"]
    if not len(reproduced) and len(tried) > 1:
        raise RunError(
            f"The guard 'replay' reproduced no client's update in {_TRIAL_ROUNDS} rounds. Either "
            "the task is not determined by its seed, the nodes' task, versions or hardware differ "
            "from the server's, or every client is compromised. Use the guard 'screen'."
        )
    unverified = np.flatnonzero(~np.isin(inspection.clients, reproduced))
    if len(unverified) and not forgiving:
        getLogger("flwr").warning(
            "This task amplifies rounding, so the guard 'replay' cannot tell other hardware from "
            "an attack. It will not accuse %s until it has reproduced one of their updates. "
            "The guard 'screen' has no such limit.",
            ", ".join(inspection.names[row] for row in unverified),
        )
