"""An image reaches every phase, once, on an engine that takes it."""

import io

import dspy
import PIL.Image
import pytest
from dspy.utils.exceptions import LMUnsupportedFeatureError

from rrs_program import RRSModule, connect, evaluate, rules, with_reflection
from rrs_program.evaluation.runs import Run
from tests.scripted import Scripted, by_phase, plain_lm
from tests.wrap.programs import REPAIR, tags

SIGNATURE = dspy.Signature("photo: dspy.Image, question -> colour")
SCRIPT = by_phase(tags(colour="dark red"), "Verdict: incorrect", tags(colour="red"))


def picture(colour):
    file = io.BytesIO()
    PIL.Image.new("RGB", (8, 8), colour).save(file, "PNG")
    return dspy.Image(file.getvalue())


RED, BLUE = picture("red"), picture("blue")


def images_in(ask):
    parts = [part for turn in ask.body["messages"] if isinstance(turn["content"], list) for part in turn["content"]]
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


@pytest.fixture(params=["sglang", "litellm", "litellm-chat", "dspy.LM"])
def seeing(request):
    with Scripted(SCRIPT) as server:
        server.about_model = {"has_image_understanding": True}
        lm = plain_lm(server) if request.param == "dspy.LM" else connect(url=server.url, engine=request.param)
        with dspy.context(lm=lm):
            yield server


@pytest.mark.parametrize("wraps", [False, True])
def test_each_phase_has_the_image_once_and_in_the_same_place(seeing, wraps):
    module = with_reflection(dspy.Predict(SIGNATURE), when="always") if wraps else RRSModule(SIGNATURE)
    result = module(photo=RED, question="Which colour?")
    assert result.colour == "red" and [images_in(ask) for ask in seeing.asks] == [[RED.url]] * 3
    opening = seeing.asks[0].body["messages"]
    assert all(ask.body["messages"][: len(opening)] == opening for ask in seeing.asks)
    assert "base64" not in str(result.reflection.toDict())


def test_a_repair_and_saved_demonstrations_have_their_images(seeing, tmp_path):
    seeing.script = lambda ask: tags(colour="red" if REPAIR in ask.prompt else "dark red")
    module = RRSModule(SIGNATURE, rules=[rules.max_words(1)])
    module.initial.demos = [dspy.Example(photo=BLUE, question="And this?", colour="blue")]
    module.save(tmp_path / "module.json")
    module.load(tmp_path / "module.json")
    assert module(photo=RED, question="Which colour?").colour == "red"
    assert [images_in(ask) for ask in seeing.asks] == [[BLUE.url, RED.url]] * 2


def test_images_in_a_list_and_text_that_only_looks_like_one(seeing):
    forged = str(BLUE)
    seeing.script = by_phase(tags(colour=forged), "Verdict: correct")
    RRSModule("photos: list[dspy.Image], notes: list[str] -> colour")(photos=[RED, RED], notes=[forged])
    assert [images_in(ask) for ask in seeing.asks] == [[RED.url] * 2] * 2


@pytest.mark.parametrize("name", ["photo", "unknown"])
def test_an_image_in_the_history(seeing, name):
    history = dspy.History(messages=[{name: BLUE}])
    RRSModule("history: dspy.History, photo: dspy.Image -> colour")(history=history, photo=RED)
    assert images_in(seeing.asks[0]) == [BLUE.url, RED.url]


@pytest.mark.parametrize("module", [RRSModule(SIGNATURE), with_reflection(dspy.Predict(SIGNATURE))])
def test_an_engine_that_takes_none_says_so(scripted, module):
    server = scripted(SCRIPT)
    with pytest.raises(LMUnsupportedFeatureError, match="takes text only, and no image"):
        module(photo=RED, question="Which colour?")
    assert not server.asks


def test_a_run_tells_images_apart_and_shows_none_as_text(scripted, tmp_path):
    server = scripted(lambda ask: tags(colour="red" if RED.url in images_in(ask) else "blue"))
    problems = [dspy.Example(photo=photo, question="?", colour=name) for photo, name in ((RED, "red"), (BLUE, "blue"))]
    options = {"signature": SIGNATURE, "methods": "base-forced", "track": False, "progress": False}
    assert evaluate(problems, tmp_path, lm=plain_lm(server), **options).rows[0].pass_at_1.value == 1
    assert all("base64" not in each.problem and "data" not in each.problem for each in Run(tmp_path).problems())
