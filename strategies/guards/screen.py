"""A statistical test of each protected update, which needs nothing but the update."""

from typing import Annotated

import numpy as np
from pydantic import Field

from strategies.contract import Floats, Inspection, Mask, Trusted
from strategies.rules.evidence import weigh
from strategies.rules.geometry import middle
from strategies.rules.traits import declares


@declares(strength=0.4, trusted="optional")
def screen(
    updates: Floats,
    inspection: Inspection,
    *,
    excess: Annotated[float, Field(ge=1)] = 2.4,
) -> Mask:
    """Raise an alarm on an update that is far too long, or that adds to a client's bad record.

    Too long is `excess` times the usual limit, as sent or whitened by the server's rollouts. The
    record is of opposing those rollouts. Without any, the other clients stand in for them. Only
    the policy's block is tested.
    """
    block, trusted = next(iter(inspection.blocks.values())), inspection.trusted
    own = trusted and Trusted(np.ascontiguousarray(trusted.updates[:, block]))
    rows = np.ascontiguousarray(updates[:, block])
    evidence = weigh(rows, inspection.clients, own, inspection.rng, inspection.state)
    allowance = np.full(len(rows), excess * (1 + 4 / len(rows)))  # A median of few is unsure.
    if inspection.efforts is not None:  # Less work makes an honest update noisier.
        allowance *= np.sqrt(np.maximum(middle(inspection.efforts) / inspection.efforts, 1))
    too_long = evidence.fit * allowance < 1
    # A record alone raises no alarm: the client may be honest again.
    opposed = (evidence.suspicion > 12) & (evidence.agreement < -1.5)
    # Nor does likeness alone: an attacker may copy an honest client to have it blamed.
    colluding = (evidence.suspicion > 4) & (evidence.voice < 0.4)
    alarms: Mask = too_long | opposed | colluding
    return alarms
