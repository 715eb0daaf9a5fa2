"""A value is read exactly, or not at all."""

import datetime
import re
import uuid
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Any, Literal

import dspy
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, RootModel

from rrs_program.tasks import MATHEMATICS, Task
from rrs_program.tasks.builtin import game24
from rrs_program.transcript import BREAK

UNREAD = object()


class Mood(Enum):
    GOOD = "good"
    VERY_BAD = "very bad"


class Line(BaseModel):
    item: str = Field(description="what was sold")
    count: int = Field(ge=0)
    note: str | None = None


class Invoice(BaseModel):
    model_config = ConfigDict(strict=True)
    issued: datetime.date
    mood: Mood
    lines: list[Line]


class Tree(BaseModel):
    label: str = Field(alias="class")
    children: list["Tree"] = []


@dataclass
class Pair:
    left: int
    right: str


@dataclass
class Stock:
    name: str
    count: int = 0


class Nest(RootModel):
    root: dict[Mood, "Nest"]


def format_of(**outputs):
    fields = {name: (kind, dspy.OutputField()) for name, kind in outputs.items()}
    return Task(dspy.Signature({"q": (str, dspy.InputField())} | fields)).format


def read(kind, reply, name="a"):
    values = format_of(**{name: kind}).read(reply)
    return UNREAD if values is None else values[name]


@pytest.mark.parametrize(
    ("kind", "boxed", "value"),
    [
        (float, r"2\frac{1}{2}", 2.5),
        (float, r"-2\dfrac{1}{2}", -2.5),
        (float, "2 1/2", 2.5),
        (float, r"\frac{-1}{4}", -0.25),
        (float, r"1.5 \times 10^{3}", 1500.0),
        (float, r"\$1{,}250.50", 1250.5),
        (float, "−3", -3.0),
        (float, r"2\sqrt{3}", UNREAD),
        (float, r"\frac{1}{2}\frac{1}{3}", UNREAD),
        (float, r"50\%", UNREAD),
        (float, "0,250", UNREAD),
        (float, "1,5", UNREAD),
        (float, "nan", UNREAD),
        (float, "1e999", UNREAD),
        (int, "12345678901234567891", 12345678901234567891),
        (int, r"\frac{84}{2}", 42),
        (int, "18.0", 18),
        (int, "3 * 12", UNREAD),
        (int, "2^{10}", UNREAD),
        (int, r"3 \text{ million}", UNREAD),
        (int, "1,2,3", UNREAD),
        (int, "True", UNREAD),
        (bool, r"\text{No}", False),
        (bool, "not true", UNREAD),
        (Mood, "VERY_BAD", Mood.VERY_BAD),
        (Mood, "good or very bad", UNREAD),
        (Literal["U.S.", "U.S"], "U.S.", "U.S."),
        (Literal["a", "A"], "A", "A"),
    ],
)
def test_a_number_or_a_choice(kind, boxed, value):
    tagged = format_of(a=kind, b=str).read(f"<a>{boxed}</a><b>x</b>")
    assert read(kind, f"\\boxed{{{boxed}}}") == (tagged["a"] if tagged else UNREAD) == value


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (dict[str, int], '{"count": 3 * 12}', UNREAD),
        (dict[str, int], '{"count": 3, "count": 4}', UNREAD),
        (list[int], "[1, 2, ...]", UNREAD),
        (list[int], "[1, 2", UNREAD),
        (list[int], "[1] [2]", UNREAD),
        (list[int], '{"items": [0]}', UNREAD),
        (list[float], "[NaN]", UNREAD),
        (list[str], '["a" "b"]', UNREAD),
        (list[str], "['a', \"b\",]", ["a", "b"]),
        (list[int], "```json\n[1, 2]\n```", [1, 2]),
        (Line, '{"item": "ink", "count": 2, "notes": "blue"}', UNREAD),
        (list[Line], '[{"item": "ink", "count": 2, "notes": "blue"}]', UNREAD),
        (Line, '{"item": "ink", "count": 2, "note": null, "id": 1}', Line(item="ink", count=2)),
        (dict[str, int], "{'a': 1, 'a': 2}", UNREAD),
        (Stock, '{"name": "ink", "qty": 3}', UNREAD),
        (list[Decimal], "[12345678901234567.89, 0.1]", [Decimal("12345678901234567.89"), Decimal("0.1")]),
        (list[str], r'["\tan x", "x \ne y", "\d+\b", "c:\new"]', [r"\tan x", r"x \ne y", r"\d+\b", r"c:\new"]),
        (list[str], r'["Open C:\new\table.txt"]', UNREAD),
        (list[str], r'["src\new\Main.java"]', UNREAD),
        (datetime.date, "2026-12-31", datetime.date(2026, 12, 31)),
        (datetime.date, '"10 June 2026"', datetime.date(2026, 6, 10)),
        (datetime.date | None, "Jun. 10th, 2026", datetime.date(2026, 6, 10)),
        (list[datetime.date | int], '[1, "2026/06/10"]', [1, datetime.date(2026, 6, 10)]),
        (tuple[str, datetime.date], '["1 May 2026", "1 May 2026"]', ("1 May 2026", datetime.date(2026, 5, 1))),
        (dict[str, datetime.date], '{"due": "1st of May 2026"}', {"due": datetime.date(2026, 5, 1)}),
        (datetime.date, "06/10/2026", UNREAD),
        (datetime.date, "06/10/12", UNREAD),
        (datetime.date, "10 June", UNREAD),
        (datetime.date, "31 June 2026", UNREAD),
        (datetime.datetime, "2026", UNREAD),
        (list[datetime.datetime], '["20260610"]', UNREAD),
        (list[str], r'["\frac{a}{b}"]', [r"\frac{a}{b}"]),
        (list[str], r'["\beta \times \theta \neq \nu"]', [r"\beta \times \theta \neq \nu"]),
        (list[str], r'["\sqrt{2} \to \text{x}", "$a \ne b$"]', [r"\sqrt{2} \to \text{x}", r"$a \ne b$"]),
        (list[str], r'["C:\new\table.txt"]', [r"C:\new\table.txt"]),
        (list[str], r'["\\frac{a}{b}\nnext\tthen \"so\" \u00e9"]', ['\\frac{a}{b}\nnext\tthen "so" é']),
        (list[str], r'["x = 1\nu = 2\n\ttotal"]', ["x = 1\nu = 2\n\ttotal"]),
        (list[str], r"['\frac{a}{b}']", UNREAD),
    ],
)
def test_json(kind, text, value):
    assert read(kind, f"<a>{text}</a>") == value


