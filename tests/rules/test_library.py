"""Each rule of the library, called as a verifier is."""

import copy
import pickle
import sqlite3
from contextlib import closing
from datetime import date

import dspy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rrs_program import RRSError, RRSModule, rules
from rrs_program.rules.spelling import read_rule

DOCUMENT = {"document": "On 5 March 2024, Ana O'Neil paid 1,250.50 euros: “too much, really”.", "question": "Who?"}


def check(rule, text, inputs=DOCUMENT):
    return rule(inputs, dspy.Prediction(answer=text))


@pytest.mark.parametrize(
    ("rule", "holds", "breaks"),
    [
        (rules.max_words(3), "- It's well-made — truly", "one two three four"),
        (rules.max_words(3), "你好吗", "你好你好"),
        (rules.min_words(2), "one two", "one ..."),
        (rules.max_sentences(1), "Dr. J. Smith paid 3.50, e.g. in coins.", 'He said "Go." She went.'),
        (rules.min_sentences(2), "So did I. Then we left", "1. One thing."),
        (rules.max_characters(3), "a b", "a bc"),
        (rules.includes("cat", "don't"), "Don’t wake the CAT.", "Don't make a category."),
        (rules.includes("tea", times=2), "Tea, tea.", "Tea for two."),
        (rules.includes("C++"), "I like c++.", "I like C."),
        (rules.excludes("and", "in fact"), "A band in facts.", "In\nfact, no."),
        (rules.excludes(","), "a; b", "1,000"),
        (rules.excludes("猫"), "小狗", "小猫咪"),
        (rules.starts_with("Dear"), "\ndear Ana", "Dearest Ana"),
        (rules.ends_with("Bye!"), '"Well. Bye!"\n', "Bye! Again."),
        (rules.wrapped_in(), ' "a" ', '"'),
        (rules.lowercase(), "straße 1", "École"),
        (rules.uppercase(), "ÉCOLE 1", "ÉCOLe"),
        (rules.bullets(2), "**Title**\n* a\n---\n  - b\n* * *", "* a\n* b\n* c"),
        (rules.paragraphs(2), "a\nb\r\n \r\n\nc\n\n", "a\nb"),
        (rules.paragraphs(2, separator="***"), "a\n\nb\n***\nc", "a\n\nb"),
        (rules.valid_json(), '{"a": [1]}', "NaN"),
        (rules.matches(r"\[\d\]", at_least=2), "[1] [2]", "[1]"),
        (rules.matches("!", at_most=1), "a", "a!!"),
        (rules.quotes_from("document"), 'It was "Too much ... really".', 'It was "too little".'),
        (rules.quotes_from("question"), "Nobody said so.", "“too much”"),
        (rules.values_from(), "ana o’neil", "Ann"),
        (rules.values_from(), [1250.5, date(2024, 3, 5), True, None], [1250.5, 125]),
        (rules.values_from(), "2024-03-05", "2024-05-04"),
    ],
    ids=repr,
)
def test_a_rule_tells_what_holds_from_what_breaks(rule, holds, breaks):
    assert check(rule, holds).passed is True
    failed = check(rule, breaks)
    assert failed.passed is False and rule.demand in failed.feedback
    for twin in (read_rule(repr(rule)), pickle.loads(pickle.dumps(rule)), copy.deepcopy(rule)):
        assert twin == rule and check(twin, breaks) == failed


def test_a_list_is_checked_item_by_item():
    answer = dspy.Prediction(title="a b c", lines=[{"item": "pen"}, {"item": "red ink"}])
    failed = rules.max_words(1, on="lines.item")({}, answer)
    assert failed.at == ("lines.1.item",) and "`lines.1.item`" in failed.feedback


