"""Rules and repair. The server is scripted where a reply must be a certain one."""

import json
import math
import pickle
from datetime import date

import cloudpickle
import dspy
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rrs_program import Check, RRSError, RRSModule, RulesBroken, connect, evaluate, rules
from rrs_program.evaluation.methods.catalogue import build_methods
from rrs_program.evaluation.runs import Run
from rrs_program.report.contents import Contents
from rrs_program.report.text import markdown
from rrs_program.tasks import MATHEMATICS
from tests.api.served import served
from tests.command import refusal, rrs
from tests.scripted import plain_lm

LONG = " The boats lie still on the water." * 30
INVOICE = "Paper 40. Ink 55. Total 105."
RAG = "passages, question -> answer, citations: list[int]"


class Line(pydantic.BaseModel):
    item: str
    amount: int


class Invoice(dspy.Signature):
    document: str = dspy.InputField()
    lines: list[Line] = dspy.OutputField()
    total: int = dspy.OutputField()


def invoice(total, ink=55):
    return (
        f'<lines>[{{"item": "Paper", "amount": 40}}, {{"item": "Ink", "amount": {ink}}}]</lines><total>{total}</total>'
    )


def adds_up(inputs, prediction):
    return sum(line.amount for line in prediction.lines) == prediction.total, "The lines do not add up."


def cites_real_passages(inputs, prediction):
    return set(prediction.citations) <= {1, 2}, "There are only two passages."


def is_probe(ask):
    return "Reply Yes or No." in ask.prompt


def is_repair(ask):
    return "An earlier attempt failed" in ask.prompt


def script(draft, repair=None, probe="Yes"):
    """A list of repairs is dealt out, and its last one repeated."""
    repairs = list(repair) if isinstance(repair, list) else [repair or draft]

    def reply(ask):
        if is_probe(ask):
            return probe(ask) if callable(probe) else probe
        if is_repair(ask):
            return repairs.pop(0) if len(repairs) > 1 else repairs[0]
        return draft

    return reply


def phases(result):
    return [step.phase for step in result.reflection.steps]


def held(checks):
    return {name: check.passed for name, check in checks.items()}


def test_a_draft_that_holds_costs_one_request_and_is_not_told_the_rules(scripted):
    server = scripted(script("<answer>Yes.</answer><citations>[2]</citations>"))
    module = RRSModule(RAG, rules=[cites_real_passages, rules.max_words(80, on="answer"), rules.excludes("delve")])
    reflection = module(passages="[1] a [2] b", question="Q?").reflection
    assert len(server.asks) == 1 and "80" not in server.asks[0].prompt and reflection.passed
    names = ["cites_real_passages", "max_words", "excludes"]
    assert held(reflection.checks) == held(reflection.initial_checks) == dict.fromkeys(names, True)


def test_only_the_output_that_a_function_read_is_written_again(scripted):
    server = scripted(script("<answer>Yes.</answer><citations>[77]</citations>", "<citations>[2]</citations>"))
    result = RRSModule(RAG, rules={"real": cites_real_passages})(passages="[1] a [2] b", question="Q?")
    assert (result.answer, result.citations) == ("Yes.", [2])
    assert result.reflection.checks["real"].passed and "only two" in result.reflection.initial_checks["real"].feedback
    assert "only two passages" in server.asks[1].prompt and "77" not in server.asks[1].prompt


def test_one_item_of_a_list_is_written_again(scripted):
    scripted(script('<quotes>["the sky", "a lie", "is blue"]</quotes>', "<quotes.1>sky is</quotes.1>"))
    module = RRSModule("text -> quotes: list[str]", rules=[rules.values_from("text")])
    assert module(text="The sky is blue.").quotes == ["the sky", "sky is", "is blue"]


def test_a_function_can_name_the_part_at_fault(scripted):
    scripted(script(invoice(105, ink=5), '<lines.1>{"item": "Ink", "amount": 55}</lines.1>'))
    module = RRSModule(Invoice, rules=[lambda _, p: Check(p.lines[1].amount > 9, "Misread.", at="lines.1")])
    assert [line.amount for line in module(document=INVOICE).lines] == [40, 55]