@pytest.mark.parametrize(
    ("reply", "first", "second"),
    [
        ("<a>Put it in <b>bold</b>.</a>\n<b>2</b>", "Put it in <b>bold</b>.", "2"),
        ("<a>1</a>\n<b>As <a>one</a> says.</b>", "1", "As <a>one</a> says."),
        ("<a>1</a>\n<b>Open <a> and then\n<a>close it</b>", "1", "Open <a> and then\n<a>close it"),
        (
            "<a>Start with <a>, always.</a><b>End with </b>, always.</b>",
            "Start with <a>, always.",
            "End with </b>, always.",
        ),
        ("<a>x <a>y</a> z</a>\n<b>2</b>", "x <a>y</a> z", "2"),
        ("I will use <a> and <b>.\nSo: <a>1</a> <b>2</b>", "1", "2"),
        ("<a>0</a><b>0</b>\nNo, rather:\n<a>1</a>\n<b>2</b></b>", "1", "2"),
        ("<a>1</a><b>2</b>\nThat is between <b> and </b>.", "1", "2"),
        ('<a><a href="x">y</a></a>\n<b><b>2</b></b>', '<a href="x">y</a>', "<b>2</b>"),
        ("<b>2</b><a>1</a>", "1", "2"),
        ("<a>1\n<b>2</b>", "1", "2"),
        ("<a> 02134 </a>\n<b>\n3.10\n</b>", "02134", "3.10"),
        ('<a></a><b>"quoted"</b>', "", '"quoted"'),
        ('{"a": "3.10", "b": 7}', "3.10", "7"),
    ],
)
def test_texts_are_whole(reply, first, second):
    assert format_of(a=str, b=str).read(reply) == {"a": first, "b": second}


@pytest.mark.parametrize(
    "reply", ["<a>...</a><b>...</b>", "<a></a><b></b>", "<a>1</a><b>half", '{"a": 3.10, "b": "x"}']
)
def test_what_is_no_answer(reply):
    assert format_of(a=str, b=str).read(reply) is None


@pytest.mark.parametrize(
    "reply",
    [
        "<answer>Paris</answer>\nI used the <answer> tag and closed with </answer>.",
        "<answer>Open it with this:\n<answer> goes first</answer>",
        r"<answer>The sum is \boxed{5} apples, but",
        'The record says {"answer": "Bob"}, but that is short for Robert.',
        '{"answer": null}',
        '{"answer": "..."}',
    ],
)
def test_a_text_of_doubtful_extent_is_asked_for_again(reply):
    assert read(str, reply, "answer") is UNREAD


