import pytest
from hypothesis import given
from hypothesis import strategies as st

from federation import plugins, seeds
from federation.errors import UserError


def test_a_chain_splits_at_bars_outside_quotes():
    specs = plugins.parse("clip(factor=2) | my.rules:Trim(tag='a|b)', sizes=(1, 2))|mean")
    assert [(spec.name, spec.options) for spec in specs] == [
        ("clip", {"factor": 2}),
        ("my.rules:Trim", {"tag": "a|b)", "sizes": (1, 2)}),
        ("mean", {}),
    ]


@pytest.mark.parametrize(
    "text", ["", "a |", "a(1)", "a(x=y)", "a(x=1", "a(**{'x': 1})", "a(x=1)(y=2)", "a(x=1, x=2)"]
)
def test_what_is_not_names_and_literals_is_refused(text):
    with pytest.raises(UserError):
        plugins.parse(text)


@given(st.text("ab:|()='\", 1.", max_size=20))
def test_any_text_is_parsed_or_refused(text):
    try:
        specs = plugins.parse(text)
    except UserError:
        return
    assert all(spec.name for spec in specs)


def test_every_address_has_its_own_key_whoever_asks_with_it():
    together = seeds.keys(0, "client", range(30), 1)
    assert together[7] == seeds.keys(0, "client", [7], 1)[0]
    others = [(1, "client", 1), (0, "trusted", 1), (0, "client", 2), (b"0", "client", 1)]
    drawn = [*together, *(k for r, p, t in others for k in seeds.keys(r, p, range(30), t))]
    assert len(set(drawn)) == 150
