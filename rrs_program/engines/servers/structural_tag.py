"""A constraint's slots as a structural tag of XGrammar, which is SGLang's default grammar backend."""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from rrs_program.engines.constraint import SPACE, Slot

_SPACE = {"type": "regex", "pattern": SPACE}


@lru_cache(maxsize=256)
def structural_tag(slots: Sequence[Slot]) -> str:
    filled = [_in_order(_filled(slot, following)) for slot, following in zip_longest(slots, slots[1:])]
    tags = [
        {"type": "tag", "begin": slot.opening, "content": _in_order(filled[number:]), "end": ""}
        for number, slot in enumerate(slots)
    ]
    free_text = {"type": "triggered_tags", "triggers": [slot.opening for slot in slots], "tags": tags}
    return json.dumps({"type": "structural_tag", "format": free_text})


def _filled(slot: Slot, following: Slot | None) -> list[dict[str, Any]]:
    """From the end of the slot's opening to the end of the next one's."""
    ending = _fixed(slot.close)
    if following:
        ending = _in_order([ending, _SPACE, _fixed(following.opening)])
    if slot.pattern:
        return [_SPACE, {"type": "regex", "pattern": slot.pattern}, _SPACE, ending]
    if slot.schema:
        return [_SPACE, {"type": "json_schema", "json_schema": json.loads(slot.schema)}, _SPACE, ending]
    if not following:
        return [{"type": "any_text", "excludes": [slot.close]}, ending]
    unclosed = f"\n{following.opening}"
    text = {"type": "any_text", "excludes": [slot.close, unclosed]}
    return [text, {"type": "or", "elements": [ending, _fixed(unclosed)]}]


def _fixed(text: str) -> dict[str, Any]:
    return {"type": "const_string", "value": text}


def _in_order(elements: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "sequence", "elements": elements}
