"""Hold a sequence to its constraint, with llguidance."""

import json
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import Any

import llguidance.hf
import torch
from dspy import lm15
from llguidance import LLMatcher

from rrs_program.engines.constraint import SPACE, Constraint, Slot, literally


class Grammar:
    """How far one sequence has come in its constraint."""

    def __init__(self, matcher: LLMatcher):
        self._matcher = matcher

    def forbid(self, logits: torch.Tensor) -> None:
        """Rule out the tokens that may not come next."""
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        logits.masked_fill_(allowed[: len(logits)].to(logits.device) == 0, -torch.inf)

    def fixed(self) -> list[int]:
        """The next tokens, as far as there is no choice."""
        return self._matcher.compute_ff_tokens()

    def take(self, token: int) -> None:
        self._matcher.consume_token(token)


class Grammars:
    """Compiles constraints for one model. Making it takes about a second."""

    def __init__(self, tokenizer: Any, vocabulary: int, end_tokens: Collection[int]):
        size = max(vocabulary, len(tokenizer))
        self._tokenizer = llguidance.hf.from_tokenizer(tokenizer, n_vocab=size, eos_token=sorted(end_tokens))

    def start(self, constraint: Constraint) -> Grammar:
        matcher = LLMatcher(self._tokenizer, _lark(constraint), log_level=0)
        if matcher.is_error():
            raise lm15.InvalidRequestError(f"the grammar cannot be compiled: {matcher.get_error()}")
        return Grammar(matcher)


def _lark(constraint: Constraint) -> str:
    if constraint.pattern:
        return f"start: {_regex(constraint.pattern)}"
    if constraint.schema:
        return f"start: {_json(constraint.schema)}"
    return _with_slots(constraint.slots)


def _with_slots(slots: Sequence[Slot]) -> str:
    """A lazy rule ends at its first match, so free text stops where an opening or a close stands."""
    starts = " | ".join(f"reasoning_{number} from_{number}" for number in range(len(slots)))
    lines = [f"start: ({starts})* TEXT", "TEXT: /(?s:.*)/"]
    for number, (slot, following) in enumerate(zip_longest(slots, slots[1:])):
        rest = f"from_{number + 1}" if following else ""
        lines.append(f"reasoning_{number}[lazy]: TEXT {_fixed(slot.opening)}")
        lines.append(f"from_{number}: slot_{number} {rest}")
        lines += _filled(f"slot_{number}", slot, following)
    return "\n".join(lines)


def _filled(rule: str, slot: Slot, following: Slot | None) -> list[str]:
    """From the end of the slot's opening to the end of the next one's."""
    close, space = _fixed(slot.close), _regex(SPACE)
    next_opening = f"{space} {_fixed(following.opening)}" if following else ""
    if slot.pattern:
        value = _regex(f"{SPACE}({slot.pattern}){SPACE}{literally(slot.close)}")
        return [f"{rule}: {value} {next_opening}"]
    if slot.schema:
        return [f"{rule}: {space} {rule}_json {space} {close} {next_opening}", f"{rule}_json: {_json(slot.schema)}"]
    closed = f"{rule}_closed[lazy]: TEXT {close}"
    if not following:
        return [f"{rule}: {rule}_closed", closed]
    unclosed = f"{rule}_unclosed[lazy]: TEXT " + _fixed(f"\n{following.opening}")
    return [f"{rule}: {rule}_closed {next_opening} | {rule}_unclosed", closed, unclosed]


def _fixed(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _regex(pattern: str) -> str:
    return "/" + pattern.replace("/", r"\/") + "/"


def _json(schema: str) -> str:
    """A keyword that llguidance lacks is left to the validation of the answer."""
    return "%json " + json.dumps(json.loads(schema) | {"x-guidance": {"lenient": True}})
