import pytest

from rrs_program.tasks.builtin import game24
from rrs_program.tasks.formats import format_for


@pytest.mark.parametrize(
    ("text", "value"),
    [("the expression alone", None), ("3 * 8 the expression alone", "3 * 8"), ("3 * 8>the expression alone", "3 * 8")],
)
def test_a_copied_description_is_no_part_of_a_value(text, value):
    values = format_for(game24.Signature.output_fields).read(f"<expression>{text}</expression>")
    assert values == (value and {"expression": value})
