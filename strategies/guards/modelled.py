"""The paper's protection, which exists only in the simulator."""

import numpy as np

from strategies.contract import Floats, Inspection, Mask
from strategies.rules.traits import declares


@declares(strength=0.8)
def modelled(updates: Floats, inspection: Inspection) -> Mask:
    """The paper's coin: the simulator foils an attack on a protected client with chance δ.

    It checks nothing and raises no alarm, so it does nothing against a real rogue.
    """
    return np.zeros(len(updates), np.bool_)
