"""MLflow draws a chart for every metric, so a run has few. All of its figures are in `comparison.json`."""

import math
from collections.abc import Mapping
from typing import Any

from rrs_program.evaluation.analysis.overview import Summary
from rrs_program.evaluation.analysis.rows import Comparison, Row
from rrs_program.evaluation.analysis.settings import graded_by, settings_of, short_model
from rrs_program.evaluation.analysis.texts import accuracy_text, difference_text, dollars
from rrs_program.evaluation.analysis.verdict import Price
from rrs_program.evaluation.runs import Run
from rrs_program.integrations.tracking import Entry

_CHARTED = ("pass_at_1", "tokens", "cost")
_CHARTED_BY_NAME = ("tokens_model_", "metric_", "rule_")
_GRADING = ("tolerance",)
"""A regrade may change it, and MLflow refuses to change a parameter."""


def title(run: Run) -> str:
    return " · ".join(filter(None, (run.folder.resolve().name, short_model(run))))


def name_of(row: Row, run: Run) -> str:
    """MLflow cuts a long name, so what differs most comes first."""
    return " · ".join(filter(None, (row.arm, short_model(run), row.benchmark)))


def parameters(run: Run, row: Row | None = None) -> dict[str, Any]:
    params = {name: value for name, value in settings_of(run).items() if name not in _GRADING}
    if row is None:
        return params
    definition = next((arm.definition for arm in run.info.arms if arm.name == row.arm), {})
    params |= {name: value for name, value in definition.items() if name != "signature" and _is_plain(value)}
    params |= {f"wording.{name}": text for name, text in definition.get("wording", {}).items()}
    params |= {f"{name}_model": model for name, model in definition.get("models", {}).items()}
    params["rules"] = "; ".join(name.strip("`") for name in definition.get("rule") or ())
    return params | {"benchmark": row.benchmark, "method": row.method, "variant": row.variant or "default"}


def of_row(row: Row, summary: Summary, run: Run, files: Mapping[str, Any]) -> Entry:
    every = row.metrics()
    comparison = row.comparisons.get(summary.control_key)
    charted = {name: value for name, value in every.items() if _is_charted(name, every)} | _gain(comparison)
    if row.flips:
        charted["fixed"] = sum(flips.fixed for flips in row.flips.values())
        charted["broke"] = sum(flips.broke for flips in row.flips.values())
    if ungraded := row.errors + row.missing:
        charted["ungraded"] = ungraded
    tags = {"verdict": _verdict(row, summary), **_tags(row, summary, run)}
    return Entry(charted, tags, files, {"cost": math.nan, "ungraded": 0} | every)


def of_run(summary: Summary, run: Run, files: Mapping[str, Any]) -> Entry:
    verdict = summary.verdict
    row = next((row for row in summary.overall if row.arm == verdict.arm), None)
    metrics = {
        "token_ratio": verdict.token_ratio,
        "cost_ratio": verdict.cost_ratio,
        "generated_tokens": summary.tokens_spent,
        "total_cost": summary.cost,
        "total_cost_of_metric": summary.metric_cost,
    }
    known = {name: value for name, value in metrics.items() if value is not None}
    outdated = dict.fromkeys(metrics, math.nan) | {"cost": math.nan if summary.cost is None else summary.cost}
    tags = {"verdict": "no verdict" if verdict.outcome == "none" else verdict.outcome.replace("_", " ")}
    if not verdict.complete:
        tags["verdict"] += " (incomplete)"
    if row:
        known = _gain(row.comparisons.get(summary.control_key)) | known
        tags |= _tags(row, summary, run)
        tags["spends"] = Price(verdict.token_ratio, verdict.cost_ratio).text or tags["spends"]
    return Entry(known, tags, files, outdated)


def comparison(summary: Summary) -> list[dict[str, Any]]:
    """MLflow groups a table's rows by its first column, and shows its second."""
    rows = []
    for row in summary.rows:
        said = accuracy_text(row.pass_at_1)
        if gain := row.comparisons.get(summary.control_key):
            said += f"; against {summary.control}: {difference_text(gain)}"
        head = {"row": f"{row.arm} on {row.benchmark or 'all'}", "figures": f"{said}; {_spends(row)}"}
        names = {"benchmark": row.benchmark or "all", "method": row.method, "variant": row.variant}
        rows.append(head | names | row.metrics())
    return rows


def _is_plain(value: Any) -> bool:
    return not isinstance(value, dict) and value != []


def _is_charted(name: str, every: Mapping[str, float]) -> bool:
    """An interval's ends are not."""
    is_an_end = name.endswith(("_low", "_high")) and f"{name.rpartition('_')[0]}_high" in every
    return name in _CHARTED or (name.startswith(_CHARTED_BY_NAME) and not is_an_end)


def _gain(comparison: Comparison | None) -> dict[str, float]:
    if comparison is None:
        return {}
    seen = comparison.difference
    return {"gain": seen.value, "gain_low": seen.low, "gain_high": seen.high}


def _verdict(row: Row, summary: Summary) -> str:
    comparison = row.comparisons.get(summary.control_key)
    if comparison is None:
        return "control" if row.arm == summary.control else "-"
    if not comparison.significant:
        return "cannot tell"
    return "helps" if comparison.difference.value > 0 else "hurts"


def _tags(row: Row, summary: Summary, run: Run) -> dict[str, str]:
    tolerance = run.info.settings.get("tolerance")
    grader = (graded_by(run) or "RRS") + ("" if tolerance is None else f", with a tolerance of {tolerance:g}")
    return {
        "gain": difference_text(row.comparisons.get(summary.control_key)),
        "score": accuracy_text(row.pass_at_1),
        "spends": _spends(row),
        "graded_by": grader,
    }


def _spends(row: Row) -> str:
    if row.tokens is None:
        return "-"
    cost = "" if row.cost is None else f" and {dollars(row.cost)}"
    return f"{row.tokens:,.0f} tokens{cost} a result"
