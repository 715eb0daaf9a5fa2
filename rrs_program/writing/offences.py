"""Where a reply first breaks a rule on its words, so that the transcript can be cut there."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from rrs_program.rules.book import AnyRule
from rrs_program.rules.rule import Rule
from rrs_program.tasks import Format
from rrs_program.tasks.formats import Span

SMALL_WORDS = re.compile(
    r"(?i)\b(?:a|an|the|and|or|but|of|to|in|on|at|by|for|with|from|as|is|are|was|were|be|has|have|it|that|i|you|we|not)\b"
)
"""A sentence cannot do without one where it stands. Barred from "and", a model writes "load unload"."""
_BEFORE_SENTENCE = re.compile(r"(?s).*(?:[.!?][\"”]?(?= )|\n)")
_LONGEST_TAG = 40


class Offence(NamedTuple):
    name: str
    """The rule's."""
    rule: Rule
    span: Span
    """Of the output's text in the reply."""
    sound: int
    """The characters of that text before the break."""
    word: str
    """What must not come next. Empty if the text has the wrong opening, or a sentence is to be begun anew."""

    def at_start_of_sentence(self, reply: str) -> "Offence":
        before = _BEFORE_SENTENCE.match(reply[self.span.start : self.span.start + self.sound])
        return self._replace(sound=before.end() if before else 0, word="")


def watched_rules(rules: Mapping[str, AnyRule]) -> dict[str, Rule]:
    """Those that half a text can break."""
    return {name: rule for name, rule in rules.items() if isinstance(rule, Rule) and (rule.barred or rule.opening)}


def first_offence(rules: Mapping[str, AnyRule], form: Format, reply: str, *, is_whole: bool) -> Offence | None:
    found = []
    for name, rule in watched_rules(rules).items():
        span = form.span(reply, rule.on or "")
        if span is None:
            continue
        text = reply[span.start : span.end]
        if not is_whole and not span.is_closed:
            text = _settled(text)
        if place := _place_in(text, rule, is_whole or span.is_closed):
            found.append(Offence(name, rule, span, *place))
    return min(found, key=lambda offence: (offence.span.start + offence.sound, offence.word), default=None)


def _settled(text: str) -> str:
    """Without a last word that may yet grow, or a tag that may be the closing one."""
    tag = text.rfind("<", max(0, len(text) - _LONGEST_TAG))
    end = tag if tag >= 0 and ">" not in text[tag:] else len(text)
    while end and text[end - 1].isalnum():
        end -= 1
    return text[:end]


def _place_in(text: str, rule: Rule, is_whole: bool) -> tuple[int, str] | None:
    if rule.opening:
        is_told = is_whole or len(text.strip()) > len(rule.opening)
        return (0, "") if is_told and rule.fault(text, {}) else None
    match = rule.barred and rule.barred.search(text)
    if not match:
        return None
    word = match[0].split()[-1]  # A phrase is avoided by another last word.
    return len(text[: match.end() - len(word)].rstrip(" ")), word
