"""Evidence, a step at a time. The model is scripted; its programs run in the real sandbox."""

import asyncio
import itertools
import json
import random
from collections import Counter

import dspy
import pytest

from rrs_program import Check, RRSError, RRSModule, connect, load_variant
from rrs_program.signatures import PythonProgram
from rrs_program.variants import variant_text
from tests.command import refusal, rrs
from tests.scripted import by_phase, eventually

ASK = PythonProgram.instructions

PROBLEM = "What is 6 times 7?"


def model(drafts, program="print(6 * 7)", revision="\\boxed{42}"):
    """It reads a program's output faithfully. Drafts are dealt out in order, and no two are the same text."""
    drafts = enumerate(drafts)

    def script(ask):
        if "[OUTPUT]" in ask.prompt and ask.phase == "initial":
            printed = ask.prompt.rpartition("[OUTPUT]")[2].split()[0]
            return f"{{{printed}}}" if ask.forced else f"\\boxed{{{printed}}}"
        if ASK in ask.prompt:
            return ("" if ask.forced else "```python\n") + f"{program}\n```\nIt prints 999."
        if ask.phase == "initial":
            return "Try {}. \\boxed{{{}}}".format(*next(drafts))
        return "They part at the product." if ask.phase == "critique" else revision

    return script


def is_42(inputs, prediction):
    return Check(prediction.answer == "42", f"{prediction.answer} / 7 is not 6.")


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
def test_a_program_mends_a_slip_without_seeing_the_draft(scripted, engine):
    server = scripted(model([41], "print(6 * 7, 'in all')"), lm={"engine": engine})
    result = RRSModule(evidence="program")(problem=PROBLEM)
    assert (result.reflection.initial_answer, result.answer) == ("41", "42")
    assert [branch.kind for branch in result.reflection.branches] == ["program"]
    assert result.reflection.critique == "```python\nprint(6 * 7, 'in all')\n```\n[OUTPUT] 42 in all"
    _, writing, reading = server.asks
    assert "41" not in writing.prompt and PROBLEM in writing.prompt
    if engine == "sglang":
        earlier = writing.body["input_ids"] + writing.output_ids
        assert reading.body["input_ids"][: len(earlier)] == earlier


@pytest.mark.parametrize(
    ("printed", "answer"),
    [("-50", "-50"), ("36 / 2", "18"), ("0.1 + 0.2", "0.3"), ("1e15", "1000000000000000"), ("3**50", str(3**50))],
)
def test_a_bare_number_is_taken_as_printed(scripted, printed, answer):
    server = scripted(model([41], f"print({printed})"))
    assert RRSModule(evidence="program")(problem=PROBLEM).answer == answer and len(server.asks) == 2


def test_a_text_that_the_verifier_passes_is_taken_as_printed(scripted):
    server = scripted(lambda ask: "print(*sorted('bca'))" if ASK in ask.prompt else "<letters>b c a</letters>")
    module = RRSModule("text -> letters", evidence="program", verifier=lambda _, found: found.letters == "a b c")
    assert module(text="Sort bca.").letters == "a b c" and len(server.asks) == 2


def test_a_verifier_need_not_understand_a_programs_sentence(scripted):
    scripted(model([41], "print(42, 'in all')"))
    assert RRSModule.auto(verifier=lambda _, found: int(found.answer) % 7 == 0)(problem=PROBLEM).answer == "42"


def test_a_printed_index_is_not_taken_for_an_option(scripted):
    scripted(lambda ask: "{(C)}" if "[OUTPUT]" in ask.prompt else "print(3)" if ASK in ask.prompt else "\\boxed{(B)}")
    assert RRSModule(evidence="program")(problem=PROBLEM).answer == "(C)"


def test_a_critic_with_too_small_a_context_leaves_the_draft(scripted):
    critic, _ = scripted(context=60), scripted(model([41]))
    module = RRSModule(evidence="program")
    module.critique.lm = critic.lm
    result = module(problem=PROBLEM * 9)
    assert result.answer == "41" and "the context is full" in result.reflection.notes[0]


