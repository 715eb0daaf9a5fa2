"""A pickle names each class by the file that held it. Let DSPy's and MLflow's loaders find those that have moved."""

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PREDICTION = "search.run:ReflectedPrediction"
_MOVED: dict[str, dict[str, str]] = {
    # Format 1.
    "answers.code": {name: f"answers.programs.testing:{name}" for name in ("Test", "run_tests")},
    "cycle": {"Result": _PREDICTION},
    "formats": {name: f"tasks.formats:{name}" for name in ("Boxed", "Fenced", "Tagged")},
    "join": {"Check": "tasks.verifier:Check"},
    "phases": {name: f"writing.phases:{name}" for name in ("Draft", "Critique", "Revision")},
    "task": {"Task": "tasks.task:Task"},
    # Format 2.
    "reflect": {},
    "reflect.result": {"ReflectedPrediction": _PREDICTION},
}


class _Finder(Loader):
    def find_spec(self, name: str, *context: Any) -> ModuleSpec | None:
        package, _, path = name.partition(".")
        if package != "rrs_program" or path not in _MOVED:
            return None
        return ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        _, _, path = module.__name__.partition(".")
        for old_name, place in _MOVED[path].items():
            home, _, name = place.partition(":")
            setattr(module, old_name, getattr(import_module(f"rrs_program.{home}"), name))


def find_moved_classes() -> None:
    sys.meta_path.append(_Finder())
