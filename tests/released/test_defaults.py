"""The defaults and the default wording of each format are frozen. To change one, start a new format.

`defaults-N` holds `RRSModule()` and a run of `base`, as a commit that wrote format N saved them. `write.py` adds one.
A new option may join a format, if its default is what that format did without it.
"""

import json
import shutil
from pathlib import Path

import dspy
import pytest

from rrs_program import RRSModule, evaluate, load_variant
from rrs_program.settings import Settings

HERE = Path(__file__).parent
PROBLEMS = [dspy.Example(problem="What is 1 + 1?", gold="2")]
PHASES = ("initial", "critique", "revise")
each_format = pytest.mark.parametrize("stored", sorted(HERE.glob("defaults-*")), ids=lambda path: path.name)


def read(path):
    return json.loads(path.read_text())


def assert_frozen(stored, settings, wording):
    saved = read(stored / "module.json")
    frozen = saved["initial"]["rrs"]["settings"]
    assert {name: settings.get(name) for name in frozen} == frozen
    assert wording == {name: saved[name]["signature"]["instructions"] for name in PHASES}


def saved_state(module, folder):
    module.save(folder / "saved.json")
    state = read(folder / "saved.json")
    return state["initial"]["rrs"], {name: state[name]["signature"]["instructions"] for name in PHASES}


def run_rrs(out):
    evaluate(PROBLEMS, out, methods=["base", "rrs"], track=False, progress=False)
    info = read(out / "run.json")
    (definition,) = [arm["definition"] for arm in info["arms"] if arm["method"] == "rrs"]
    defaults = Settings().model_dump(mode="json")  # A run stores a newer option as null while it has its default.
    return info["format_version"], definition | {name: defaults[name] for name in defaults if definition[name] is None}


def test_a_new_module_has_the_defaults_of_the_format_that_it_is_saved_in(tmp_path):
    own, wording = saved_state(RRSModule(), tmp_path)
    assert_frozen(HERE / f"defaults-{own['format_version']}", own["settings"], wording)


def test_a_new_run_has_the_defaults_of_the_format_that_it_is_saved_in(scripted, tmp_path):
    scripted()
    version, definition = run_rrs(tmp_path)
    assert_frozen(HERE / f"defaults-{version}", definition, definition["wording"])


@each_format
def test_a_file_that_names_no_setting_has_the_defaults_of_its_format(stored, tmp_path):
    state = read(stored / "module.json")
    state["initial"]["rrs"]["settings"] = {}
    (path := tmp_path / "bare.json").write_text(json.dumps(state))
    (loaded := RRSModule()).load(path)
    for module in (loaded, load_variant(path)):
        own, wording = saved_state(module, tmp_path)
        assert_frozen(stored, own["settings"], wording)


@each_format
def test_a_method_added_to_a_run_has_the_defaults_of_its_format(stored, scripted, tmp_path):
    server = scripted()
    _, definition = run_rrs(shutil.copytree(stored / "run", tmp_path / "run"))
    assert_frozen(stored, definition, definition["wording"])
    assert [ask.phase for ask in server.asks] == ["critique", "revise"]  # The stored draft is still the default's.
    assert all(definition["wording"][ask.phase] in ask.cue for ask in server.asks)
    assert server.asks[0].prompt.endswith("assistant\n") == (definition["placement"] == "turn")
