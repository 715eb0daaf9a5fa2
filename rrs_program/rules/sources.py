"""Rules on what must come from an input."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from rrs_program.rules.evidence import Source
from rrs_program.rules.rule import Phrase, Rule
from rrs_program.rules.spelling import library
from rrs_program.tasks import Values
from rrs_program.tasks.paths import leaves_in
from rrs_program.transcript import excerpt

_QUOTATION = re.compile(r'"([^"]+)"|“([^“”]+)”|«([^«»]+)»')
_OMISSION = re.compile(r"\.\.\.|…|\[[^\[\]]*\]")


@library
def quotes_from(*inputs: Phrase, on: str | None = None) -> Rule:
    """Whatever it has in quotation marks stands in these inputs, word for word. By default, in any input."""

    def fault(text: str, given: Values) -> str:
        source = _source(given, inputs)
        for found in _QUOTATION.finditer(text):
            parts = [part for part in _OMISSION.split(found[found.lastindex or 0]) if any(map(str.isalnum, part))]
            if not all(map(source.has_words, parts)):
                return f"{excerpt(found[0], 200)} is not in {_named(inputs)}."
        return ""

    return Rule(f"Quote only words that stand in {_named(inputs)}.", fault, on, reads=inputs)


@library
def values_from(*inputs: Phrase, on: str | None = None) -> Rule:
    """Each text, number and date stands in these inputs, in whatever spelling. By default, in any input."""

    def fault(value: Any, given: Values) -> str:
        if isinstance(value, bool) or _source(given, inputs).has(value):
            return ""
        return f'"{excerpt(str(value), 200)}" is not in {_named(inputs)}.'

    return Rule(f"Copy it from {_named(inputs)}, exactly as it stands there.", fault, on, of_text=False, reads=inputs)


def _source(given: Values, names: Sequence[str]) -> Source:
    chosen = [given[name] for name in names or given]
    return _of_texts(tuple(str(leaf) for _, leaf in leaves_in(chosen) if leaf is not None))


@lru_cache(maxsize=4)
def _of_texts(texts: tuple[str, ...]) -> Source:
    """A record has many values, and a document is read once for all of them."""
    return Source(texts)


def _named(inputs: Sequence[str]) -> str:
    return " or ".join(f"`{name}`" for name in inputs) or "the input"
