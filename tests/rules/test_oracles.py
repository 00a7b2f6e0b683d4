"""Each rule against Flower's, a library's, or an answer worked out by hand."""

import numpy as np
import pytest
from flwr.app import ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import trim_mean

from strategies.rules import chain
from strategies.rules.columns import column_median, column_trimmed_mean


def skewed(seed, n, width):
    """Updates whose mean, median and trimmed mean all differ."""
    return (np.random.default_rng(seed).lognormal(size=(n, width)) - 1).astype(np.float32)


def floats(*rows):
    return np.array(rows, np.float32)


@pytest.mark.parametrize("n", [15, 16])
@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("mean", lambda n: flower.FedAvg()),
        ("median", lambda n: flower.FedMedian()),
        ("trimmed-mean", lambda n: flower.FedTrimmedAvg(beta=0.21)),
        ("krum", lambda n: flower.Krum(num_malicious_nodes=3)),
        (
            "multi-krum",
            lambda n: flower.MultiKrum(num_malicious_nodes=3, num_nodes_to_select=n - 3),
        ),
        ("bulyan", lambda n: flower.Bulyan(num_malicious_nodes=3)),
    ],
)
def test_agrees_with_flower(context, name, theirs, n):
    updates, examples = skewed(n, n, 300), np.arange(1, n + 1)
    replies = [
        Message(
            RecordDict({"a": ArrayRecord([row]), "m": MetricRecord({"num-examples": int(count)})}),
            metadata=Metadata(0, "", node, 0, "", "", 0, 60, "train"),
        )
        for node, (row, count) in enumerate(zip(updates, examples, strict=True))
    ]
    expected = theirs(n).aggregate_train(1, replies)[0].to_numpy_ndarrays()[0]
    weights = (examples / examples.sum()).astype(np.float32)
    result = chain(name)(updates, context(n, weights=weights, assumed_attackers=3))
    np.testing.assert_allclose(result, expected, atol=1e-5)


@given(n=st.integers(1, 300), width=st.sampled_from([1, 127, 128, 129]), seed=st.integers(0, 99))
def test_order_statistics_agree_with_numpy_and_scipy(n, width, seed):
    rows = skewed(seed, n, width).round(1)  # Ties, and zeros of both signs.
    np.testing.assert_allclose(column_median(rows), np.median(rows, axis=0), atol=1e-6)
    np.testing.assert_allclose(column_trimmed_mean(rows, n // 4), trim_mean(rows, 0.25), atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_geometric_median_minimizes_the_weighted_distances(context, seed):
    updates, weights = skewed(seed, 7, 3), np.random.default_rng(seed).dirichlet(np.ones(7))

    def cost(point):
        return weights @ np.linalg.norm(updates - point, axis=1)

    result = chain("geometric-median")(updates, context(7, weights=weights.astype(np.float32)))
    assert cost(result) < 1.001 * minimize(cost, updates.mean(axis=0), method="Nelder-Mead").fun


def test_the_geometric_median_leaves_an_update_that_it_starts_on(context):
    updates = floats([0, 0], [1, 0], [0, 1])
    fermat_point = (3 - np.sqrt(3)) / 6
    np.testing.assert_allclose(chain("geometric-median")(updates, context(3)), fermat_point, 1e-2)


def test_fltg_is_equation_8(context):
    updates = skewed(0, 9, 6)
    updates[0] *= -10
    reference = np.median(updates, axis=0)
    directions = updates / np.linalg.norm(updates, axis=1, keepdims=True)
    trust = np.maximum(directions @ reference / np.linalg.norm(reference), 0)
    expected = trust @ directions * np.linalg.norm(reference) / trust.sum()
    np.testing.assert_allclose(chain("fltg")(updates, context(9)), expected, atol=1e-6)


@pytest.mark.parametrize(("n", "kept"), [(1, 1), (10, 7), (90, 63)])
def test_fedgreed_is_equations_9_and_10(context, n, kept):
    updates, given_ = skewed(0, n, 6), context(n)
    nearest = sorted(updates, key=lambda row: np.linalg.norm(row - np.median(updates, axis=0)))
    expected = np.mean(nearest[:kept], axis=0)
    np.testing.assert_allclose(chain("fedgreed")(updates, given_), expected, atol=1e-6)
    assert given_.accepted.sum() == kept


def test_fltrust_weights_by_cosine_at_the_servers_norm(context):
    updates = floats([50, 0], [3, 4], [-1, 0])
    expected = (1.0 * floats(2, 0) + 0.6 * floats(1.2, 1.6)) / 1.6
    np.testing.assert_allclose(chain("fltrust")(updates, context(3, [2, 0])), expected, 1e-6)


def test_fltg_trusted_favors_updates_unlike_the_stray(context):
    updates, given_ = floats([5, 0], [4, 3], [3, -4], [-1, 0]), context(4, [1, 0])
    expected = (0.4 * floats(1, 0) + 1.0 * floats(0.8, 0.6)) / 1.4
    np.testing.assert_allclose(chain("fltg-trusted")(updates, given_), expected, atol=1e-4)
    np.testing.assert_allclose(given_.accepted, [0.4, 1, 0, 0], atol=1e-4)


def test_fedgreed_trusted_stops_when_the_loss_rises(context):
    updates, given_ = floats([9], [-2], [1], [5]), context(4, [0])
    assert chain("fedgreed-trusted")(updates, given_) == -0.5
    assert given_.accepted.tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("name", ["fltrust", "fltg-trusted", "trusted-only"])
def test_the_servers_update_stands_in_when_nobody_is_trusted(context, name):
    given_ = context(2, [[1, 3], [1, 1]])
    assert chain(name)(floats([-1, -1], [-5, 0]), given_).tolist() == [1, 2]
    assert not given_.accepted.any()


def test_without_a_server_update_the_step_is_skipped(context):
    assert chain("fltg")(floats([1, 1], [-1, -1]), context(2)) is None


def test_centered_clip_starts_from_the_last_aggregate(context):
    rule, state, updates = chain("centered-clip"), {}, floats([1], [2], [90])
    assert rule(updates, context(3, state=state)) == pytest.approx(5 / 3)
    assert rule(updates, context(3, state=state)) == pytest.approx(5 / 3 + (-2 + 1 + 2) / 9)


def test_clip_shortens_only_long_updates(context):
    updates = floats([1, 0], [0, 2], [30, 40])
    expected = np.mean([[1, 0], [0, 2], [1.8, 2.4]], axis=0)
    np.testing.assert_allclose(chain("clip(factor=1.5)")(updates, context(3)), expected, 1e-6)


def test_nnm_mixes_each_update_with_its_nearest(context):
    updates = floats([0], [1], [2], [3], [100])
    assert chain("nnm")(updates, context(5)) == pytest.approx((4 * 1.5 + 26.5) / 5)


def test_full_buckets_keep_the_mean(context):
    updates = skewed(0, 12, 4)
    result = chain("bucket(size=3)")(updates, context(12))
    np.testing.assert_allclose(result, updates.mean(axis=0), atol=1e-6)