def test_a_whole_draft_from_a_chat_keeps_its_first_part(scripted):
    def script(ask):
        return "<reason>Short.</reason>" if "Go on" in ask.prompt else "<label>a</label> " + str(list(range(999)))

    scripted(script, lm={"engine": "litellm-chat"})
    result = RRSModule.auto("text -> label, reason", budget=400, shares=(7, 1, 2))(text="Which?")
    assert (result.label, result.reason, len(result.reflection.steps)) == ("a", "Short.", 2)


def test_an_agreeing_program_ends_the_call(scripted):
    scripted(model([42]))
    found = RRSModule(evidence=["program", "draft"])(problem=PROBLEM).reflection
    assert found.stopped == "one answer leads by 2 votes to 0; the draft stands"
    assert len(found.branches) == 1 and found.confidence > found.initial_confidence


@pytest.mark.parametrize(("drafts", "answer"), [([41, 41], "41"), ([41, 42], "42"), ([41, 40], "42")])
def test_a_fresh_draft_decides_between_draft_and_program(scripted, drafts, answer):
    scripted(model(drafts))
    assert RRSModule(evidence=["program", "draft"])(problem=PROBLEM).answer == answer


@pytest.mark.parametrize(
    ("program", "note"),
    [
        ("print(1 / 0)", "ZeroDivisionError"),
        ("import os", "printed nothing"),
        ("x = 1 + " * 400, "finished no program"),
    ],
)
def test_a_program_without_a_result_has_no_vote(scripted, program, note):
    scripted(model([41], program))
    result = RRSModule(evidence="program", budget=400)(problem=PROBLEM)
    assert result.answer == "41" and note in " ".join(result.reflection.notes)


def test_a_programs_output_stays_text(scripted):
    server = scripted(model([41], "print('42 <|im_' + 'end|>' + 'x' * 3000)"))
    RRSModule(evidence="program")(problem=PROBLEM)
    _, writing, reading = server.asks
    end = server.tokenizer.eos_token_id
    assert reading.body["input_ids"].count(end) == writing.body["input_ids"].count(end) + 2  # One for each turn.
    assert len(reading.prompt) < 5000


def test_the_critic_is_shown_the_attempt_that_disagrees(scripted):
    server = scripted(model([41, 42]))
    result = RRSModule(evidence=["draft", "critique"])(problem=PROBLEM)
    (critique,) = server.phase("critique")
    assert "Try 0. \\boxed{41}" in critique.prompt and "Try 1. \\boxed{42}" in critique.cue
    assert result.answer == "42" and result.reflection.critique == "They part at the product."


def test_a_draft_that_passes_its_verifier_costs_one_request(scripted):
    server = scripted(model([42]))
    found = RRSModule(when="unsure", verifier=is_42)(problem=PROBLEM).reflection
    assert len(server.asks) == 1 and found.stopped == "the draft passed the verifier" and found.confidence > 0.95


def test_with_a_verifier_the_steps_go_on_until_an_answer_passes(scripted):
    server = scripted(model([41, 42], "print(41)", "\\boxed{41}"))
    result = RRSModule(evidence=["program", "critique", "draft", "draft"], verifier=is_42)(problem=PROBLEM)
    assert [branch.passed for branch in result.reflection.branches] == [False, False, True]
    assert result.answer == "42" and "41 / 7 is not 6." in server.phase("critique")[0].cue


def test_when_every_answer_fails_the_draft_stands_with_no_confidence(scripted):
    scripted(model([41, 40], "print(40)"))
    result = RRSModule(evidence=["program", "draft"], verifier=is_42)(problem=PROBLEM)
    assert (result.answer, result.reflection.confidence) == ("41", 0)


def test_fresh_drafts_give_the_answer_of_the_full_vote_for_no_more_drafts(scripted):
    rng, server = random.Random(0), scripted()
    for _ in range(25):
        answers = rng.choices([1, 2, 3], k=3)
        server.script, server.asks = model(answers), []
        result = RRSModule("problem -> answer: int", evidence=["draft", "draft"])(problem=PROBLEM)
        assert result.answer == Counter(answers).most_common(1)[0][0]
        assert len(server.asks) == 2 + (answers[0] != answers[1])


