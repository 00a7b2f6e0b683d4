"""An aggregator and an attack of your own. `study.toml` sweeps an option of the first."""

import numpy as np

from client_app.contract import Scene
from strategies.contract import Context, Floats


def shortest(updates: Floats, context: Context, *, keep: float = 0.7) -> Floats:
    """Average the share `keep` of the updates that are shortest."""
    lengths = np.linalg.norm(updates, axis=1)
    kept = lengths <= np.quantile(lengths, keep)
    context.accepted = kept.astype(np.float32)
    context.metrics["longest_kept"] = float(lengths[kept].max())
    return updates[kept].mean(axis=0)


def scramble(update: Floats, scene: Scene, *, scale: float = 30.0) -> Floats:
    """Send the honest numbers in a random order, and much larger."""
    return scale * scene.rng.permutation(update)