def test_a_stream_is_halted_at_a_barred_word_and_goes_on_from_there_without_it(scripted):
    def reply(ask):
        if ask.prompt.endswith("Gulls cry"):
            return " over"
        return " the masts." if ask.prompt.endswith("over") else "Gulls cry loudly above." + LONG

    server = scripted(reply)
    result = RRSModule("topic -> poem", rules=[rules.excludes("loudly", "over there"), rules.max_words(9)])(topic="Sea")
    assert result.poem == "Gulls cry over the masts." and phases(result) == ["initial", "rewind", "rewind"]
    draft = result.reflection.steps[0]
    assert draft.finish_reason == "halted" and draft.completion_tokens < 200
    assert held(result.reflection.initial_checks) == {"excludes": False, "max_words": None}
    barred = {server.tokenizer.decode([int(token)]) for token in server.asks[2].sampling["logit_bias"]}
    assert " loudly" in barred and not {" loud", " over"} & barred


@pytest.mark.parametrize(("temperature", "ending"), [(0.6, " They sing."), (0, " They load ships.")])
def test_a_small_word_is_avoided_by_another_sentence_before_it_is_barred(scripted, temperature, ending):
    def reply(ask):
        endings = {"Dawn.": " They sing.", "load": " ships", "ships": "."}
        return next((text for end, text in endings.items() if ask.prompt.endswith(end)), "Dawn. They load and unload.")

    scripted(reply, lm={"temperature": temperature})
    assert RRSModule("topic -> poem", rules=[rules.excludes("and")])(topic="Port").poem == f"Dawn.{ending}"


def test_the_outputs_after_a_rewound_one_are_written_free_of_its_bar(scripted):
    def reply(ask):
        endings = {"Yes": "!", "Yes!": "</answer>", "</answer>": "<citations>[1, 2]</citations>"}
        draft = "<answer>Yes, it is.</answer><citations>[1]</citations>"
        return next((text for end, text in endings.items() if ask.prompt.endswith(end)), draft)

    server = scripted(reply)
    result = RRSModule(RAG, rules=[rules.excludes(",")])(passages="[1] a [2] b", question="Q?")
    assert (result.answer, result.citations) == ("Yes!", [1, 2]) and "logit_bias" not in server.asks[-1].sampling


def test_a_thought_may_hold_what_the_reply_may_not(scripted, thinking_model):
    def reply(ask):
        if ask.prompt.endswith(("Red", " or")):
            return " or" if ask.prompt.endswith("Red") else " blue."
        return "Hm, well, so, " * 9 + "\n</think>\n\nRed, blue."

    server = scripted(reply, model=thinking_model)
    assert RRSModule("topic -> poem", rules=[rules.excludes(",")])(topic="Flags").poem == "Red or blue."
    assert "Hm, well" in server.asks[-1].prompt


def test_half_a_sentence_is_begun_for_the_model_and_the_rest_is_edited_in(scripted):
    scripted(lambda ask: " Ana: Hello." if ask.prompt.endswith("Dear") else "Hi Ana.")
    given = [rules.starts_with("Dear"), rules.lowercase(), rules.ends_with("Yours, Bo")]
    result = RRSModule("topic -> letter", rules=given)(topic="Hello")
    assert result.letter == "dear ana: hello.\n\nyours, bo"
    assert [branch.kind for branch in result.reflection.branches] == ["rewind", "edit"]


def test_a_chat_endpoint_is_told_what_failed_in_place_of_a_rewind(scripted):
    server = scripted(script("Red, blue.", "Red or blue."))
    with dspy.context(lm=plain_lm(server)):
        result = RRSModule("topic -> poem", rules=[rules.excludes(","), "It is about colours."])(topic="Flags")
    assert result.poem == "Red or blue." and all(result.reflection.checks.values())
    assert "rewind" not in phases(result)