def test_an_optional_output_that_was_begun_or_cut_off_is_not_none():
    form = format_of(a=str, b=str | None)
    assert form.read("<a>1</a>\n<b>call Bob") is form.read("<a>1</a>\n<", cut_off=True) is None
    assert form.read("<a>1</a><b>2</b>\nNo:\n<a>3</a>\n<b>4") is None


def test_null_gives_an_outputs_default():
    fields = {"q": (str, dspy.InputField()), "a": (int, dspy.OutputField(default=3)), "b": (int, dspy.OutputField())}
    assert Task(dspy.Signature(fields)).format.read("<a>null</a><b>1</b>") == {"a": 3, "b": 1}


def test_keys_are_named_and_a_recursive_type_ends():
    assert 'with each key one of "good", "very bad", whose values are of the same form' in format_of(a=Nest).request


def test_a_floats_grammar_allows_what_is_read():
    pattern = format_of(a=float, b=str).places[0].output.pattern
    assert all(re.fullmatch(pattern, text) for text in (r"2\frac{1}{2}", "2 1/2", "-1,250.5", "1e-3"))


def test_a_copied_description_is_no_value():
    assert Task(game24.Signature).format.read("<expression>the expression alone</expression>") is None


@pytest.mark.parametrize("kind", [str | None, int | None, Mood | None, list[int] | None, Line | None])
@pytest.mark.parametrize("empty", ["<a></a>", "<a>\n</a>", "<a/>", "<a>null</a>", "<a>None</a>", ""])
def test_an_empty_optional_output_is_none_and_the_others_stand(kind, empty):
    assert format_of(a=kind, b=int).read(f"{empty}\n<b>2</b>") == {"a": None, "b": 2}


@pytest.mark.parametrize("frame", ["{}", "\n{}\n", "\n```python\n{}\n```\n", "Here:\n```python\n{}\n```"])
@pytest.mark.parametrize("code", ["    return x", "    if x:\n        return 1"])
def test_code_keeps_its_first_indent(frame, code):
    assert format_of(a=dspy.Code, b=int).read(f"<a>{frame.format(code)}</a><b>2</b>")["a"].code == code
    assert read(dspy.Code, f"```python\n{code}\n```").code == code
    assert read(str, f"<a>\n{code}\n</a>") == code


def test_a_boxed_text_loses_its_latex():
    for reply in (r"It is $\boxed{\text{Paris}}$.", r"<answer>\boxed{\text{Paris}}</answer>"):
        assert read(str, reply, "answer") == MATHEMATICS.format.read(reply)["answer"] == "Paris"
    assert read(str, r"<city>\boxed{\text{Paris}}</city>", "city") == "Paris"
    assert read(str, r"\boxed{New\ York}", "answer") == "New York"
    assert read(str, r"<answer>\boxed{a} and {b}</answer>", "answer") == r"\boxed{a} and {b}"
    assert MATHEMATICS.format.read(r"\boxed{5 \text{ cm}}") == {"answer": r"5 \text{ cm}"}
    assert read(str, r"Dear Ann, the sum is \boxed{4}.", "email") is UNREAD


def test_a_lone_structure_may_end_the_reply_as_a_block():
    assert read(list[int], "First {1}.\n```json\n[1, 2]\n```") == [1, 2]
    assert read(list[int], 'First {1}.\n```json\n{"a": [1, 2]}\n```') == [1, 2]
    assert read(list[int], "```json\n[1, 2]\n```\nBut that is wrong.") is UNREAD


def test_the_request_shows_no_schema_and_nothing_that_reads_as_an_answer():
    form = format_of(email=str, invoice=Invoice, tree=Tree, citations=list[int])
    assert not any(mark in form.request for mark in ("{", "...", "$defs", "properties"))
    assert '    "item" (a string): what was sold\n    "count" (an integer, at least 0)' in form.request
    assert '"mood" (one of "good", "very bad")' in form.request and "a JSON list of integers" in form.request
    assert '"children" (optional; a JSON list of JSON objects like the one above with the key "class")' in form.request
    assert form.legend.startswith("Your outputs are:\n1. `email` (text)\n2. `invoice`: a JSON object with")
    assert form.legend.endswith("4. `citations` (a JSON list of integers)") and "{" not in form.legend
    for each in (form, format_of(email=str), format_of(note=str | None), format_of(to=str, body=str)):
        assert each.read(each.request) is None and each.read(each.reminder) is None
        assert each.read(each.request_after_legend) is None


