"""Every name, argument, import path, command and flag that the last release documents is still there.

`surface.json` was written from the repository's root, with ff30c24 checked out in OLD:

    PYTHONPATH=OLD:. python -P -m tests.released.test_surface
"""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import dspy
import pytest

import rrs_program

STORED = Path(__file__).with_name("surface.json")
# What its docs import, beyond the package's own exports.
DOCUMENTED = [
    "rrs_program.answers.programs.testing:Test",
    "rrs_program.answers.programs.testing:run_tests",
    "rrs_program.evaluation.analysis.summary:summarise",
    "rrs_program.evaluation.runs.store:Run",
    "rrs_program.tasks.code:all_tests",
]
# Classes that users get as results and have no need to import, so they may live anywhere.
RESULTS = ("Summary", "Compiled")
# Changed on purpose. None stands for the default of the format; `test_defaults.py` holds those.
CHANGED_DEFAULTS = {"rrs_program:RRSModule": {"shares", "whole_draft"}, "rrs_program:compile_wording": {"optimizer"}}
# The changelog has the upgrade step for each.
RENAMED = {"reflection_lm": "proposer", "--reflection-model": "--proposer-model", "--reflection-url": "--proposer-url"}
SURFACE = json.loads(STORED.read_text()) if STORED.exists() else {"names": {}, "commands": {}}


def find(name):
    if name in RESULTS:
        root = Path(rrs_program.__file__).parent
        (home,) = [path for path in root.rglob("*.py") if re.search(rf"(?m)^class {name}\b", path.read_text("utf-8"))]
        name = ".".join(home.relative_to(root.parent).with_suffix("").parts) + f":{name}"
    module, _, attribute = name.partition(":")
    return getattr(import_module(module), attribute)


def parameters(function):
    """Each as `[name, kind]`, followed by its default if it has one."""
    return [
        [p.name, p.kind.name.lower(), *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
        if p.name != "self" and not p.name.startswith("_")
    ]


def members(kind):
    """A class's own public attributes and methods; a method with its parameters."""
    names = {name for base in kind.__mro__ if base.__module__.startswith("rrs_program") for name in vars(base)}
    names |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    names |= set(vars(kind())) - set(vars(dspy.Module())) if issubclass(kind, dspy.Module) else set()
    found = {name: getattr(kind, name, None) for name in sorted(names) if not name.startswith("_")}
    return {name: parameters(member) if inspect.isfunction(member) else None for name, member in found.items()}


def described(name):
    thing = find(name)
    if not inspect.isclass(thing):
        return {"parameters": parameters(thing)}
    made_by_users = name not in RESULTS and not issubclass(thing, Exception)
    return {"parameters": parameters(thing.__init__) if made_by_users else [], "members": members(thing)}


def documented(name):
    """Without the members that no page names."""
    root = Path(rrs_program.__file__).parents[1]
    pages = [root / "README.md", *root.glob("docs/**/*.md")]
    pages.remove(root / "docs" / "contributing.md")
    words = {word for page in pages for word in re.findall(r"[`.](\w+)", page.read_text("utf-8"))}
    found = described(name)
    if "members" in found:
        found["members"] = {member: taken for member, taken in found["members"].items() if member in words}
    return found


def help_of(command):
    words = [sys.executable, *(["-P"] if sys.flags.safe_path else []), "-m", "rrs_program.cli", *command.split()]
    text = subprocess.run([*words, "--help"], capture_output=True, text=True, check=True).stdout
    usage = text.partition("\n\n")[0].partition("[OPTIONS]")[2]
    rows = [re.split(r"  +", line.strip())[0] for line in text.splitlines() if line.startswith("  -")]
    return {
        "arguments": usage.split(),
        "flags": [flag for row in rows for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", row)],
        "commands": re.findall(r"(?m)^  (\w+)", text.partition("\nCommands:")[2]),
    }


def assert_accepts(now, was, changed=()):
    """Each call that was valid is valid, and means the same."""
    by_position = [[name for name, kind, *_ in side if kind.startswith("positional")] for side in (now, was)]
    assert by_position[0][: len(by_position[1])] == by_position[1]
    current = {name: default for name, _, *default in now}
    for former, kind, *default in was:
        name = RENAMED.get(former, former)
        if kind.startswith("var_"):
            assert kind in [other[1] for other in now]
        else:
            assert name in current
            assert not default or current[name] == default or name in changed, name
    required = {name for name, kind, *default in now if not default and not kind.startswith("var_")}
    assert required <= {name for name, _, *default in was if not default}


@pytest.mark.parametrize("name", SURFACE["names"])
def test_a_name_keeps_its_parameters_and_members(name):
    was, now = SURFACE["names"][name], described(name)
    assert not name.startswith("rrs_program:") or name.partition(":")[2] in rrs_program.__all__
    assert_accepts(now.get("parameters", []), was.get("parameters", []), CHANGED_DEFAULTS.get(name, ()))
    for member, taken in was.get("members", {}).items():
        assert member in now["members"] or hasattr(find(name), member), member
        if taken is not None:
            assert_accepts(parameters(getattr(find(name), member)), taken)


@pytest.mark.parametrize("command", SURFACE["commands"], ids=lambda command: f"rrs {command}".strip())
def test_a_command_keeps_its_arguments_and_flags(command):
    was, now = SURFACE["commands"][command], help_of(command)
    kept, added = now["arguments"][: len(was["arguments"])], now["arguments"][len(was["arguments"]) :]
    assert all(new in (old, f"[{old.strip('{}')}]") for old, new in zip(was["arguments"], kept, strict=True))
    assert all(argument.startswith("[") for argument in added)
    assert {RENAMED.get(flag, flag) for flag in was["flags"]} <= set(now["flags"])
    assert set(was["commands"]) <= set(now["commands"])


def main():
    names = [*(f"rrs_program:{name}" for name in rrs_program.__all__), *RESULTS, *DOCUMENTED]
    commands, waiting = {}, [""]
    for command in waiting:
        commands[command] = help_of(command)
        waiting += [f"{command} {word}".strip() for word in commands[command]["commands"]]
    parts = {"names": {name: documented(name) for name in names}, "commands": commands}
    lines = {part: ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in parts[part].items()) for part in parts}
    STORED.write_text("{\n" + ",\n".join(f'"{part}": {{\n{text}\n}}' for part, text in lines.items()) + "\n}\n")
    print("described", rrs_program.__file__)


if __name__ == "__main__":
    main()