def test_a_rule_that_stays_broken_raises_with_the_best_attempt(scripted):
    scripted(script("A cat sat down.", ["A dog.", "A cat sat on a mat."]))
    module = RRSModule("topic -> poem", rules=[rules.includes("cat"), rules.max_words(2)])
    with pytest.raises(RRSError, match="`max_words` is still broken: It is too long") as raised:
        module(topic="Cats")
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.broken == ("max_words",) and error.best.poem == "A cat sat down."  # "A dog." loses a rule that held.
    assert module.with_options(on_fail="best")(topic="Cats").reflection.passed is False


def test_a_verifier_is_one_rule_and_alone_raises_nothing(scripted):
    def is_short(inputs, prediction):
        return len(prediction.poem) < 3

    scripted(script("<poem>Too long.</poem>"))
    assert held(RRSModule("topic -> poem", verifier=is_short)(topic="x").reflection.checks) == {"is_short": False}
    with pytest.raises(RulesBroken, match="is_short"):
        RRSModule("topic -> poem", verifier=is_short, rules=[rules.min_words(1)])(topic="x")


@pytest.mark.parametrize("repair", [invoice(95), invoice(105, ink=65)])
def test_no_pass_is_bought_with_a_value_that_the_input_lacks(scripted, repair):
    scripted(script(invoice(105), repair))
    result = RRSModule(Invoice, rules=[adds_up], on_fail="best")(document=INVOICE)
    assert result.total == 105 and not result.reflection.changed and not result.reflection.checks["adds_up"].passed
    assert "input itself" in result.reflection.stopped


def test_nor_by_the_revision_of_the_plain_cycle(scripted):
    scripted(lambda ask: {"initial": invoice(105), "critique": "Wrong.", "revise": invoice(95)}[ask.phase])
    assert RRSModule(Invoice, verifier=adds_up)(document=INVOICE).total == 105


def test_nor_for_a_types_own_validation(scripted):
    class Stay(pydantic.BaseModel):
        nights: int
        rate: int

        @pydantic.model_validator(mode="after")
        def within_policy(self):
            if self.rate > 150:
                raise ValueError("the rate is above 150")
            return self

    cheap = '{"nights": 3, "rate": 150}'
    scripted(
        lambda ask: cheap if ask.forced else f"<stay>{cheap if is_repair(ask) else cheap.replace('150', '170')}</stay>"
    )
    signature = dspy.Signature({"claim": (str, dspy.InputField()), "stay": (Stay, dspy.OutputField())})
    with pytest.raises(RulesBroken, match="rate is above 150") as raised:
        RRSModule(signature, rules=["It is complete."])(claim="3 nights at 170")
    assert raised.value.best.stay is None and raised.value.best.reflection.checks["types"].passed is False


@pytest.mark.parametrize(("stated", "total"), [("105", 105), ("95", 95)])
def test_the_critic_reads_which_of_two_numbers_the_input_gives(scripted, stated, total):
    server = scripted(
        script(invoice(105), invoice(95), lambda ask: "Yes" if f"gives {stated} " in ask.prompt else "No")
    )
    result = RRSModule(Invoice, rules=[adds_up], on_fail="best")(document=f"{INVOICE} Net 95.")
    assert result.total == total
    assert not any("<total>105" in ask.prompt for ask in server.asks if is_probe(ask))


def test_a_misreading_is_mended(scripted):
    scripted(script(invoice(59), invoice(95)))
    assert RRSModule(Invoice, rules=[adds_up])(document="Paper 40. Ink 55. Total 95.").total == 95


@pytest.mark.parametrize("kept", ["lines", "lines.amount", "lines.1.amount"])
def test_what_is_kept_stays_as_the_draft_gave_it(scripted, kept):
    scripted(script(invoice(1), invoice(95, ink=7)))
    result = RRSModule(Invoice, rules=[adds_up], keep=[kept])(document="Paper and ink.")
    assert (result.lines[1].amount, result.total) == (55, 95)


