"""Whole programs that fdcfd4b saved load and work. `write.py` made them, and says what it changed afterwards."""

import shutil
import sys
from pathlib import Path

import dspy
import pytest

from rrs_program import Reflection, RRSModule
from tests.scripted import Scripted, by_phase

STORED = Path(__file__).with_name("programs-1")
NOWHERE = b"http://127.0.0.1:00000"

pytestmark = pytest.mark.server
holds_bytecode = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the pickle holds Python 3.11's bytecode")


def load(path):
    return dspy.load(str(path), allow_pickle=True)


@pytest.fixture
def served(tmp_path):
    """A server, and a copy of the files that names it. No LM is configured, so only a saved one can reach it."""
    with Scripted() as server:
        assert len(server.url) == len(NOWHERE)  # A pickle holds the length of each string.
        for path in filter(Path.is_file, shutil.copytree(STORED, tmp_path / "copy").rglob("*")):
            path.write_bytes(path.read_bytes().replace(NOWHERE, server.url.encode()))
        yield server, tmp_path / "copy"


def assert_ran_as_saved(server):
    assert sorted(ask.phase for ask in server.asks) == ["critique", "critique", "initial", "revise", "revise"]
    assert {ask.sampling["temperature"] for ask in server.asks} == {0.4}
    assert len({ask.sampling["sampling_seed"] for ask in server.asks}) == 5
    assert server.asks[0].sampling["max_new_tokens"] == 158  # The draft's share of 300, less its reserve.
    assert server.phase("critique")[0].prompt.endswith("\\boxed{1}\n\n[CRITIQUE] Look for a slip.\n\n")
    assert "[REVISE] Now write the corrected solution." in server.phase("revise")[0].prompt


def test_a_program_that_writes_code(scripted):
    server = scripted(by_phase("```python\nprint(1)\n```", revise="No code.", forced="print(2)\n```"))
    result = load(STORED / "code")(task="Print 2.")
    assert isinstance(result.program, dspy.Code) and result.program.code.strip() == "print(2)"
    assert isinstance(result.reflection, Reflection) and result.reflection.changed
    assert "End with the whole program in one ```python code block." in server.asks[0].prompt


@holds_bytecode
def test_a_parent_module_with_several_fields(scripted):
    phases = by_phase("<label>question</label><urgency>1</urgency>", revise="<label>bug</label><urgency>4</urgency>")
    said = "[[ ## reply ## ]]\nSorry.\n\n[[ ## completed ## ]]"
    server = scripted(lambda ask: said if "`reply`" in ask.prompt else phases(ask))
    desk = load(STORED / "parent")
    with dspy.context(adapter=dspy.ChatAdapter()):
        result = desk.deepcopy()(ticket="It crashes.")
    assert (result.label, result.urgency, result.reply) == ("bug", 4, "Sorry.")
    assert result.reflection.initial_answer == {"label": "question", "urgency": 1}
    assert (
        "Sort the ticket.\n\nticket (what the customer wrote): It crashes.\n\nqueue: general" in server.asks[0].prompt
    )
    assert [name for name, _ in desk.named_predictors()] == ["sort.initial", "sort.critique", "sort.revise", "reply"]
    assert isinstance(desk.sort, RRSModule) and desk.sort.settings.budget == 400


@holds_bytecode
@pytest.mark.parametrize(("revisions", "factors"), [((7, 7, 23), {23}), ((23, 17, -17), {17, -17})])
def test_a_verifier_and_a_comparison(scripted, revisions, factors):
    server = scripted(by_phase("\\boxed{5}", revise=[f"\\boxed{{{factor}}}" for factor in revisions]))
    module = load(STORED / "checked")
    result = module(number=391)
    assert result.factor in factors and result.reflection.passed and module.same(17, -17)
    assert "An outside check failed this answer. The remainder is 1." in server.phase("critique")[0].cue


def test_a_loaded_program_takes_new_options_and_is_saved_again(scripted, tmp_path):
    server = scripted(by_phase("```python\nprint(1)\n```", revise="```python\nprint(2)\n```"))
    load(STORED / "code").with_options(system="Be exact.").save(tmp_path / "again", save_program=True)
    assert load(tmp_path / "again")(task="Print 2.").program.code.strip() == "print(2)"
    assert "Be exact." in server.asks[0].prompt and "```\n\n[CRITIQUE] Check the work above" in server.asks[1].prompt


def test_a_program_with_its_lm(served):
    server, folder = served
    assert load(folder / "lm")(problem="p").answer == "2"
    assert_ran_as_saved(server)


def test_a_json_file_with_its_lm(served):
    server, folder = served
    (module := RRSModule()).load(folder / "lm.json", allow_unsafe_lm_state=True)
    assert module(problem="p").answer == "2"
    assert_ran_as_saved(server)


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = dspy.settings.copy()
    import mlflow.dspy

    yield mlflow
    mlflow.clear_active_model()
    if dspy.settings.copy() != before:  # Loading a model configures DSPy with the settings that it was saved under.
        dspy.configure(**before)


def test_an_mlflow_model_as_a_function(mlflow, served):
    server, folder = served
    assert mlflow.pyfunc.load_model(str(folder / "mlflow")).predict({"problem": "p"})["answer"] == "2"
    assert_ran_as_saved(server)


def test_an_mlflow_model_as_a_module(mlflow, served):
    server, folder = served
    module = mlflow.dspy.load_model(str(folder / "mlflow"))
    assert isinstance(module, RRSModule) and module(problem="p").answer == "2"
    assert_ran_as_saved(server)
