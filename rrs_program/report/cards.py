"""One sample's transcripts as the browser shows them: a card for each phase, fork and round."""

from functools import lru_cache
from itertools import groupby
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, get_all_lexers
from pygments.token import Comment, Keyword, Name, Number, String

from rrs_program.answers.fences import all_blocks
from rrs_program.evaluation.analysis.scores import CUT_OFF
from rrs_program.transcript import BREAK, END_THINK, THINK, Step, split_thought

_TOKENS = {Comment: "comment", Keyword: "keyword", String: "string", Number: "number", Name.Builtin: "builtin"}
_LONGEST_COLOURED = 20_000


class Passages:
    """The texts of a sample. Each is kept once, so a draft that five methods share costs what one does."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, bool], int] = {}

    def add(self, text: str, coloured: bool = False) -> int:
        return self._numbers.setdefault((text.replace(BREAK, ""), coloured), len(self._numbers))

    def to_list(self) -> list[dict[str, Any]]:
        return [{"text": text, "blocks": _blocks(text, coloured)} for text, coloured in self._numbers]


def cards(steps: list[Step], passages: Passages, *, program: bool = False) -> list[dict[str, Any]]:
    """Requests that carry on one phase share a card; a forced answer has its own."""
    groups: list[list[Step]] = []
    for step in steps:
        if not groups or not _carries_on(groups[-1][-1], step, program):
            groups.append([])
        groups[-1].append(step)
    shown = []
    for group in groups:
        first = group[0]
        parts = [[kind, passages.add(text.strip(), kind == "reply")] for kind, text in _parts(group) if text.strip()]
        shown.append(
            {
                "title": first.title,
                "phase": first.phase,
                "other_model": "" if first.model == steps[0].model else first.model,
                "forced": first.forced,
                "cue": passages.add(first.cue.strip()),
                "parts": parts,
                "tokens": sum(step.completion_tokens for step in group),
                "prompt": first.prompt_tokens,
                "cached": first.cached_tokens,
                "reusable": first.reusable_tokens,
                "finish": group[-1].finish_reason,
            }
        )
    return shown


def _carries_on(before: Step, step: Step, program: bool) -> bool:
    if step.title != before.title or step.phase == "call":
        return False
    # In a whole program, one module's draft may follow another's. Then it reuses none of that one's tokens.
    return not program or step.reusable_tokens == before.prompt_tokens + before.completion_tokens - 1


def _parts(steps: list[Step]) -> list[list[str]]:
    """A phase's text in order, each stretch with its kind: thought, reply, or words that RRS inserted."""
    parts: list[list[str]] = []
    in_thought = False
    for number, step in enumerate(steps):
        if THINK in step.cue or END_THINK in step.cue:
            in_thought = step.cue.rfind(THINK) > step.cue.rfind(END_THINK)
        elif step.cue and steps[number - 1].finish_reason in CUT_OFF:
            in_thought = False  # A chat model was asked to go on, and a new turn starts outside any thought.
        if number and step.cue:
            parts.append(["inserted in thought" if in_thought else "inserted", step.cue])
        thought, reply, in_thought = split_thought(step.text, in_thought)
        # A thought stays in its requests' pieces, which methods share. A reply is joined, as code may span them.
        if thought:
            parts.append(["thought", thought])
        if parts and parts[-1][0] == "reply":
            parts[-1][1] += reply
        elif reply:
            parts.append(["reply", reply])
    return parts


def _blocks(text: str, coloured: bool) -> list[Any]:
    """The text cut at its code fences, as lengths: a number is prose, a list is code as `[kind, length]` pairs."""
    blocks: list[Any] = []
    end = 0
    for block in all_blocks(text):
        code = text[block.inner]
        pieces = [["", len(code)]]
        lexer = coloured and len(code) <= _LONGEST_COLOURED and _lexer(block.language)
        if lexer:
            pieces = _colour(code, lexer)
        opening = ["fence", block.inner.start - block.outer.start]
        closing = ["fence", block.outer.stop - block.inner.stop]
        blocks += [block.outer.start - end, [opening, *pieces, closing]]
        end = block.outer.stop
    if blocks:
        blocks.append(len(text) - end)
    return blocks


def _colour(code: str, lexer: Lexer) -> list[list[Any]]:
    tokens = groupby(lexer.get_tokens_unprocessed(code), lambda token: _kind(token[1]))
    pieces: list[list[Any]] = [[kind, sum(len(token[2]) for token in group)] for kind, group in tokens]
    # Some lexers drop text, and the lengths would then cut all that follows in the wrong places.
    return pieces if sum(length for _, length in pieces) == len(code) else [["", len(code)]]


@lru_cache(maxsize=256)
def _kind(token: Any) -> str:
    return next((kind for family, kind in _TOKENS.items() if token in family), "")


@lru_cache(maxsize=256)
def _lexer(language: str) -> Lexer | None:
    known = any(language in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
    return find_lexer_class_by_name(language)() if known else None
