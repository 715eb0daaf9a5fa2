"""An RRSModule in the place of a dspy.Predict: nothing that the predictor does right goes wrong."""

import asyncio
import subprocess
import sys
import threading
from enum import Enum

import dspy
import numpy as np
import pandas as pd
import pytest
from dspy.utils.exceptions import LMError

from rrs_program import MathAnswer, RRSError, RRSModule, evaluate, load_variant
from rrs_program.variants import variant_text
from tests.scripted import by_phase

SOUND = "Verdict: correct"


class Mood(Enum):
    GOOD = "good"
    BAD = "bad"


class Rate(dspy.Signature):
    """Rate the review."""

    review: str = dspy.InputField()
    language: str = dspy.InputField(default="English")
    mood: Mood = dspy.OutputField(desc="of the writer")
    reason: str = dspy.OutputField()


def is_one(inputs, prediction):
    return prediction.answer == "1"


def stock(item: str) -> int:
    return 17


class TestText:
    @pytest.mark.parametrize(("draft", "revision"), [("02134", "2134"), ("3.10", "3.1")])
    def test_an_output_named_answer_is_only_text(self, scripted, draft, revision):
        server = scripted(by_phase(f"<answer>{draft}</answer>", revise=f"<answer>{revision}</answer>"))
        reflection = RRSModule("question -> answer")(question="q").reflection
        assert reflection.initial_answer == draft and reflection.changed
        assert "boxed" not in server.asks[0].prompt

    @pytest.mark.parametrize("signature", ["problem -> answer", "question -> answer: MathAnswer"])
    def test_mathematics_is_boxed_and_compared_by_meaning(self, scripted, signature):
        server = scripted(by_phase("\\boxed{0.5}", revise="\\boxed{1/2}"))
        module = RRSModule(dspy.Signature(signature, custom_types={"MathAnswer": MathAnswer}))
        assert not module(**dict.fromkeys(module.signature.input_fields, "q")).reflection.changed
        assert "\\boxed{}" in server.asks[0].prompt

    def test_it_is_graded_as_text(self, scripted, tmp_path):
        scripted(by_phase("<answer>2134</answer>"))
        examples = [{"question": "Which zip code?", "answer": "02134"}]
        options = {"signature": "question -> answer", "methods": ["base"], "track": False, "progress": False}
        assert evaluate(examples, tmp_path, **options).rows[0].pass_at_1.value == 0

    def test_a_draft_that_the_critic_finds_sound_is_not_written_again(self, scripted):
        server = scripted(by_phase("<mood>bad</mood><reason>It broke.</reason>", SOUND))
        assert RRSModule(Rate)(review="r").mood is Mood.BAD and not server.phase("revise")


class TestInputs:
    def prompt(self, scripted, module, **inputs):
        server = scripted(lambda ask: "")
        module(**inputs)
        return server.asks[0].prompt

    @pytest.mark.parametrize(
        "table",
        [
            pd.DataFrame({"code": range(7000, 7100)}),
            pd.Series(range(7000, 7100)),
            {"nested": [pd.DataFrame({"code": range(7000, 7100)})]},
            np.arange(7000, 8100),
        ],
        ids=["frame", "series", "nested", "array"],
    )
    def test_every_row_reaches_the_model(self, scripted, table):
        prompt = self.prompt(scripted, RRSModule("table -> summary"), table=table)
        assert all(str(code) in prompt for code in range(7000, 7100))

    def test_an_object_with_no_whole_text_is_refused(self, scripted):
        with pytest.raises(RRSError, match="`table` holds a object"):
            self.prompt(scripted, RRSModule("table -> summary"), table=object())

    def test_an_ellipsis_in_a_text_is_no_reason_to_refuse(self, scripted):
        assert "Wait... what?" in self.prompt(
            scripted, RRSModule("notes -> summary"), notes=[dspy.Example(a="Wait... what?")]
        )

    def test_a_misspelt_input_is_named(self, scripted):
        with pytest.raises(RRSError, match="`langauge` is not an input: did you mean `language`"):
            self.prompt(scripted, RRSModule(Rate), review="r", langauge="French")
        assert "French" in self.prompt(scripted, RRSModule(Rate), review="r", language="French", id=7)

    def test_a_demonstration_that_lacks_a_field_is_shown(self, scripted):
        module = RRSModule(Rate)
        module.initial.demos = [dspy.Example(review="Lovely.", mood=Mood.GOOD), {"review": "No output."}]
        prompt = self.prompt(scripted, module, review="r")
        assert "review: Lovely." in prompt and "assistant\n<mood>good</mood><|im_end|>" in prompt
        assert "No output." not in prompt

    def test_an_enum_in_a_box_is_spelt_as_it_is_asked_for(self, scripted):
        module = RRSModule(Rate.delete("reason"))
        module.initial.demos = [{"review": "Lovely.", "language": "English", "mood": Mood.GOOD}]
        assert "\\boxed{good}" in self.prompt(scripted, module, review="r")