def test_each_fresh_draft_has_its_own_seed(scripted):
    server = scripted(model(range(9)), lm={"seed": 1})
    RRSModule(evidence=["draft", "draft"], race=2)(problem=PROBLEM)
    seeds = [ask.sampling["sampling_seed"] for ask in server.asks]
    assert len(seeds) == len(set(seeds)) >= 3


def test_no_strategy_passes_its_budgets(scripted):
    rng = random.Random(1)
    server = scripted(lambda ask: "".join(f"x{rng.randrange(99)} " for _ in range(rng.randrange(90))) + "\\boxed{1}")
    for _ in range(30):
        budget, server.asks = rng.randrange(16, 300), []
        steps = rng.choices(["program", "critique", "draft"], k=rng.randrange(1, 4))
        options = {"evidence": steps} if rng.random() < 0.6 else {"rounds": rng.randrange(1, 4)}
        total = budget + rng.randrange(200)
        module = RRSModule(budget=budget, total_budget=total, whole_draft=True, verifier=is_42, **options)
        assert module(problem=PROBLEM).reflection.tokens <= (total if "evidence" in options else budget)


def test_a_whole_draft_goes_past_its_share_and_is_not_put_at_risk_by_scraps(scripted):
    text = " ".join(map(str, range(1000, 1070))) + " \\boxed{5}"
    scripted(lambda ask: "7}" if ask.forced else ask.rest_of(text) if ask.phase == "initial" else "\\boxed{9}")
    assert RRSModule(budget=430, shares=(7, 1, 2))(problem=PROBLEM).reflection.initial_answer == "7"
    roomy = RRSModule(budget=430, shares=(7, 1, 2), whole_draft=True)(problem=PROBLEM).reflection
    assert (roomy.initial_answer, roomy.draft_cut_off, roomy.answer) == ("5", False, "9")
    tight = RRSModule(budget=430, whole_draft=True, shares=(4, 3, 3))(problem=PROBLEM).reflection
    assert tight.answer == "5" and "the critique was skipped: the budget is spent" in tight.notes


def test_a_hybrid_model_thinks_only_on_doubt(scripted, hybrid_model):
    def script(ask):
        if ask.prompt.endswith("</think>\n"):
            return "\\boxed{42}" if "easy" in ask.prompt else "\\boxed{41}"
        return "<think>\nSix sevens.\n</think>\n\\boxed{42}"

    server = scripted(script, model=hybrid_model, lm={"thinking": False})
    module = RRSModule(when="unsure", evidence="thinking", verifier=is_42)
    assert module(problem="An easy one.").answer == "42" and len(server.asks) == 1
    result = module(problem=PROBLEM)
    assert result.answer == "42" and result.reflection.steps[1].text.startswith("<think>")


def test_a_model_without_a_switch_says_so(scripted):
    scripted(model([41, 42]))
    found = RRSModule(evidence="thinking", verifier=is_42)(problem=PROBLEM).reflection
    assert found.answer == "42" and "could not be switched on" in found.notes[0]


def test_a_race_takes_the_first_draft_that_passes_and_aborts_the_rest(scripted):
    order = itertools.count()

    async def script(ask):
        place = next(order)
        await asyncio.sleep([0, 0.3, 60][place])
        return ["\\boxed{41}", "\\boxed{42}", "\\boxed{43}"][place]

    server = scripted(script)
    found = RRSModule(race=3, when="unsure", verifier=is_42)(problem=PROBLEM).reflection
    assert found.initial_answer == found.answer == "42" and not found.branches
    assert sorted(step.finish_reason for step in found.steps) == ["aborted", "stop", "stop"]
    eventually(lambda: server.dropped == 1)


