import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedward.reports import statistics

SAMPLES = st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=12)


@given(SAMPLES)
def test_the_interquartile_mean_is_scipy_s_and_ignores_order(values):
    estimate = statistics.interquartile_mean(values)
    assert estimate.value == pytest.approx(stats.trim_mean(values, 0.25), abs=1e-6)
    assert min(values) - 1e-6 <= estimate.low <= estimate.high <= max(values) + 1e-6
    assert estimate == statistics.interquartile_mean(values[::-1])


def test_its_interval_is_scipy_s_bootstrap():
    values = np.random.default_rng(1).exponential(size=20)
    low, high = stats.bootstrap(
        (values,),
        lambda x, axis: stats.trim_mean(x, 0.25, axis),
        method="percentile",
        random_state=np.random.default_rng(2),
    ).confidence_interval
    assert statistics.interquartile_mean(values)[1:] == pytest.approx((low, high), rel=0.04)


def test_paired_differences_are_the_paired_t_test():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 5))
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    assert statistics.paired_difference(ours, theirs)[1:] == pytest.approx(tuple(expected))


def test_the_interval_of_a_share_covers_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(1000):
        luck = rng.normal(0, 30, 3)
        ours, theirs = 320 + luck + rng.normal(0, 20, 3), 400 + luck + rng.normal(0, 20, 3)
        _, low, high = statistics.paired_share(ours, theirs)
        covered += low <= 0.8 <= high
    assert 930 <= covered <= 970


def test_what_the_seeds_cannot_tell_is_nan():
    one, none = np.array([3.0]), np.array([])
    assert np.isnan(statistics.interquartile_mean(none)).all()
    assert np.isnan(statistics.interquartile_mean(one)).tolist() == [False, True, True]
    assert np.isnan(statistics.paired_difference(one, one)).tolist() == [False, True, True]
    assert np.isnan(statistics.paired_share(one, -one)).all()


def test_a_band_averages_within_windows_and_then_over_seeds():
    rounds = np.arange(1.0, 7.0)
    gappy = (rounds[:4], 3 * rounds[:4])
    x, mean, sd = statistics.band([(rounds, rounds), gappy], points=3)
    assert x.tolist() == [1.5, 3.5, 5.5]
    assert mean.tolist() == [3, 7, 5.5]
    assert sd == pytest.approx([np.std([1.5, 4.5], ddof=1), np.std([3.5, 10.5], ddof=1), 0])
