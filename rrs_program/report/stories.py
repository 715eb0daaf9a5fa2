"""The story of an answer, as the page shows it: each attempt with its checks, and a repair as a difference."""

import re
from difflib import SequenceMatcher
from typing import Any

from rrs_program.evaluation.analysis.story import title_of
from rrs_program.evaluation.runs.records import Attempt, Story
from rrs_program.reflection import HELD
from rrs_program.writing.moves import Titles

_OF_THE_DRAFT = ("revision", "repair", "rewind", "edit")
_WORDS = re.compile(r"\w+|\s+|.")
_MOST_WORDS = 3000
"""Comparing takes up to the square of this. Longer texts are compared by the line."""
_LEAST_KEPT = 0.3


def shown(story: Story, titles: Titles) -> dict[str, Any]:
    draft = next((attempt.answer for attempt in story.attempts if attempt.kind == "draft"), None)
    attempts = [_attempt(attempt, draft, titles) for attempt in story.attempts]
    return {"module": story.module, "why": story.why, "confidence": story.confidence, "attempts": attempts}


def _attempt(attempt: Attempt, draft: str | None, titles: Titles) -> dict[str, Any]:
    is_compared = attempt.kind in _OF_THE_DRAFT and draft and attempt.answer
    return {
        "title": title_of(attempt, titles),
        "answer": attempt.answer,
        "same": bool(is_compared or attempt.kind == "critique") and attempt.answer == draft,
        "changes": changes(draft or "", attempt.answer or "") if is_compared else [],
        "checks": [[name, HELD[check.passed], check.feedback] for name, check in attempt.checks.items()],
        "sound": attempt.sound,
        "won": attempt.won,
    }


def changes(old: str, new: str) -> list[list[str]]:
    """Stretches that are `kept`, `del` or `ins`. None if too little is kept for that to help."""
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    if max(len(before), len(after)) > _MOST_WORDS:
        before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    stretches = []
    for kind, start, end, new_start, new_end in SequenceMatcher(str.isspace, before, after).get_opcodes():
        was, now = "".join(before[start:end]), "".join(after[new_start:new_end])
        stretches += [["kept", was]] if kind == "equal" else [["del", was], ["ins", now]]
    kept = sum(len(text) for kind, text in stretches if kind == "kept")
    if old == new or kept < _LEAST_KEPT * min(len(old), len(new)):
        return []
    return [stretch for stretch in stretches if stretch[1]]