PIECES = ["<a>", "</a>", "<b>", "</b>", "<a/>", " and ", "\n", " ", "\t", "\\", "\f", "rac", "imes", "null", "...", '"']
PIECES += ["<![CDATA[", "]]>", "```", "C:", "$", "\\boxed{", "}", "{", "é", "0", "x"]
TEXT = st.one_of(st.text(max_size=20), st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
TEXT = TEXT.filter(lambda text: BREAK not in text)  # RRS's own invisible mark, which reading removes.
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
LINES = st.builds(Line, item=TEXT, count=st.integers(0), note=st.none() | TEXT)
ODD = Literal["C++ (new)", "U.S.", "$5", "None", 'say "x"', "a\\b", "}", ""]
JSON = st.recursive(st.none() | st.booleans() | st.integers() | TEXT, lambda inner: st.lists(inner, max_size=2))
KINDS = [
    (str, TEXT),
    (str | None, st.none() | TEXT),
    (int, st.integers()),
    (float, FLOATS),
    (float | None, st.none() | FLOATS),
    (bool, st.booleans()),
    (Mood, st.sampled_from(Mood)),
    (Literal[1, 10, "ten."], st.sampled_from([1, 10, "ten."])),
    (Literal[1, "1"], st.sampled_from([1, "1"])),
    (ODD | None, st.sampled_from([*ODD.__args__, None])),
    (int | str, st.integers() | TEXT),
    (list[str], st.lists(TEXT, max_size=3)),
    (set[int], st.sets(st.integers(), max_size=3)),
    (tuple[int, str], st.tuples(st.integers(), TEXT)),
    (dict[str, float], st.dictionaries(TEXT, FLOATS, max_size=3)),
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
    (datetime.datetime, st.datetimes()),
    (uuid.UUID, st.uuids()),
    (Pair, st.builds(Pair, st.integers(), TEXT)),
    (Invoice, st.builds(Invoice, lines=st.lists(LINES, max_size=2))),
    (Tree, TEXT.map(lambda text: Tree(**{"class": text}, children=[Tree(**{"class": "leaf"})]))),
    (Any, JSON),
    (dspy.Reasoning, TEXT.map(lambda text: dspy.Reasoning(content=text))),
]


@pytest.mark.parametrize(("kind", "values"), KINDS, ids=range(len(KINDS)))
def test_any_value_written_as_it_is_asked_for_reads_back(kind, values):
    alone, first, last = format_of(a=kind), format_of(a=kind, b=str), format_of(b=str, a=kind)

    @settings(derandomize=True, max_examples=120, deadline=None, suppress_health_check=list(HealthCheck))
    @given(values, TEXT)
    def reads_back(value, text):
        assert alone.read("Let me see.\n" + alone.write({"a": value})) == {"a": value}
        for form in (first, last):
            assert form.read("Let me see.\n" + form.write({"a": value, "b": text})) == {"a": value, "b": text}

    reads_back()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip))
def test_any_code_reads_back(code):
    value = dspy.Code.model_construct(code=code)
    for form in (format_of(a=dspy.Code), format_of(a=dspy.Code, b=int | None)):
        assert form.read(form.write({"a": value}))["a"].code == code


@pytest.mark.parametrize("piece", ["<a>", "</a> x", "<a>x</a> <b>", "<![CDATA[", '{"\\', "</a>x<a>x"])
def test_a_long_reply_of_markup_is_read_without_a_hang(piece):
    format_of(a=str, b=int).read(piece * 50_000)
    assert format_of(a=str, b=int).read(piece * 50_000 + "]]>\n<a>1</a>\n<b>2</b>") == {"a": "1", "b": 2}


@pytest.mark.parametrize(
    ("name", "reply", "value"),
    [
        ("poem", "Roses.\n\n<<Title>>", "Roses.\n\n<<Title>>"),
        ("cover_letter", "Sure. <cover_letter>Dear Bo</cover_letter>", "Dear Bo"),
        ("response", '{"response": 1}', '{"response": 1}'),
        ("sql", "Try this:\n```sql\nSELECT 1;\n```\nIt gives one.", "SELECT 1;"),
        ("sql_query", "SELECT a\n\nFrom the_table;\n\nThis query lists them.", "SELECT a\n\nFrom the_table;"),
        ("sql", "With these tables I cannot tell.", None),
    ],
)
def test_a_draft_of_prose_or_sql_needs_no_tags(name, reply, value):
    bare = Task(f"question -> {name}").format.bare
    assert bare.read(reply) == (value and {name: value})
    assert "<" in reply or bare.read(reply, cut_off=True) is None
    assert Task("question -> answer").format.bare is None


def test_a_text_that_has_only_a_limit_is_still_asked_for_by_name():
    signature = dspy.Signature({"topic": dspy.InputField(), "motto": dspy.OutputField(max_length=40)})
    assert Task(signature).format.request.endswith("write the full text of the motto; maximum length: 40")
