"""A variant as the text in MLflow's registry."""

import re

import dspy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rrs_program import RRSError, RRSModule
from rrs_program.integrations.registered import parse_registered, registry_text
from rrs_program.variants import parse_variant, variant_text

PIECES = ["\n", "\r", " ", "## revise", "> ", "{{x}}", "{", "\\", "\\boxed{}", "<a>", "```json", "*", "é", "www.", "a"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_wording_comes_back_as_it_was_and_holds_no_variable(wording):
    module = RRSModule(forks=3, system=wording or None)
    module.critique.signature = module.critique.signature.with_instructions(f"A{wording}z")
    module.revise.demos = [dspy.Example(revision=wording)]
    text = registry_text(module)
    assert parse_registered("uri", text) == parse_variant("file", variant_text(module)) and "{{" not in text


def test_a_version_that_an_older_release_registered_or_somebody_edited():
    module = RRSModule(forks=3)
    assert parse_registered("uri", variant_text(module)).initial.rrs.settings["forks"] == 3
    edited = re.sub("> Review.*", r"Find a slip.\nUse \\boxed{\\(5\\%\\)}.", registry_text(module))
    assert parse_registered("uri", edited).critique.signature.instructions == "Find a slip.\nUse \\boxed{\\(5\\%\\)}."


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("## revise", "## review", "no phase 'review'"), ("## revise", "", "revise Field"), ("3,", "3", "no JSON object")],
)
def test_a_broken_edit_is_named(old, new, message):
    with pytest.raises(RRSError, match=message):
        parse_registered("uri", registry_text(RRSModule(forks=3)).replace(old, new))