def test_what_is_kept_of_a_draft_that_failed_validation_has_its_type(scripted):
    class Visit(pydantic.BaseModel):
        day: date
        guests: int = pydantic.Field(ge=1)

    def reply(host, day, guests):
        return f'<host>{host}</host><visit>{{"day": "{day}", "guests": {guests}}}</visit>'

    scripted(script(reply("Ann", "2026-06-10", 0), reply("Bob", "2026-07-11", 2)))
    fields = {
        "topic": (str, dspy.InputField()),
        "host": (str, dspy.OutputField()),
        "visit": (Visit, dspy.OutputField()),
    }
    module = RRSModule(dspy.Signature(fields), rules=["It is complete."], keep=["host", "visit.day"])
    result = module(topic="A visit.")
    assert (result.host, result.visit) == ("Ann", Visit(day=date(2026, 6, 10), guests=2))


def test_a_sentence_is_judged_by_one_token_on_the_drafts_prefix_and_raises_nothing(scripted):
    server = scripted(script("Go away.", probe=lambda ask: "No" if "polite" in ask.cue else "Yes"))
    result = RRSModule("topic -> reply", rules=["It is polite.", "It is short."])(topic="Hi")
    assert held(result.reflection.checks) == {"It is polite.": False, "It is short.": True}
    assert result.reflection.checks["It is short."].score == pytest.approx(math.exp(-0.125))
    draft, *probes = server.asks[:3]
    assert all(probe.prompt.startswith(draft.prompt + "Go away.") for probe in probes)
    assert [probe.sampling["max_new_tokens"] for probe in probes] == [1, 1]
    assert all("Does your answer follow the rule?" in probe.prompt for probe in probes)


@pytest.mark.parametrize(
    ("rule", "passed"),
    [("If the passage does not answer the question, say so.", True), ("The passage answers the question.", False)],
)
def test_a_question_about_the_inputs_is_forked_before_the_draft(scripted, rule, passed):
    server = scripted(
        script("Paris.", "It does not say.", lambda ask: "Yes" if "It does not say." in ask.prompt else "No")
    )
    result = RRSModule("passage, question -> reply", rules=[rule])(passage="Rain.", question="Where?")
    assert result.reply == "It does not say." and result.reflection.checks[rule].passed is passed
    (about_inputs,) = [ask for ask in server.asks if is_probe(ask) and "[CHECK]" not in ask.prompt]
    assert "Paris" not in about_inputs.prompt and "does not answer" not in about_inputs.prompt


@pytest.mark.parametrize("probe", [500, "Perhaps"])
def test_a_sentence_with_no_verdict_is_reported_as_unchecked(scripted, no_backoff, probe):
    scripted(script("Hello.", probe=probe))
    result = RRSModule("topic -> reply", rules=["It is polite."])(topic="Hi")
    assert result.reply == "Hello." and held(result.reflection.checks) == {"It is polite.": None}


def test_auto_picks_rules_from_the_request_and_they_raise_nothing(scripted):
    others = script("One Two Three Four")
    scripted(lambda ask: "(3)" if ask.prompt.endswith("max_words") else others(ask))
    result = RRSModule.auto("prompt -> response")(prompt="Count in lowercase. Use at most 3 words.")
    assert result.response == "one two three four"
    assert held(result.reflection.checks) == {"lowercase": True, "max_words": False}


def test_a_metric_and_a_scorer_serve_as_rules(scripted):
    from mlflow.entities import Feedback
    from mlflow.genai import scorer

    @scorer
    def on_topic(inputs, outputs):
        return Feedback(value="yes" if inputs["topic"] in outputs else "no", rationale="Name the topic.")

    def brief(example, prediction, trace=None):
        return len(prediction.poem) < 9 * len(example.topic)

    server = scripted(script("Waves.", "Sea waves."))
    assert held(RRSModule("topic -> poem", rules=[on_topic, brief])(topic="Sea").reflection.checks) == {
        "on_topic": True,
        "brief": True,
    }
    assert "Name the topic." in server.asks[1].prompt
    with pytest.raises(RRSError, match="needs a gold answer"):
        RRSModule("topic -> poem", rules=[lambda example, prediction: example.poem])(topic="Sea")
    with pytest.raises(RRSError, match="needs `expectations`"):
        RRSModule("topic -> poem", rules=[scorer(lambda outputs, expectations: True)])


