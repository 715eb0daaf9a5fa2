"""Cells as typed values, and their comparison."""

import json
from decimal import Decimal

import dspy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rrs_program.errors import InputError
from rrs_program.tasks.values import beyond_comparison, equal, plain, typed


def field(kind):
    return dspy.Signature(f"x -> y: {kind}").output_fields["y"]


@given(st.dictionaries(st.text(max_size=5), st.lists(st.integers(-99, 99), max_size=3), max_size=3))
def test_a_cell_reads_the_same_as_json_and_as_python(value):
    for cell in (json.dumps(value), repr(value)):
        read = plain(typed(cell, FIELD))
        assert read == value and equal(read, value)


FIELD = field("dict[str, list[int]]")


@pytest.mark.parametrize(("kind", "cell"), [("int", "2.5"), ("list[int]", "[1, 2"), ("Literal['a', 'b']", "c")])
def test_a_cell_is_never_repaired(kind, cell):
    with pytest.raises(InputError, match="does not fit its type"):
        typed(cell, field(kind))


@pytest.mark.parametrize(
    ("answer", "gold", "same"),
    [
        ('"New  York."', "new york", True),
        ("007", "7", False),
        (0.1 + 0.2, 0.3, True),
        ([1, 2], [2, 1], False),
        ({"a": 1}, {"a": 1, "b": None}, False),
        (plain({"apple", "banana"}), plain({"apple", "Banana"}), True),
        (plain(Decimal("12.5")), plain(Decimal("12.50")), True),
        (plain(Decimal("10")), plain(Decimal("100")), False),
        (plain({"b", "a"}), plain({"a", "b"}), True),
    ],
)
def test_comparison(answer, gold, same):
    assert equal(answer, gold) == same


@pytest.mark.parametrize(
    ("gold", "kind"),
    [
        ("select a from t", "code"),
        ("包裹整夜都被放在雨里所以里面的书全都湿透了", "free text"),
        ("北京", None),
        ({"why": "the parcel was left out in the rain all night long"}, "free text"),
        (r"\frac{\sqrt{2}}{2}, \sin x, \cos y, \tan z, \log w, \pi, \alpha, \beta", None),
    ],
)
def test_what_is_beyond_comparison(gold, kind):
    assert beyond_comparison(gold) == kind
