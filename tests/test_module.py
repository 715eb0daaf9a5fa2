"""RRSModule as one part of a DSPy program."""

import asyncio
import copy
import json

import dspy
import pytest
from dspy.utils.callback import BaseCallback

from rrs_program import RRSError, RRSModule, load_variant
from rrs_program.variants import variant_text
from tests.scripted import by_phase


class Program(dspy.Module):
    def __init__(self, **options):
        self.plan = dspy.Predict("question -> problem")
        self.rrs = RRSModule("problem -> answer: int", **options)

    def forward(self, question):
        return self.rrs(problem=self.plan(question=question).problem)


def test_three_real_predictors(scripted):
    scripted()
    module = RRSModule()
    assert [name for name, _ in module.named_predictors()] == ["initial", "critique", "revise"]
    assert all(isinstance(predictor, dspy.Predict) for predictor in module.predictors())
    with dspy.context(trace=[]):
        module(problem="p")
        assert [entry[0] for entry in dspy.settings.trace] == module.predictors()
        assert dspy.settings.trace[2][1] == {"problem": "p", "draft": "\\boxed{1}", "critique": "It is wrong."}
    assert module.revise(problem="p", draft="d", critique="c").answer == "2"


def test_acall_and_a_synchronous_call_inside_a_running_loop(scripted):
    scripted()

    async def main():
        module = RRSModule()
        return [*await asyncio.gather(module.acall(problem="a"), module.acall(problem="b")), module(problem="c")]

    assert [result.answer for result in asyncio.run(main())] == ["2"] * 3


def test_evaluate(scripted):
    scripted()
    examples = [dspy.Example(problem="p", answer=answer).with_inputs("problem") for answer in "1222"]
    assert dspy.Evaluate(devset=examples, metric=lambda e, p: e.answer == p.answer)(RRSModule()).score == 75


