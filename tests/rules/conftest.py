import numpy as np
import pytest

from strategies.contract import Context, Trusted


@pytest.fixture(scope="session")
def context():
    """The context of n equal clients. The server's updates are `own`, which its loss prefers."""

    def make(n, own=None, **fields):
        if own is not None:
            own = np.atleast_2d(own).astype(np.float32)
            target = own.mean(axis=0, dtype=np.float64)
            fields["trusted"] = Trusted(own, lambda rows: ((rows - target) ** 2).sum(axis=1))
        defaults = {
            "clients": np.arange(n),
            "weights": np.full(n, 1 / n, np.float32),
            "rng": np.random.default_rng(0),
        }
        return Context(**defaults | fields)

    return make
