"""`vote_on`: the outputs that the join compares."""

import json
import warnings
from pathlib import Path

import dspy
import pytest

from rrs_program import MathAnswer, RRSError, RRSModule, load_variant
from rrs_program.evaluation.runs.identity import _module, difference
from rrs_program.variants import variant_text
from tests.scripted import by_phase

SORT = "text -> label: Literal['a', 'b', 'c'], reason"
RELEASED = Path(__file__).parents[1] / "released"


def labelled(labels):
    return [f"<label>{label}</label><reason>Reason {n}.</reason>" for n, label in enumerate(labels)]


def voted(scripted, draft, revisions, signature=SORT, **options):
    """Each fork gives its own revision, in whatever order they run."""
    focus = [f"Fork {n}." for n in range(len(revisions))]
    scripted(by_phase(draft, revise=lambda ask: revisions[next(n for n, f in enumerate(focus) if f in ask.prompt)]))
    with warnings.catch_warnings(action="ignore"):
        return RRSModule(signature, forks=len(focus), focus=focus, **options)(text="t")


def test_forks_that_word_their_reasons_differently_agree(scripted):
    draft, *revisions = labelled("abcc")
    assert voted(scripted, draft, revisions).label == "b"
    result = voted(scripted, draft, revisions, vote_on="label")
    assert result.reflection.answer == {"label": "c", "reason": "Reason 2."} and result.reflection.changed


def test_several_outputs(scripted):
    replies = [f"<x>{x}</x><y>{y}</y><why>{n}</why>" for n, (x, y) in enumerate(["00", "12", "13", "45", "45"])]
    assert voted(scripted, replies[0], replies[1:], "text -> x: int, y: int, why", vote_on=["y", "x"]).why == "3"


def test_an_output_compares_as_it_would_alone(scripted):
    replies = [f"<why>{n}</why><answer>{a}</answer>" for n, a in enumerate(["1", "4", "\\frac{1}{2}", "0.5"])]
    signature = dspy.Signature("text -> why").append("answer", dspy.OutputField(), MathAnswer)
    assert voted(scripted, replies[0], replies[1:], signature, vote_on="answer").why == "2"


def test_same_gets_only_what_is_voted_on_and_a_missing_optional_output_is_a_vote(scripted):
    replies = ["<why>0</why><city>Rome</city>", "<why>1</why><city>Oslo</city>", "<why>2</why>", "<why>3</why>"]
    options = {"signature": "text -> why, city: str | None", "vote_on": "city", "same": lambda a, b: a[0] == b[0]}
    assert voted(scripted, replies[0], replies[1:], **options).why == "2"
    assert not voted(scripted, replies[0], ["<why>1</why><city>Riga</city>"], **options).reflection.changed


def test_a_new_reason_is_no_change_and_ends_the_rounds(scripted):
    draft, *revisions = labelled("aab")
    server = scripted(by_phase(draft, "Verdict: incorrect", revisions))
    result = RRSModule(SORT, vote_on="label", rounds=3)(text="t")
    assert (result.reason, result.reflection.changed, len(server.asks)) == ("Reason 1.", False, 3)


def test_the_adaptive_vote_settles(scripted):
    draft, *revisions = labelled("abbb")
    scripted(by_phase(draft, "Verdict: incorrect", revisions))
    result = RRSModule(SORT, vote_on="label", adaptive=True)(text="t")
    assert (result.label, result.reflection.stopped) == ("b", "one answer leads by 3 votes to 1")


def test_the_warning_is_about_the_outputs_that_are_voted_on():
    with pytest.warns(UserWarning, match="vote_on="):
        RRSModule(SORT, forks=2)
    with warnings.catch_warnings(action="error"):
        module = RRSModule(SORT, forks=2, vote_on="label")
    with pytest.warns(UserWarning, match="Free text"):
        module.with_options(vote_on="reason")


def test_a_name_that_is_no_output_is_refused_before_any_request(scripted, tmp_path):
    server, module, loaded = scripted(), RRSModule(SORT, vote_on="label"), RRSModule()
    with pytest.raises(RRSError, match="`text`, which is not an output: choose from label, reason"):
        RRSModule(SORT, vote_on=["label", "text"])
    with pytest.raises(RRSError, match="vote_on=3"):
        RRSModule(SORT, vote_on=3)
    with pytest.raises(RRSError, match="`label`"):
        module.with_options("q -> answer")
    assert module.with_options("q -> answer", vote_on=None).settings.vote_on == ()
    module.save(tmp_path / "module.json")
    loaded.load(tmp_path / "module.json")
    with pytest.raises(RRSError, match="`label`"):
        loaded(problem="p")
    assert not server.asks


def test_it_is_saved_and_loaded(tmp_path):
    module, loaded = RRSModule(SORT, vote_on="label", threshold=0.5), RRSModule(SORT)
    module.save(tmp_path / "module.json")
    loaded.load(tmp_path / "module.json")
    module.save(tmp_path / "whole", save_program=True)
    (tmp_path / "variant.json").write_text(variant_text(module))
    for twin in (
        loaded,
        dspy.load(tmp_path / "whole", allow_pickle=True),
        load_variant(tmp_path / "variant.json", SORT),
    ):
        assert (twin.settings.vote_on, twin.settings.threshold) == (("label",), 0.5)
    RRSModule(SORT).save(tmp_path / "module.json")
    loaded.load(tmp_path / "module.json")
    assert loaded.settings == RRSModule(SORT).settings


def test_what_was_stored_before_the_option_existed_means_the_same():
    path = RELEASED / "defaults-2" / "module.json"
    for given in ((), ("label",)):
        (module := RRSModule(SORT, vote_on=given)).load(path)
        assert module.settings.vote_on == given
    # A run compares the settings of a module inside a program name by name, even those that it did not record.
    stored = {"modules": {"rrs": json.loads(path.read_text())["initial"]["rrs"]["settings"]}}
    assert difference(stored, {"modules": {"rrs": _module(RRSModule(shares=(7, 1, 2))) | {"signature": None}}}) is None
    assert "vote_on" in difference(stored, {"modules": {"rrs": _module(module)}})
