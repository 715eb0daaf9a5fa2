"""Rules on length."""

import re
from collections.abc import Callable

from pydantic import PositiveInt

from rrs_program.rules.rule import Rule
from rrs_program.rules.spelling import library

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Japanese and Chinese put no space between words."""
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}—–]+")
_NO_END = re.compile(
    r"(?m)^[ \t]*\d+\.(?= )|\b(?:Mrs?|Ms|Dr|Prof|St|Jr|Sr|vs|e\.g|i\.e|a\.m|p\.m|[A-HJ-Z])\.|\.(?= [a-z\d])"
)
_END = re.compile(r"(?<![.!?…])[.!?…]++[\"'”’)*_]*+(?:\s|$)|[。！？।]|\n[ \t]*+(?:\n|[-*•] )")


def count_words(text: str) -> int:
    """As a word processor does, but a lone dash or bullet is no word."""
    return sum(map(_has_letters, _WORD.findall(text)))


def count_sentences(text: str) -> int:
    return sum(map(_has_letters, _END.split(_NO_END.sub("", text))))


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))


@library
def max_words(limit: PositiveInt, *, on: str | None = None) -> Rule:
    """At most so many words."""
    return _at_most(limit, "words", count_words, on)


@library
def min_words(limit: PositiveInt, *, on: str | None = None) -> Rule:
    """At least so many words."""
    return _at_least(limit, "words", count_words, on)


@library
def max_sentences(limit: PositiveInt, *, on: str | None = None) -> Rule:
    """At most so many sentences."""
    return _at_most(limit, "sentences", count_sentences, on)


@library
def min_sentences(limit: PositiveInt, *, on: str | None = None) -> Rule:
    """At least so many sentences."""
    return _at_least(limit, "sentences", count_sentences, on)


@library
def max_characters(limit: PositiveInt, *, on: str | None = None) -> Rule:
    """At most so many characters, spaces included."""
    return _at_most(limit, "characters", len, on)


def _at_most(limit: int, unit: str, count: Callable[[str], int], on: str | None) -> Rule:
    def fault(text: str, _: object) -> str:
        return f"It is too long, with {count(text)} {unit}." if count(text) > limit else ""

    return Rule(f"Use at most {limit} {unit}.", fault, on)


def _at_least(limit: int, unit: str, count: Callable[[str], int], on: str | None) -> Rule:
    def fault(text: str, _: object) -> str:
        return f"It is too short, with {count(text)} {unit}." if count(text) < limit else ""

    return Rule(f"Use at least {limit} {unit}.", fault, on)
