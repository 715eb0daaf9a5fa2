"""Fill in what an older `run.json` did not record."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

NULL_WHILE_OFF = (
    *("when", "min_confidence", "evidence", "whole_draft", "exit_at", "race", "verifier_timeout"),
    *("on_fail", "keep", "probe_threshold"),
)
"""A run stores these options as null while they have their defaults, as it reads from before they existed."""
_PROGRAM_WORDING = "Write a short Python program that works out the answer and prints it."
"""Before format 3, it was fixed."""


def upgrade_run(info: dict[str, Any]) -> None:
    settings = info.get("settings", {})
    if "tolerance" in settings:  # A folder of drafts has no grades.
        settings.setdefault("grader", 1)
        settings.setdefault("signature", None)
        settings.setdefault("metric", None)
    for arm in info.get("arms", []):
        _upgrade_method(arm.get("definition", {}))


def date_in(prompt: str, formats: Sequence[str]) -> datetime | None:
    """Format 1 recorded no date, but a prompt shows it. The template's own comes before any in the problem."""
    found = []
    for form in formats:
        pattern = re.sub(r"%\w", r"\\w+", re.escape(form))
        for match in re.finditer(rf"\b(?=({pattern}))", prompt):
            with suppress(ValueError):
                found.append((match.start(), datetime.strptime(match[1], form)))
    if not found:
        return None
    _, date = min(found)
    return date


def _upgrade_method(definition: dict[str, Any]) -> None:
    if "cycle" in definition:
        for name in (*NULL_WHILE_OFF, "tool", "strategy", "rule"):  # "tool" lists the critic's tools.
            definition.setdefault(name, None)
    if "ceiling" in definition:
        definition.setdefault("rule", None)
    if _writes_programs(definition):
        definition["wording"].setdefault("program", _PROGRAM_WORDING)
    for name, module in definition.get("modules", {}).items():
        if not _writes_programs(module):
            continue
        module["wording"].setdefault("program", _PROGRAM_WORDING)
        if f"{name}.initial" in definition["wording"]:  # Unless the module is compiled.
            definition["wording"].setdefault(f"{name}.program", _PROGRAM_WORDING)


def _writes_programs(module: dict[str, Any]) -> bool:
    reflects = module.get("rounds") != 0  # Formats 1 and 2 stored a draft alone as no rounds.
    return reflects and any(step.startswith("program") for step in module.get("evidence") or ())