class TestWholeDraft:
    TEXT = " ".join(map(str, range(1000, 1070)))  # 350 tokens.

    def test_by_default_it_is_one_request_that_may_take_the_budget(self, scripted):
        server = scripted(by_phase(f"{self.TEXT} \\boxed{{5}}"))
        reflection = RRSModule(budget=430)(problem="p").reflection
        assert (reflection.initial_answer, reflection.draft_cut_off, len(server.phase("initial"))) == ("5", False, 1)

    @pytest.mark.parametrize("option", [{"shares": (70, 10, 20)}, {"whole_draft": False}])
    def test_shares_give_the_papers_split(self, scripted, option):
        server = scripted()
        RRSModule(budget=1000, **option)(problem="p")
        assert server.asks[0].sampling["max_new_tokens"] == 700 - 64

    @pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
    def test_an_answer_that_fits_the_budget_is_not_lost_to_the_reserve(self, scripted, engine):
        scripted(by_phase(lambda ask: ask.rest_of(f"<email>{self.TEXT}</email>")), lm={"engine": engine})
        assert RRSModule("request -> email", budget=380)(request="r").email == self.TEXT

    def test_a_forced_text_may_be_longer_than_the_reserve(self, scripted):
        scripted(by_phase("I forgot the tags.", SOUND, forced=f"{self.TEXT}</email>"))
        assert RRSModule("request -> email")(request="r").email == self.TEXT


class TestVerifier:
    def test_it_can_change_neither_the_inputs_nor_the_answer(self, scripted):
        def meddles(inputs, prediction):
            seen.append(list(inputs["words"]))
            inputs["words"].clear()
            prediction.numbers.append(99)
            return False

        seen, words = [], ["a", "b"]
        scripted(by_phase("<numbers>[1]</numbers>", revise="<numbers>[2]</numbers>"))
        result = RRSModule("words: list[str] -> numbers: list[int]", verifier=meddles)(words=words)
        assert (result.numbers, result.reflection.initial_answer) == ([2], [1])
        assert seen == [["a", "b"]] * 2 and words == ["a", "b"]

    @pytest.mark.parametrize("is_async", [False, True])
    def test_one_that_hangs_fails_the_answer_and_the_run_goes_on(self, scripted, is_async):
        def blocks(inputs, prediction):
            return prediction.answer == "2" or released.wait()

        async def waits(inputs, prediction):
            return prediction.answer == "2" or await asyncio.sleep(600)

        released = threading.Event()
        scripted()
        result = RRSModule(verifier=waits if is_async else blocks, verifier_timeout=1)(problem="p")
        released.set()
        assert result.answer == "2" and result.reflection.passed
        assert "the verifier was still running after 1 s, so the draft counts as failed" in result.reflection.notes

    def test_a_hung_verifier_or_tool_lets_the_process_end(self, scripted):
        server = scripted(by_phase(critique='```tool\n{"name": "hang", "arguments": {}}\n```\n'))
        program = f"""
import threading
from rrs_program import RRSModule, connect
from rrs_program.writing import tools

def hang():
    threading.Event().wait()

tools.SECONDS = 0.1
module = RRSModule(tools=[hang], verifier=lambda *_: hang(), verifier_timeout=0.1)
print(module(problem="p", lm=connect(url="{server.url}")).reflection.critique)
"""
        ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300)
        assert ended.returncode == 0 and "it took over 0.1 s" in ended.stdout