def test_library_rules_and_sentences_are_saved_and_a_function_is_awaited(scripted, tmp_path):
    class Parent(dspy.Module):
        def __init__(self, **options):
            self.rag = RRSModule(RAG, **options)

    given = {"short": rules.max_words(1, on="answer"), "kind": "It is kind.", "real": cites_real_passages}
    Parent(rules=given, on_fail="best", keep="citations").save(tmp_path / "saved.json")
    bare, whole = Parent(), Parent(rules={"real": cites_real_passages})
    for parent in (bare, whole):
        parent.load(tmp_path / "saved.json")
    scripted(script("<answer>Yes indeed.</answer><citations>[2]</citations>"))
    with pytest.raises(RRSError, match="saved with the rule `real`"):
        bare.rag(passages="a", question="b")
    for module in (
        whole.rag,
        pickle.loads(cloudpickle.dumps(RRSModule(RAG, rules={"short": given["short"]}, on_fail="best"))),
    ):
        assert module(passages="a", question="b").reflection.checks["short"].passed is False
    assert whole.rag.settings.keep == ("citations",) and set(whole.rag.rules.rules) == set(given)


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(["a cat", "a, cat", "A dog", "cat " * 40, "", "a dog, " * 9]), min_size=1),
    st.integers(32, 150),
)
def test_no_repair_overspends_or_loses_a_rule(scripted, replies, total):
    with_server = getattr(scripted, "server", None) or scripted()
    scripted.server = with_server
    turns = iter(replies * 99)
    with_server.script = lambda ask: "Yes" if is_probe(ask) else next(turns)
    given = [rules.excludes(","), rules.includes("cat"), rules.lowercase(), "It is fine."]
    module = RRSModule("topic -> poem", rules=given, on_fail="best", budget=32, total_budget=total)
    reflection = module(topic="x", config={"cache": False}).reflection
    assert reflection.tokens <= total
    assert all(reflection.checks[name].passed for name, check in reflection.initial_checks.items() if check.passed)


@pytest.mark.parametrize(
    ("problem", "first"), [("((2 + 4) * 7) =", True), ("Six eggs in 7 boxes?", False), ("6^2", False)]
)
def test_auto_tries_a_program_first_only_for_a_bare_calculation(scripted, problem, first):
    scripted(lambda ask: "print((2 + 4) * 7)" if ask.prompt.endswith("```python\n") else "\\boxed{42}")
    result = RRSModule.auto()(problem=problem)
    assert result.answer == "42" and phases(result) == (["program"] if first else ["initial", "program"])


def test_a_program_that_may_alter_the_expression_settles_nothing_alone(scripted):
    programs = iter(['print(eval("8 - -1".replace("- -", "-")))', "print(8 - -1)"])
    scripted(lambda ask: next(programs))
    assert RRSModule.auto()(problem="8 - -1 =").answer == "9"


def test_an_evaluation_grades_the_best_attempt_and_reports_each_rule(scripted, mlflow_client):
    scripted(lambda ask: "A cat." if is_repair(ask) and "easy" in ask.prompt else "A dog.")
    examples = [dspy.Example(topic=topic) for topic in ("easy", "hard")]
    options = {"signature": "topic -> poem", "metric": lambda _, prediction: "cat" in prediction.poem, "max_votes": 2}
    options["methods"] = ["base-forced", "rrs", "resample"]
    summary = evaluate(examples, "out", rules={"a cat!": rules.includes("cat")}, traces=True, **options)
    assert {row.arm: row.pass_at_1.value for row in summary.rows} == {"base-forced": 0, "rrs": 0.5, "resample": 0}
    assert not summary.warnings and all(result.status == "ok" for result in Run("out").results())
    assert "| rrs | a cat! | 0/2 | 1/2 | 0 |" in markdown(Contents([summary.folder]))
    experiment = mlflow_client.get_experiment_by_name("rrs").experiment_id
    (run,) = [run for run in mlflow_client.search_runs([experiment]) if run.data.params.get("method") == "rrs"]
    assert (run.data.metrics["rule_draft_a_cat_"], run.data.metrics["rule_final_a_cat_"]) == (0, 0.5)
    kept = mlflow_client.search_traces(locations=[experiment], filter_string="feedback.`rule: a cat!` = 'true'")
    assert [(trace.info.tags["method"], trace.info.tags["problem_id"]) for trace in kept] == [("rrs", "0")]


