"""A run's settings, as people read them."""

import json
import re
from typing import Any

from rrs_program.evaluation.analysis.texts import label
from rrs_program.evaluation.runs import Run

_FOR_RESUMING = ("template", "grader", "other_options", "metric", "metrics")
_USUAL = {"draft_share": 1.0, "public_tests": True}


def signature_is_inferred(run: Run) -> bool:
    """A whole program with no signature gets one in which every label is an output, even tests for the metric."""
    fields = re.split(", | -> ", run.info.settings.get("signature") or "")
    return bool(run.info.programs) and all(f.endswith(": Any") for f in fields)


def readable(settings: dict[str, Any]) -> dict[str, Any]:
    """Without what is unset, as usual, or only a digest. Sampling options and template arguments stand singly."""
    shown = {name: value for name, value in settings.items() if name not in _FOR_RESUMING}
    shown |= shown.pop("other_sampling", None) or {}
    shown = (shown.pop("template_args", None) or {}) | shown
    return {name: value for name, value in shown.items() if value not in (None, {}, "", _USUAL.get(name))}


def settings_of(run: Run) -> dict[str, Any]:
    settings = run.info.settings
    first = {"model": settings["model"]} if settings.get("model") else {}
    return first | readable(settings | ({"signature": None} if signature_is_inferred(run) else {}))


def graded_by(run: Run) -> str:
    """The names of its metrics. Empty if RRS's own grader has graded it."""
    settings = run.info.settings
    if settings.get("metrics"):
        return ", ".join(settings["metrics"])
    name = (settings.get("metric") or {}).get("name", "")
    return "your own function" if name in ("metric", "<lambda>") else name


def in_words(run: Run) -> dict[str, str]:
    given = settings_of(run) | {"graded by": graded_by(run)}
    return {
        label(name.replace("_", " ")): label(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in given.items()
        if value != ""
    }


def short_model(run: Run) -> str:
    """Without its publisher."""
    return str(run.info.settings.get("model") or "").rstrip("/").rpartition("/")[2]
