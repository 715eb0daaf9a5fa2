r"""Write a part of the real line as intervals, so that `x < 1 or x \ge 2` meets `(-\infty, 1) \cup [2, \infty)`."""

import re
from typing import NamedTuple

from rrs_program.answers.maths.text import enclosed, number, split, untext

_VARIABLE = r"[a-zA-Z]|\\(?!pi|infty)[a-zA-Z]+"
_LINE = re.compile(r"\\mathbb ?\{R\}|(?i:all real numbers|all reals)")
_REVERSED = {">": "<", r"\ge": r"\le", "<": ">", r"\le": r"\ge"}


class Region(NamedTuple):
    variable: str | None
    pieces: list[str]


def as_intervals(text: str) -> Region | None:
    """The intervals and single points that `text` describes, or None if it is something else."""
    inner = enclosed(text)
    if inner and inner[0] == r"\{" and (builder := re.match(r" ?[a-z][^,|:]*?(?:\||:|\\mid)(.*)", inner[1])):
        text = builder[1]
    variables, pieces = set(), []
    parts = split(untext(text), r"\\cup|,? ?\bor\b")
    for part in parts:
        region = _part(part)
        if region is None:
            return None
        variables |= {region.variable} - {None}
        pieces += region.pieces
    # A plain set, or pairs joined by "or", is a list.
    if all(piece.startswith(r"\{") for piece in pieces) or len(variables) > 1:
        return None
    if len(parts) > 1 and not variables and r"\cup" not in text:
        return None
    return Region(next(iter(variables), None), pieces)


def _part(text: str) -> Region | None:
    if member := re.fullmatch(rf"({_VARIABLE}) ?\\in\b ?(.*)", text):
        region = _part(member[2])
        return region and Region(member[1], region.pieces)
    if _LINE.fullmatch(text):
        return Region(None, [r"(-\infty, \infty)"])
    if hole := re.fullmatch(r"\\mathbb ?\{R\} ?(?:\\setminus|\\backslash|-) ?\\\{([^,]*)\\\}", text):
        return Region(None, _without(hole[1]))
    if inner := enclosed(text):
        entries = split(inner[1], ",")
        if inner[0] == r"\{":
            return Region(None, [rf"\{{{entry}\}}" for entry in entries])
        return Region(None, [text]) if inner[0] in "([" and len(entries) == 2 else None
    return _inequality(split(text, r"(<|>|=|\\[lgn]e\b)")) if len(split(text, ",")) == 1 else None


def _inequality(chain: list[str]) -> Region | None:
    backwards = [_REVERSED.get(link, link) for link in reversed(chain)]
    if len(chain) == 5:
        low, first, variable, second, high = chain if chain[1] in ("<", r"\le") else backwards
        if re.fullmatch(_VARIABLE, variable) and {first, second} <= {"<", r"\le"}:
            return Region(variable, [f"{'(' if first == '<' else '['}{low}, {high}{')' if second == '<' else ']'}"])
    if len(chain) != 3:
        return None
    variable, relation, bound = chain if re.fullmatch(_VARIABLE, chain[0]) else backwards
    if not re.fullmatch(_VARIABLE, variable) or (relation == "=" and number(bound) is None):
        return None
    pieces = {
        "<": [rf"(-\infty, {bound})"],
        r"\le": [rf"(-\infty, {bound}]"],
        ">": [rf"({bound}, \infty)"],
        r"\ge": [rf"[{bound}, \infty)"],
        "=": [rf"\{{{bound}\}}"],
        r"\ne": _without(bound),
    }
    return Region(variable, pieces[relation])


def _without(point: str) -> list[str]:
    return [rf"(-\infty, {point})", rf"({point}, \infty)"]
