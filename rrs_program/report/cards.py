"""One sample's transcripts as the browser shows them: a card for each move."""

from functools import lru_cache
from itertools import groupby
from typing import Any

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, get_all_lexers
from pygments.token import Comment, Keyword, Name, Number, String

from rrs_program.answers.fences import all_blocks
from rrs_program.evaluation.analysis.scores import CUT_OFF
from rrs_program.transcript import BREAK, END_THINK, THINK, split_thought
from rrs_program.writing.moves import Move, fenced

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


def cards(moves: list[Move], passages: Passages) -> list[dict[str, Any]]:
    shown = []
    for move in moves:
        first = move.steps[0]
        stretches = [(kind, text) for kind, text in _parts(move) if text.strip()]
        shown.append(
            {
                "title": move.title,
                "about": move.about,
                "phase": first.phase,
                "other_model": "" if first.model == moves[0].steps[0].model else first.model,
                "forced": first.forced,
                "cue": passages.add(first.cue.strip()),
                "parts": [[kind, passages.add(text.strip(), kind == "reply")] for kind, text in stretches],
                "tokens": sum(step.completion_tokens for step in move.steps),
                "prompt": first.prompt_tokens,
                "cached": first.cached_tokens,
                "reusable": first.reusable_tokens,
                "finish": move.steps[-1].finish_reason,
            }
        )
    return shown


def _parts(move: Move) -> list[list[str]]:
    """Its text in order, each stretch with its kind: thought, reply, output, or words that RRS inserted."""
    steps = move.steps
    parts: list[list[str]] = []
    in_thought = False
    for number, step in enumerate(steps):
        if THINK in step.cue or END_THINK in step.cue:
            in_thought = step.cue.rfind(THINK) > step.cue.rfind(END_THINK)
        elif step.cue and steps[number - 1].finish_reason in CUT_OFF:
            in_thought = False  # A chat model was asked to go on, and a new turn starts outside any thought.
        if number and step.cue:
            parts.append(["inserted in thought" if in_thought else "inserted", step.cue])
        thought, reply, in_thought = split_thought(fenced(step), in_thought)
        # A thought stays in its requests' pieces, which methods share. A reply is joined, as code may span them.
        if thought:
            parts.append(["thought", thought])
        if parts and parts[-1][0] == "reply":
            parts[-1][1] += reply
        elif reply:
            parts.append(["reply", reply])
        if move.output and not number:
            parts.append(["output", move.output])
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