class Parent(dspy.Module):
    def __init__(self, *signature, **options):
        self.rrs = RRSModule(*signature, **options)


class TestSaving:
    @pytest.mark.parametrize(
        ("option", "named"),
        [({"verifier": is_one}, "`verifier`"), ({"tools": [stock]}, "the tool `stock`"), ({"same": max}, "`same`")],
    )
    def test_a_module_refuses_to_run_without_the_functions_that_it_was_saved_with(
        self, scripted, tmp_path, option, named
    ):
        server = scripted()
        Parent(**option).save(tmp_path / "first.json")
        bare, whole = Parent(), Parent(**option)
        bare.load(tmp_path / "first.json")
        bare.save(tmp_path / "second.json")
        for program in (bare, whole):
            program.load(tmp_path / "second.json")
        with pytest.raises(RRSError, match=f"saved with {named}"):
            bare.deepcopy().rrs.with_options(budget=500)(problem="p")
        assert not server.asks
        for module in (whole.rrs, bare.rrs.with_options(**option), bare.rrs.with_options(**dict.fromkeys(option))):
            assert module(problem="p").reflection.answered

    def test_a_variant_is_only_a_wording(self, scripted, tmp_path):
        scripted()
        (tmp_path / "v.json").write_text(variant_text(RRSModule(verifier=is_one)))
        assert load_variant(tmp_path / "v.json")(problem="p").answer == "2"

    def test_the_tasks_instructions_and_descriptions_are_kept(self, scripted, tmp_path):
        server = scripted(lambda ask: "")
        tuned = Rate.with_instructions("Mind irony.").with_updated_fields("reason", desc="one quotation")
        Parent(tuned).save(tmp_path / "saved.json")
        loaded, other = Parent(Rate), Parent(dspy.Signature("text -> summary", "Sum up."))
        loaded.load(tmp_path / "saved.json")
        other.load(tmp_path / "saved.json")
        loaded.rrs(review="r")
        assert "Mind irony." in server.asks[0].prompt and "one quotation" in server.asks[0].prompt
        assert (Rate.instructions, other.rrs.signature.instructions) == ("Rate the review.", "Sum up.")
        assert Rate.fields["reason"].json_schema_extra["desc"] == "${reason}"


class TestFailedCritique:
    @pytest.mark.parametrize("options", [{"verifier": is_one}, {}, {"rounds": 3}, {"adaptive": True}])
    def test_a_draft_that_holds_is_kept(self, scripted, no_backoff, options):
        scripted(by_phase(critique=500))
        result = RRSModule(**options)(problem="p")
        assert result.answer == "1" and result.reflection.stopped == "reflection failed, so the earlier answer stands"
        assert "scripted failure" in result.reflection.branches[0].error

    def test_with_no_draft_to_keep_the_error_is_raised(self, scripted, no_backoff):
        scripted(by_phase("\\boxed{3}", critique=500))
        with pytest.raises(LMError):
            RRSModule(verifier=is_one)(problem="p")


def test_a_critic_judges_values_and_its_revision_is_told_the_outputs_again(scripted):
    answer = "<sure>False</sure><why>None given.</why>"
    server = scripted(by_phase(answer, "Verdict: incorrect", answer))
    RRSModule("q -> sure: bool, why")(q="q")
    draft, critique, revision = server.asks
    legend = "Your outputs are:\n1. `sure` (True or False)\n2. `why` (text)"
    assert f"system\n{legend}<|im_end|>" in draft.prompt
    assert "only if you can give a better value" in critique.cue
    assert f"{legend}\nChange only a value that the review has shown to be wrong." in revision.cue
