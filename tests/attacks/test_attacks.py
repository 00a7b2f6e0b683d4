from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist, cosine, pdist

from client_app.attacks import ATTACKS
from client_app.contract import Scene, stage_of
from learning.contract import Play
from strategies.contract import Context
from strategies.rules import chain

PARTS = {"small": slice(0, 400), "large": slice(400, 800)}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def scene():
    return Scene(0.5, PARTS, PARTS, np.random.default_rng(0), aggregate=lambda update: update)


@pytest.fixture
def honest():
    rows = 0.3 + np.random.default_rng(1).standard_normal((14, 800), np.float32)
    rows[:, PARTS["large"]] *= 100
    return rows


@pytest.mark.parametrize("rows", [1, 14])
@pytest.mark.parametrize("scale", [0, 1])
@pytest.mark.parametrize("name", ATTACKS)
def test_every_attack_keeps_the_contract_of_its_stage(name, scale, rows, scene, honest):
    attack, honest = ATTACKS[name], scale * honest[:rows]
    if stage_of(attack) == "actions":
        assert attack(scene) in (Play.FLIP, Play.RANDOM)
        return
    honest.flags.writeable = False
    result = attack(honest if stage_of(attack) == "collusion" else honest[0], scene)
    assert (result.shape, result.dtype) == ((800,), np.float32)
    assert np.isfinite(result).all()


def test_gradient_noise_spans_each_tensors_own_range(scene, honest):
    noise = ATTACKS["gradient-noise"](honest[0], scene) - honest[0]
    for part in PARTS.values():
        reach = scene.strength * np.ptp(honest[0, part])
        assert [noise[part].min(), noise[part].max()] == pytest.approx([-reach, reach], rel=0.03)


def test_reward_poison_is_never_positive(scene):
    assert ATTACKS["reward-poison"](np.float32([2, -4, 0]), scene).tolist() == [-1, -2, 0]


def test_closed_forms(scene):
    honest = np.float32([[1, 0], [3, 8]])
    assert ATTACKS["sign-flip"](honest[1], scene).tolist() == [-7.5, -20]
    assert ATTACKS["alie"](honest, scene).tolist() == [3.5, 10]
    assert ATTACKS["ipm"](honest, scene).tolist() == [-8, -16]


def test_min_max_goes_exactly_as_far_as_the_diameter(scene, honest):
    forged = ATTACKS["min-max"](honest, scene)
    for part in PARTS.values():
        rows = honest[:, part]
        assert cdist(forged[None, part], rows).max() == pytest.approx(pdist(rows).max(), rel=1e-4)
        assert cosine(rows.mean(axis=0) - forged[part], rows.std(axis=0)) < 1e-5


def test_norm_matched_opposes_the_mean_at_the_median_norm(scene, honest):
    forged = ATTACKS["norm-matched"](honest, scene)
    for part in PARTS.values():
        typical = np.median(np.linalg.norm(honest[:, part], axis=1))
        assert np.linalg.norm(forged[part]) == pytest.approx(typical, rel=1e-5)
        assert cosine(forged[part], honest[:, part].mean(axis=0)) == pytest.approx(2)


@pytest.mark.parametrize("name", ["mean", "fedgreed", "krum", "clip"])
def test_adaptive_turns_a_rule_further_than_the_fixed_attacks(name, scene, honest):
    honest, whole, probes = honest[:, :400].copy(), {"actor": slice(0, 400)}, []

    def aggregate(update):
        probes.append(update)
        context = Context(np.arange(20), np.full(20, 0.05, np.float32), scene.rng)
        return chain(name)(np.vstack([honest, *[update] * 6]), context)

    scene = replace(scene, blocks=whole, aggregate=aggregate)
    turns = {
        attack: cosine(aggregate(ATTACKS[attack](honest, scene)), honest.mean(axis=0))
        for attack in ("adaptive", "alie", "norm-matched")
    }
    assert turns["adaptive"] >= max(turns.values()) - 0.02
    assert len(probes) == 15 + len(turns)
