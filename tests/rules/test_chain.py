import numpy as np
import pytest

from federation.errors import UserError
from strategies.rules import Chain, chain

ONES = np.ones((4, 3), np.float32)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("meadian", "Did you mean 'median'"),
        ("median | clip", "must end the chain"),
        ("clip(factor=0) | mean", "Bad option factor=0"),
        ("fedgreed(keep=1.5)", "Bad option keep"),
        ("bucket(size=0)", "Bad option size"),
        ("clip(facter=2)", "Did you mean 'factor'"),
    ],
)
def test_a_bad_chain_is_refused_before_any_work(text, message):
    with pytest.raises(UserError, match=message):
        chain(text)


@pytest.mark.parametrize(
    ("text", "least"),
    [("mean", 1), ("trimmed-mean", 5), ("krum", 7), ("nnm | bulyan", 11), ("bucket | krum", 13)],
)
def test_the_fewest_clients_for_two_attackers(text, least):
    assert chain(text).least_clients(2) == least
    assert chain(text).least_clients(0) == 1


def test_a_chain_needs_trusted_work_if_any_step_does():
    assert chain("clip | fltrust").trusted == "required"
    assert chain("clip | median").trusted is None


def test_steps_keep_their_states_apart(context):
    def counter(updates, context):
        context.state["calls"] = context.state.get("calls", np.zeros(1, np.float32)) + 1
        return updates * context.state["calls"]

    rule, state = Chain([("a", counter), ("b", counter)]), {}
    assert [rule(ONES, context(4, state=state))[0] for _ in range(3)] == [1, 4, 9]


def test_a_verdict_on_buckets_is_not_pinned_on_clients(context):
    given = context(4)
    chain("bucket | krum")(ONES, given)
    assert given.accepted is None
    assert len(given.weights) == 4


def test_a_result_of_the_wrong_shape_names_the_rule(context):
    with pytest.raises(UserError, match=r"'mine' returned an array of shape \(4,\)"):
        Chain([("mine", lambda updates, _: updates.mean(axis=1))])(ONES, context(4))


def test_a_result_that_is_not_finite_skips_the_step(context):
    assert Chain([("mine", lambda updates, _: updates[0] * np.inf)])(ONES, context(4)) is None
