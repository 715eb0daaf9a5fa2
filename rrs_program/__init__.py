"""The Reflective Reasoning System: draft, critique and revise over one growing transcript."""

import os
from importlib import import_module
from typing import Any

# Nothing calls home. The libraries read these when first imported, and a user's own setting wins.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# Names load on first use, so that `rrs --help` does not pay for DSPy.
_HOMES = {
    "Check": "join",
    "RRSError": "errors",
    "RRSModule": "module",
    "Reflection": "reflection",
    "Step": "transcript",
    "compile_wording": "optimize.compile",
    "evaluate": "evaluation.experiment",
    "load_variant": "variants",
    "regrade": "evaluation.regrade",
    "connect": "engines.connect",
    "load_problems": "evaluation.problems",
    "metric": "evaluation.grading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
