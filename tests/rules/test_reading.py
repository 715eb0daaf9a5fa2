"""What RRS reads out of a sentence, a request, and a change of values."""

import pytest

from rrs_program import rules
from rrs_program.rules.changes import Changes
from rrs_program.rules.hints import Hint, hints_in
from rrs_program.rules.judged import affirmed
from rrs_program.rules.picking import read_pick
from rrs_program.tasks import Task


@pytest.mark.parametrize(
    ("sentence", "about_inputs", "about_answer"),
    [
        ("Every claim is supported by the passages.", "", "Every claim is supported by the passages."),
        ("The passages support every claim.", "", "The passages support every claim."),
        ("The passage answers the question.", "The passage answers the question.", ""),
        ("If the passages do not answer it, say so.", "The passages do not answer it.", "Say so."),
        ("Decline when the question is rude.", "The question is rude.", "Decline."),
        ("If the answer is long, it has a title.", "", "If the answer is long, it has a title."),
    ],
)
def test_only_a_statement_about_the_inputs_is_judged_without_the_draft(sentence, about_inputs, about_answer):
    assert rules.judged(sentence).question(["passages", "question"], ["answer"]) == (about_inputs, about_answer)


def test_only_a_plain_negation_is_turned_round():
    assert affirmed("The passage doesn't answer it.") == "The passage does answer it."
    assert affirmed("It is short and is not rude.") is None
    assert affirmed("It is polite.") is None


@pytest.mark.parametrize(
    ("request_", "names"),
    [
        ("Write a haiku. Don't use any commas, and keep it under 20 words.", ["excludes", "max_words"]),
        ("Use lowercase letters. No capital letters are allowed.", ["lowercase"]),
        ('At the end, add a note starting with "P.S."', ["includes"]),
        ("Do not write in all caps.", []),
        ("Why are brand names in lowercase?", []),
        ("My boss writes in all caps. Draft a note to him.", []),
        ("Write a function that returns a name in lowercase.", []),
        ("The poem ends with a question. Explain it.", []),
        ("Use no commas. " + "A long document. " * 200, []),
    ],
)
def test_a_request_hints_only_at_rules_that_it_sets(request_, names):
    assert [hint.name for hint in hints_in(Task("prompt -> response"), {"prompt": request_})] == names


@pytest.mark.parametrize(
    ("name", "reply", "rule"),
    [
        ("max_words", "max_words(49)", rules.max_words(49)),
        ("max_words", "max_words(80)", None),
        ("max_words", "min_words(50)", None),
        ("excludes", 'excludes("hot", "cold", on="x")', rules.excludes("hot")),
        ("excludes", 'excludes(__import__("os"))', None),
        ("excludes", 'excludes("hot', None),
    ],
)
def test_a_pick_has_only_arguments_that_the_passage_states(name, reply, rule):
    assert read_pick(reply, Hint(name, "Stay under 50 words, and avoid the word hot.")) == rule


@pytest.mark.parametrize(
    ("request_", "reply", "rule"),
    [
        ("Finish with this phrase: See you soon.", 'ends_with("See you soon")', rules.ends_with("See you soon.")),
        ('Finish with "See you soon".', 'ends_with("See you soon")', rules.ends_with("See you soon")),
        ("Write 3 paragraphs. Put *** between them.", "paragraphs(3)", rules.paragraphs(3, separator="***")),
        ("Write 3 paragraphs. Be kind.", "paragraphs(3)", rules.paragraphs(3)),
    ],
)
def test_a_pick_gets_what_the_model_left_out_of_the_request(request_, reply, rule):
    (hint,) = hints_in(Task("prompt -> response"), {"prompt": request_})
    assert read_pick(reply, hint) == rule


INVOICE = {"document": "3 May 2026. Paper: 40,00 €. Ink: 55.00. Tax 5%. Total 1 050"}
DRAFT = {"day": "2026-05-03", "lines": [{"item": "Paper", "amount": 40}], "tax": 5, "total": 1050, "sum": 41}


@pytest.mark.parametrize(
    ("change", "made_up", "in_doubt"),
    [
        ({"total": 95}, "total", ["total"]),
        ({"day": "2026-05-04"}, "day", ["day"]),
        ({"lines": [*DRAFT["lines"], {"item": "Ink", "amount": 1010}]}, "lines.amount", ["lines.amount"]),
        ({"total": 40}, "", ["total"]),
        ({"lines": []}, "", ["lines.item", "lines.amount"]),
        ({"tax": 0.05}, "", ["tax"]),
        ({"lines": [{"item": "INK", "amount": 55.0}, {"item": "paper", "amount": 40.0}]}, "", []),
        ({"sum": 95}, "", []),
    ],
)
def test_a_number_of_the_inputs_gives_way_only_to_another_of_them(change, made_up, in_doubt):
    changes = Changes(INVOICE, DRAFT, DRAFT | change)
    assert changes.made_up.startswith(f"`{made_up}`") if made_up else not changes.made_up
    assert [doubt.field for doubt in changes.in_doubt] == in_doubt


def test_a_list_that_is_worked_out_is_no_extraction():
    changes = Changes({"numbers": [1, 2, 3]}, {"sums": [1, 2, 3]}, {"sums": [1, 3, 6]})
    assert not changes.made_up and not changes.in_doubt