def test_the_control_program_writes_no_draft(scripted, tmp_path):
    scripted(lambda ask: "print(2)" if ask.prompt.endswith("```python\n") else "\\boxed{1}")
    summary = evaluate(
        [dspy.Example(problem="1 + 1", gold="2")], tmp_path, methods="base-forced,program,rrs-auto", track=False
    )
    assert [(row.pass_at_1.value, bool(row.phase_tokens["draft"])) for row in summary.rows] == [
        (0, True),
        (1, False),
        (1, False),
    ]
    assert not summary.warnings


def test_solve_shows_the_finding_and_fails_if_a_rule_stays_broken(scripted):
    url = scripted(script("A dog.", "A cat.")).url
    shown = rrs("solve", "A pet?", "--url", url, "--rule", "includes('cat')", "--rule", "It is kind.").stdout
    assert all(text in shown for text in ("Repair", '- It lacks "cat".', "broken in the draft, held in the final"))
    failed = rrs("solve", "A pet?", "--url", url, "--rule", "includes('owl')", "--json", check=False)
    assert failed.returncode == 1 and "`includes` is still broken" in failed.stderr
    assert json.loads(failed.stdout)["checks"]["includes"]["passed"] is False
    assert "choose from lowercase" in refusal("solve", "A pet?", "--url", url, "--rule", "lower_case")


def test_the_endpoint_holds_replies_to_its_rules(scripted):
    server = scripted(lambda ask: "A Dog." if "hard" in ask.prompt else script("A Dog.", "A Cat.")(ask))
    with served("--url", server.url, "--rule", "includes('cat')", "--rule", "lowercase") as api:
        bodies = [{"model": "rrs", "messages": [{"role": "user", "content": text}]} for text in ("easy", "hard")]
        easy, hard = (api.http.post("/v1/chat/completions", json=body) for body in bodies)
    (choice,) = easy.json()["choices"]
    assert choice["message"]["content"] == "a cat." and choice["reflection"]["checks"] == {
        "includes": True,
        "lowercase": True,
    }
    assert (hard.status_code, hard.json()["error"]["code"]) == (502, "rules_broken")


def check_real_rewind(lm):
    module = RRSModule(
        "topic -> story", rules=[rules.excludes("the", "a", ","), "It is a story."], budget=40, on_fail="best"
    )

    async def once(search):
        return await search.rewind(await search.draft(watch=True))  # Unwatched, so that every word is barred.

    steps = module.with_options(strategy=once)(topic="Write about the sea.", lm=lm).reflection.steps
    draft, first, *rest = [step for step in steps if step.phase != "probe"]
    assert draft.finish_reason == "halted" and draft.completion_tokens < 30
    assert first.phase == "rewind" and first.cached_tokens >= draft.prompt_tokens - 1
    text = "".join(step.text for step in rest)
    assert len(text) > 20 and not {"the", "a"} & set(text.split()[1:]) and "," not in text

    async def judge_only(search):
        return await search.draft()

    judged = RRSModule("topic -> answer: bool", rules=["It is an answer."], budget=32, strategy=judge_only)
    reflection = judged(topic="Is ice cold?", lm=lm).reflection
    probe = reflection.steps[-1]
    assert (probe.phase, probe.completion_tokens) == ("probe", 1) and probe.cached_tokens >= probe.reusable_tokens > 0
    assert 0 < reflection.checks["It is an answer."].score < 1


def test_real_sglang_rewinds_and_probes_on_its_cache(sglang_url):
    check_real_rewind(connect(url=sglang_url, seed=1))


@pytest.mark.model
def test_so_does_the_local_engine():
    from experiments.servers import MODEL

    check_real_rewind(connect(MODEL, seed=1))


def test_resampling_judges_a_sentence_by_the_same_threshold():
    (resample,), _ = build_methods(["resample"], (), {"rules": ["It is kind."], "probe_threshold": 0.9})
    assert resample.program(MATHEMATICS, 1).settings.probe_threshold == 0.9
