"""The default defense."""

from typing import Annotated

import numpy as np
from pydantic import Field

from strategies.contract import Context, Floats
from strategies.rules.evidence import weigh
from strategies.rules.geometry import average, combine
from strategies.rules.traits import declares

_LEAST_CRITIC_SAY = 0.3


@declares(trusted="optional")
def ward(
    updates: Floats,
    context: Context,
    *,
    server_weight: Annotated[float, Field(ge=0, le=1000)] = 0.05,
) -> Floats | None:
    """A mean in which length, look-alikes and a record of disagreement each cost a client its say.

    It is told neither who attacks nor how many. The server's own update, if there is one, joins
    with `server_weight`, where all clients together have 1.
    """
    say = weigh(updates, context.clients, context.trusted, context.rng, context.state).say
    # Poisoned experience shows in a critic's gradient long before it does in the noisier actor's.
    say *= np.minimum(context.other_blocks.get("critic", 1) / _LEAST_CRITIC_SAY, 1)
    context.accepted = say.astype(np.float32)
    context.metrics["mean_say"] = float(say.mean())
    weights = context.weights * say
    if context.trusted is None or not server_weight:
        return average(updates, weights)
    total = weights.sum() + server_weight
    own_share = np.float32(server_weight / total)
    return combine(updates, weights / total) + own_share * context.trusted.update