def test_usage_callbacks_and_history(scripted):
    server = scripted()
    started = []

    class Watch(BaseCallback):
        def on_module_start(self, call_id, instance, inputs):
            started.append(type(instance).__name__)

        def on_lm_start(self, call_id, instance, inputs):
            started.append("lm")

    with dspy.context(track_usage=True, callbacks=[Watch()]):
        result = RRSModule()(problem="p")
    assert started == ["RRSModule", "Draft", "lm", "Critique", "lm", "Revision", "lm"]
    assert result.get_lm_usage()[server.lm.model]["completion_tokens"] == result.reflection.tokens
    assert "[REVISE]" in server.lm.history[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("is_async", [False, True])
def test_streamify(scripted, is_async):
    scripted(by_phase(critique="It is wrong in at least three separate ways, all of them grave."))
    module = RRSModule(forks=2)
    *chunks, result = dspy.streamify(module, is_async_program=is_async, async_streaming=False)(problem="p")
    said = [c.choices[0].delta.content or "" for c in chunks if (c.phase, c.fork) == ("critique", 1)]
    assert len(said) > 5 and "".join(said) == result.reflection.critique

    listeners = [dspy.streaming.StreamListener(name) for name in ("critique", "answer")]
    *chunks, result = dspy.streamify(module, None, listeners, is_async_program=is_async, async_streaming=False)(
        problem="p"
    )
    chunks = [chunk for chunk in chunks if isinstance(chunk, dspy.streaming.StreamResponse)]
    assert "".join(c.chunk for c in chunks if c.signature_field_name == "critique") == result.reflection.critique
    assert (chunks[-1].chunk, chunks[-1].is_last_chunk) == ("2", True)


def test_other_predictors_keep_their_adapter(scripted):
    server = scripted(by_phase(lambda ask: "\\boxed{1}" if "boxed" in ask.prompt else "[[ ## problem ## ]]\nplanned"))
    with dspy.context(adapter=dspy.ChatAdapter()):
        assert Program()(question="q").answer == 2
    assert "[[ ## question ## ]]" in server.asks[0].prompt
    assert "planned" in server.asks[1].prompt and "[[" not in server.asks[1].prompt


def test_settings_and_wording_survive_a_parents_save(tmp_path):
    program = Program(budget=999, forks=3, placement="turn", focus=True, shares=(5, 2, 3))
    program.rrs.critique.signature = program.rrs.critique.signature.with_instructions("Look again.")
    program.save(tmp_path / "program.json")
    loaded = Program()
    loaded.load(tmp_path / "program.json")
    assert loaded.rrs.settings == program.rrs.settings != Program().rrs.settings
    assert loaded.rrs.critique.signature.instructions == "Look again."


def test_deepcopy_set_lm_and_saving_with_the_lm(scripted, tmp_path):
    own, configured = scripted(by_phase(revise="\\boxed{8}")), scripted()
    module = RRSModule(budget=500)
    module.set_lm(own.lm)
    twin = copy.deepcopy(module)
    twin.revise.signature = twin.revise.signature.with_instructions("Other.")
    assert module.revise.signature.instructions != "Other."
    module.save(tmp_path / "state.json")
    module.save(tmp_path / "whole", save_program=True)
    loaded = RRSModule()
    loaded.load(tmp_path / "state.json", allow_unsafe_lm_state=True)
    for program in (module, twin, loaded, dspy.load(tmp_path / "whole", allow_pickle=True)):
        assert program(problem="p").answer == "8" and program.settings.budget == 500
    assert not configured.asks


def test_best_of_n(scripted):
    server = scripted(by_phase(revise=["\\boxed{2}", "\\boxed{3}"]), lm={"seed": 0})
    best = dspy.BestOfN(RRSModule(), N=3, reward_fn=lambda _, p: p.answer == "3", threshold=1)
    assert best(problem="p").answer == "3"
    assert len({ask.sampling["sampling_seed"] for ask in server.phase("initial")}) == 2


def test_refine_passes_its_hints_on(scripted):
    advice = '<discussion>d</discussion><advice>{"critique": "Count the apples.", "revise": "N/A"}</advice>'
    phases = by_phase(
        "\\boxed{1} " + "x" * 9000,
        revise=lambda ask: "\\boxed{3}" if "Count the apples." in ask.prompt else "\\boxed{2}",
    )
    server = scripted(lambda ask: advice if "program_code" in ask.prompt else phases(ask), context=64000)

    def reward(inputs, prediction):
        return prediction.answer == "3"

    assert dspy.Refine(RRSModule(), N=2, reward_fn=reward, threshold=1)(problem="p").answer == "3"
    assert "Count the apples." in server.asks[-2].cue and "hint" not in server.asks[-1].cue
    assert "x" * 2000 not in next(ask.prompt for ask in server.asks if "program_code" in ask.prompt)


def test_a_variant_holds_only_wording_and_settings_and_fits_any_signature(scripted, tmp_path):
    server = scripted(by_phase("<n>1</n><why>a</why>", "Verdict: incorrect", revise="<n>2</n><why>b</why>"))
    module = RRSModule(dspy.Signature("problem -> answer", "The first user's own."), placement="turn")
    module.critique.signature = module.critique.signature.with_instructions("Mind {{x}} and é.")
    module.revise.signature = module.revise.signature.with_instructions("")
    module.set_lm(server.lm)
    (path := tmp_path / "v.json").write_text(text := variant_text(module), encoding="utf-8-sig")
    assert "127.0.0.1" not in text and "first user" not in text

    other = load_variant(path, dspy.Signature("a, b -> n: int, why", "The second user's own."), budget=600)
    assert other(a="x", b="y").n == 2 and (other.settings.placement, other.settings.budget) == ("turn", 600)
    assert "The second user's own." in server.asks[0].prompt
    assert server.asks[1].cue.startswith("[CRITIQUE] Mind {{x}} and é.")
    assert server.asks[2].cue.startswith("[REVISE] Your outputs are:")

    path.write_text(text)
    (stock := RRSModule()).load(path)
    assert stock.critique.signature.instructions == "Mind {{x}} and é."


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Invalid JSON"),
        ("[" * 100000, "Invalid JSON"),
        ('{"initial": 1}', "initial"),
        (variant_text(RRSModule()).replace('"format_version": 3', '"format_version": 99'), "newer RRS"),
        (variant_text(RRSModule()).replace('"settings": {', '"settings": {"forks": 0, '), "forks=0"),
    ],
    ids=range(5),
)
def test_a_bad_variant_is_refused(tmp_path, text, cause):
    (tmp_path / "v.json").write_text(text)
    with pytest.raises(RRSError, match=cause):
        load_variant(tmp_path / "v.json")


def test_the_library_of_variants(scripted, pytestconfig):
    server = scripted()
    paths = sorted((pytestconfig.rootpath / "signatures").glob("*.json"))
    wordings = set()
    for path in paths:
        stored = json.loads(path.read_text())
        if path.name.startswith("tuned-"):
            rules = ["It is true."] if "probe" in stored else [lambda inputs, prediction: True]
            assert json.loads(variant_text(load_variant(path, rules=rules))) == stored
            continue
        assert load_variant(path)(problem="p").answer == "2"
        every_phase = load_variant(path, rules=["It is true."], evidence=["program", "retry"])
        saved = json.loads(variant_text(every_phase))
        saved["initial"]["rrs"]["settings"] = {}  # A wording alone, which follows the defaults.
        assert {name: saved[name] for name in stored} == stored
        wordings.add(json.dumps(saved))
    assert len(wordings) == len(server.phase("critique")) >= 4