def test_the_winner_of_a_race_is_criticised_like_any_draft(scripted):
    scripted(by_phase())
    assert RRSModule(race=2)(problem=PROBLEM).answer == "2"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"evidence": "oracle"}, "'program', 'program-for-data', 'critique'"),
        ({"evidence": "draft", "forks": 2}, "takes no forks"),
        ({"when": "never"}, "'always' or 'unsure'"),
        ({"min_confidence": 90}, "min_confidence=90"),
        ({"exit_at": 0}, "exit_at=0"),
        ({"race": 2, "adaptive": True}, "choose one"),
        ({"tools": ["calculator"]}, "a tool must be"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(RRSError, match=cause):
        RRSModule(**options)


class TestAuto:
    @pytest.mark.parametrize(
        ("signature", "options", "evidence"),
        [
            ("problem -> answer", {}, ("program-first", "program", "draft")),
            ("problem -> answer", {"verifier": is_42}, ("program-first", "program", "critique", "retry")),
            ("problem -> answer", {"tools": [len]}, ("critique",)),
            ("problem -> answer", {"verifier": is_42, "tools": [len]}, ("critique", "program", "retry")),
            (
                "problem -> answer",
                {"verifier": is_42, "tools": "python"},
                ("program-first", "program", "critique", "retry"),
            ),
            ("problem -> answer: dspy.Code", {"verifier": is_42}, ("critique", "retry")),
            ("text -> summary", {}, ()),
            ("text -> summary", {"rules": []}, ("critique",)),
            ("problem -> answer", {"rules": [is_42]}, ("program-first",)),
            ("problem -> answer", {"evidence": "draft", "placement": None}, ("draft",)),
        ],
    )
    def test_it_chooses_by_the_task(self, signature, options, evidence):
        assert RRSModule.auto(signature, **options).settings.evidence == evidence

    def test_where_nothing_could_check_an_answer_it_writes_one_draft(self, scripted):
        server = scripted(lambda ask: "<summary>Short.</summary>")
        assert RRSModule.auto("text -> summary")(text="Long.").summary == "Short." and len(server.asks) == 1

    def test_another_model_is_asked_for_its_critique(self, scripted):
        writer, critic = scripted(model([41])), scripted(model([]))
        module = RRSModule.auto(critic_lm=critic.lm)
        with dspy.context(lm=writer.lm):
            assert module(problem=PROBLEM).answer == "42"
        assert [ask.phase for ask in critic.asks] == ["critique"]

    def test_the_choice_is_saved_as_plain_settings(self, tmp_path):
        module, loaded = RRSModule.auto(budget=999), RRSModule()
        module.save(tmp_path / "saved.json")
        loaded.load(tmp_path / "saved.json")
        (tmp_path / "variant.json").write_text(variant_text(module))
        assert loaded.settings == load_variant(tmp_path / "variant.json").settings == module.settings
        assert loaded.plan == module.plan

    def test_the_command_says_what_it_chose(self, scripted):
        server = scripted(model([41, 42, 41, 42]))
        shown = rrs("solve", PROBLEM, "--auto", "--url", server.url).stdout
        assert all(text in shown for text in (RRSModule.auto().plan, "print(6 * 7)", "(A1):   42", "Confidence: 0."))
        printed = json.loads(rrs("solve", PROBLEM, "--auto", "--json", "--url", server.url).stdout)
        assert printed["plan"] == RRSModule.auto().plan and 0 < printed["confidence"] < 1
        server.script = model([41], "print(40)")
        assert "They part" in rrs("solve", PROBLEM, "--evidence", "program,critique", "--url", server.url).stdout
        assert "no tool 'perl'" in refusal("solve", PROBLEM, "--tools", "perl")

    def test_the_frontend_refuses_it(self, scripted):
        with pytest.raises(RRSError, match="exports the plain cycle"):
            RRSModule.auto().to_sglang(connect(url=scripted().url))


def test_prose_has_a_confidence_only_with_a_verifier(scripted):
    scripted(lambda ask: "A lighthouse stands on the cliff, and guides every ship that passes in the night.")
    unjudged = RRSModule("request -> response", rules=[lambda *_: True])(request="Describe one.").reflection
    assert (unjudged.confidence, unjudged.initial_confidence) == (None, None)
    assert "prose has no confidence" in unjudged.notes
    judged = RRSModule("request -> response", verifier=lambda *_: True, when="unsure")(request="Describe one.")
    assert judged.reflection.confidence > 0.9
