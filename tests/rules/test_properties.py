"""What must hold for every entry of the table, including ones added later."""

import copy
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as tries
from hypothesis import strategies as st

from strategies.contract import LARGEST_VALUE
from strategies.rules import AGGREGATORS, chain

EVERY = [*AGGREGATORS, "nnm | trimmed-mean", "clip | bucket(size=3) | median"]
ROBUST = [name for name in EVERY if name not in ("mean", "bucket", "nnm")]
SEEDS = st.integers(0, 2**32)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def cloud(seed, n, width=20):
    return (1 + np.random.default_rng(seed).standard_normal((n, width))).astype(np.float32)


@pytest.mark.parametrize("name", EVERY)
@tries(max_examples=15)
@given(seed=SEEDS, width=st.sampled_from([1, 2, 130]), has_server=st.booleans())
def test_any_valid_replies_give_a_finite_vector(context, name, seed, width, has_server):
    rule, rng, state = chain(name), np.random.default_rng(seed), {}
    scales = [0, 1e-44, 1e-30, 1e-19, 1e-8, 1, 1, 1e6, LARGEST_VALUE]
    for round_ in range(1, 5):
        n = rng.integers(1, 10)
        updates = (rng.uniform(-1, 1, (n, width)) * rng.choice(scales, (n, 1))).astype(np.float32)
        own = cloud(seed, rng.integers(1, 4), width) * rng.choice(scales)
        given_ = context(
            n,
            own if has_server or rule.trusted == "required" else None,
            clients=np.sort(rng.choice(12, n, replace=False)),
            weights=rng.dirichlet(np.full(n, 0.3)).astype(np.float32),
            assumed_attackers=rng.choice([None, 0, 50]),
            state=state,
            round=round_,
        )
        before = updates.copy()
        result = rule(updates, given_)
        assert np.array_equal(updates, before)
        if result is not None:
            assert (result.shape, result.dtype) == ((width,), np.float32)
            assert np.abs(result).max() < 1e15
        if given_.accepted is not None:
            assert given_.accepted.shape == (n,)
            assert ((given_.accepted >= 0) & (given_.accepted <= 1)).all()
        assert all(np.isfinite(array).all() for array in state.values())
        assert all(np.isfinite(value) for value in given_.metrics.values())


@pytest.mark.parametrize("name", [name for name in EVERY if "bucket" not in name])
@tries(max_examples=10)
@given(seed=SEEDS)
def test_the_order_of_replies_does_not_matter(context, name, seed):
    rng, rule, states = np.random.default_rng(seed), chain(name), ({}, {})
    weights = rng.dirichlet(np.full(12, 5)).astype(np.float32)
    for round_ in range(3):
        updates, own, order = cloud(seed + round_, 12), cloud(seed + 9, 2), rng.permutation(12)
        straight = context(12, own, weights=weights, state=states[0])
        shuffled = context(12, own, weights=weights[order], clients=order, state=states[1])
        expected = rule(updates, straight)
        np.testing.assert_allclose(rule(updates[order], shuffled), expected, atol=1e-4)


@pytest.mark.parametrize("name", ROBUST)
@tries(max_examples=10)
@given(seed=SEEDS, size=st.sampled_from([1e2, 1e6, LARGEST_VALUE]), colluding=st.booleans())
def test_a_minority_has_bounded_influence(context, name, seed, size, colluding):
    rule, state, updates = chain(name), {}, cloud(seed, 21)
    reach = np.linalg.norm(updates, axis=1).max()
    updates[:3] = size * np.random.default_rng(seed).uniform(-1, 1, (1 if colluding else 3, 20))
    for _ in range(3):
        result = rule(updates, context(21, cloud(seed + 1, 4), state=state))
        assert np.linalg.norm(result) < 2 * reach


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("n", [1, 2, 7])
def test_identical_updates_come_back(context, name, n):
    update, rule, state = cloud(0, 1), chain(name), {}
    for _ in range(3):
        result = rule(update.repeat(n, axis=0), context(n, update, state=state))
        np.testing.assert_allclose(result, update[0], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", EVERY)
def test_all_zero_updates_move_nothing(context, name):
    result = chain(name)(np.zeros((7, 5), np.float32), context(7, np.zeros(5)))
    assert np.array_equal(result, np.zeros(5))


@pytest.mark.parametrize("name", EVERY)
def test_a_copy_of_the_state_continues_bit_for_bit(context, name):
    rule, state = chain(name), {}
    for seed in range(3):
        rule(cloud(seed, 9), context(9, cloud(seed + 10, 2), state=state))
    assert all(isinstance(array, np.ndarray) for array in state.values())
    restored = copy.deepcopy(state)
    expected = rule(cloud(5, 9), context(9, cloud(6, 2), state=state))
    assert np.array_equal(
        chain(name)(cloud(5, 9), context(9, cloud(6, 2), state=restored)), expected
    )


def test_the_rules_do_not_load_torch():
    code = "import sys, strategies.rules, strategies.guards; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
