"""The default rule over many rounds, on updates that are a known gradient plus noise."""

import numpy as np
import pytest

from strategies.rules.geometry import unit
from strategies.rules.ward import ward

CLIENTS, BAD, SIZE = 20, 5, 200
GRADIENT = np.full(SIZE, 0.7, np.float32)
ATTACKS = {
    "reversed": lambda rows: -rows[:BAD],
    "long": lambda rows: 50 * rows[:BAD],
    "colluding": lambda rows: -unit(rows.mean(axis=0)) * np.linalg.norm(rows[-1]),
}


@pytest.fixture(params=[True, False], ids=["trusted", "peers only"])
def play(request, context):
    """Play some more rounds, and give the last one's aggregate and each client's say."""
    rng, state = np.random.default_rng(0), {}

    def honest(count):
        return GRADIENT + rng.standard_normal((count, SIZE), np.float32)

    def rounds(count, attack=None):
        for _ in range(count):
            rows = honest(CLIENTS)
            if attack:
                rows[:BAD] = attack(rows)
            known = context(CLIENTS, honest(2) if request.param else None, state=state, rng=rng)
            aggregate = ward(rows, known)
        return aggregate, known.accepted

    return rounds


def test_honest_clients_keep_their_say(play):
    assert min(play(1)[1].min() for _ in range(100)) > 0.9


@pytest.mark.parametrize("attack", ATTACKS)
def test_attackers_lose_their_say_and_regain_it_once_honest(play, attack):
    aggregate, say = play(30, ATTACKS[attack])
    assert say[:BAD].max() < 0.01
    assert say[BAD:].min() > 0.9
    assert aggregate.mean() == pytest.approx(0.7, rel=0.1)
    assert play(15)[1].min() > 0.9


def test_one_long_update_is_cut_to_the_usual_length_but_not_silenced(play):
    play(30)
    pulls = 50 * play(1, ATTACKS["long"])[1][:BAD]
    assert ((pulls > 1.5) & (pulls < 3.5)).all()


def test_a_habit_of_long_updates_leaves_less_pull_than_an_honest_client_has(play):
    factor = 1.9
    say = play(30, lambda rows: factor * rows[:BAD])[1]
    assert (factor * say[:BAD]).max() < 0.75 < say[BAD:].min()


def test_copies_of_one_update_together_have_less_than_one_say(play):
    assert play(1, lambda rows: rows[0])[1][:BAD].sum() == pytest.approx(2 / BAD, abs=0.01)


def test_a_client_shut_out_of_the_critic_has_no_say_in_the_actor(context):
    rows = GRADIENT + np.random.default_rng(0).standard_normal((CLIENTS, SIZE), np.float32)
    known = context(CLIENTS, other_blocks={"critic": np.minimum(np.arange(CLIENTS), 0.5)})
    ward(rows, known)
    assert known.accepted.tolist() == [0] + [1] * (CLIENTS - 1)