@pytest.mark.parametrize(
    ("rule", "text", "edited"),
    [
        (rules.starts_with("Say hi."), "Request: Say hi.\nHi!", "Say hi.\n\nHi!"),
        (rules.ends_with("Bye."), "Well. **Bye.** 🙂", "Well. Bye."),
        (rules.ends_with("Bye."), '"Well."', '"Well.\n\nBye."'),
        (rules.ends_with("Bye."), "Well. Bye", "Well. Bye."),
        (rules.valid_json(), "```javascript\n[1]\n```", "[1]"),
        (rules.wrapped_in(), '"Half', '"Half"'),
        (rules.lowercase(), "See https://a.example/Q", "See https://a.example/Q"),
        (rules.valid_json(), "Here:\n```json\n[1]\n```", "[1]"),
    ],
)
def test_an_edit_changes_no_more_than_it_must(rule, text, edited):
    assert rule.edit(text) == edited


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text('ab .!"*\n(\\é', min_size=1).filter(str.strip), st.text('ab .!"*\né', max_size=30))
def test_an_edit_of_the_opening_or_ending_always_mends_it(phrase, text):
    for rule in (rules.starts_with(f"{phrase}."), rules.ends_with(phrase), rules.wrapped_in()):
        assert read_rule(repr(rule)) == rule
        assert check(rule, rule.edit(text)).passed


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "a shop?.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "CREATE TABLE pen(id, colour); CREATE TABLE ink(price); INSERT INTO pen VALUES (1, 'secret')"
        )
    return path


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("SELECT colour FROM pen;", None),
        ("SELECT price FROM pen", "Only these tables have price: ink. pen has id, colour."),
        ("SELECT * FROM pens", "nearest tables are pen"),
        ("SELECT max(price) FROM ink", "finds nothing"),
        ("-- nothing", "no query"),
        ("DELETE FROM pen", "more than read"),
        ("ATTACH 'other.db' AS other", "more than read"),
        ("SELECT 1; DROP TABLE pen", "one statement"),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n", "still running"),
    ],
)
def test_a_query_is_run_and_can_only_read(shop, query, said, monkeypatch):
    monkeypatch.chdir(shop.parent)
    before = shop.read_bytes()
    found = check(read_rule(repr(rules.sql_runs(shop, rows=True, seconds=0.3))), query)
    assert found.passed == (said is None) and (said or "") in found.feedback and "secret" not in found.feedback
    assert shop.read_bytes() == before and list(shop.parent.iterdir()) == [shop]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rules.max_words(0), "greater than 0"),
        (lambda: rules.max_words(), "missing a required argument"),
        (lambda: rules.excludes(), "at least one word"),
        (lambda: rules.excludes(["a", "b"]), "valid string"),
        (lambda: rules.matches("("), "no regular expression"),
        (lambda: read_rule("max_word(3)"), "choose from max_words"),
        (lambda: read_rule("excludes(open('x'))"), "cannot read the rule"),
        (lambda: check(rules.sql_runs("missing.db"), "SELECT 1"), "no file missing.db"),
        (lambda: RRSModule("a -> b, c", rules=[rules.lowercase()]), "say which output"),
        (lambda: RRSModule("a -> b", rules=[rules.lowercase(on="c")]), "`c` is not an output"),
        (lambda: RRSModule("a -> b", rules=[rules.quotes_from("z")]), "`z` is not one of the inputs"),
        (lambda: RRSModule("a -> b", rules=[rules.lowercase]), r"rules.lowercase\(...\)"),
        (lambda: RRSModule("a -> b", rules=[3]), "a rule is a function"),
        (lambda: RRSModule("a -> b", rules=[lambda text: True]), "two arguments"),
        (lambda: RRSModule("a -> b: int", rules="auto"), "one text output"),
        (lambda: RRSModule("a -> b", keep=["b.c"]), "`b.c` does not exist"),
        (lambda: RRSModule("a -> b", on_fail="ignore"), "on_fail='ignore'"),
    ],
)
def test_a_mistake_is_named(make, cause):
    with pytest.raises(RRSError, match=cause):
        make()
