"""Keep the import paths of released versions working: those that the manual gave, and those that pickles name."""

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_HOMES = {
    "answers.code": ["answers.programs.testing"],
    "cycle": ["reflect.result"],
    "evaluation.problems": ["evaluation.data.problems", "tasks.code"],
    "formats": ["tasks.formats"],
    "join": ["reflect.join", "tasks.verifier"],
    "tracking": ["integrations.tracking"],
    "phases": ["writing.phases"],
    "task": ["tasks.task"],
    **{f"evaluation.{name}": [f"evaluation.runs.{name}"] for name in ("store", "records")},
    **{f"evaluation.{name}": [f"evaluation.analysis.{name}"] for name in ("summary", "rows", "statistics", "verdict")},
}
_RENAMED = {
    ("answers.code", "Result"): "TestResult",
    ("answers.code", "Verdict"): "TestReport",
    ("cycle", "Result"): "ReflectedPrediction",
}


class _Finder(Loader):
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        moved = name.startswith(f"{__package__}.") and name.partition(".")[2] in _HOMES
        return ModuleSpec(name, self) if moved else None

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.partition(".")[2]
        for home in _HOMES[path]:
            names = vars(import_module(f"{__package__}.{home}"))
            vars(module).update({name: value for name, value in names.items() if not name.startswith("__")})
        vars(module).update({old: getattr(module, new) for (where, old), new in _RENAMED.items() if where == path})


sys.meta_path.append(_Finder())
