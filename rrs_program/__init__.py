"""The Reflective Reasoning System: draft, critique and revise over one growing transcript.

Start at `module.py`. The paper's three equations are in `strategies/cycle.py`.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rrs_program.migrations.pickles import find_moved_classes

if TYPE_CHECKING:
    from rrs_program import rules as rules
    from rrs_program.engines.connect import connect as connect
    from rrs_program.engines.prices import priced as priced
    from rrs_program.errors import RRSError as RRSError
    from rrs_program.errors import RulesBroken as RulesBroken
    from rrs_program.evaluation.data.problems import load_problems as load_problems
    from rrs_program.evaluation.grading import metric as metric
    from rrs_program.integrations.loading import load_variant as load_variant
    from rrs_program.module import RRSModule as RRSModule
    from rrs_program.optimize.compile import compile_wording as compile_wording
    from rrs_program.reflection import Reflection as Reflection
    from rrs_program.report.current import evaluate as evaluate
    from rrs_program.report.current import regrade as regrade
    from rrs_program.search import Candidate as Candidate
    from rrs_program.search import Search as Search
    from rrs_program.tasks.maths import MathAnswer as MathAnswer
    from rrs_program.tasks.verifier import Check as Check
    from rrs_program.transcript import Step as Step
    from rrs_program.wrap import with_reflection as with_reflection

# Nothing calls home. The libraries read these when first imported, and a user's own setting wins.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

find_moved_classes()

# Names load on first use, so that `rrs --help` does not pay for DSPy.
_HOMES = {
    "Candidate": "search",
    "Check": "tasks.verifier",
    "MathAnswer": "tasks.maths",
    "RRSError": "errors",
    "RRSModule": "module",
    "Reflection": "reflection",
    "RulesBroken": "errors",
    "Search": "search",
    "Step": "transcript",
    "compile_wording": "optimize.compile",
    "connect": "engines.connect",
    "evaluate": "report.current",
    "load_problems": "evaluation.data.problems",
    "load_variant": "integrations.loading",
    "metric": "evaluation.grading",
    "priced": "engines.prices",
    "regrade": "report.current",
    "with_reflection": "wrap",
}
__all__ = [*_HOMES, "rules"]


def __getattr__(name: str) -> Any:
    if name == "rules":
        return import_module(f"{__name__}.rules")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
