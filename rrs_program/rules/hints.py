"""The passages of a request that may state one of the library's rules. They are in English."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rrs_program.rules.layout import lowercase, uppercase, valid_json
from rrs_program.rules.rule import Rule
from rrs_program.rules.words import excludes, includes, starts_with, wrapped_in
from rrs_program.tasks import Task, Values

_NOT = r"(?:\b(?:not|no|never|avoid\w*|without|exclud\w+|refrain|cannot)\b|n['’]t\b)"
_NEAR = r"[^.!?\n]{0,60}?"
_COUNT = r"\b(?:\d+|one|two|three|four|five|six|seven|eight|nine|ten)\+? "
_AT_MOST = r"(?:less than|fewer than|under|at most|within|no more than|up to|exceed|limit|maximum)"
_AT_LEAST = r"(?:at least|(?<!no )more than|over|minimum)"
_SOME_WORDS = r"(?:the |these |any of the )?(?:following )?(?:key ?)?(?:words?|phrases?)\b(?! (?:before|after|should))"
_USE = r"\b(?:includ|contain|us|mention|say)(?:e|es|ing|s)? "
_A_WORD = rf"\b(?:key)?words? (?!should|before){_NEAR}"

_WITH_ARGUMENTS = {
    "max_words": rf"{_AT_MOST}{_NEAR}{_COUNT}words\b|{_COUNT}words or (?:less|fewer)",
    "min_words": rf"{_AT_LEAST} {_COUNT}words\b|\d+\+ words|{_COUNT}(?:or more words|words or more)",
    "max_sentences": rf"{_AT_MOST} {_COUNT}sentences\b|{_COUNT}sentences or (?:less|fewer)",
    "min_sentences": rf"{_AT_LEAST} {_COUNT}sentences\b|{_COUNT}sentences or more",
    "excludes": rf"{_NOT} (?:\w+ )?(?:{_USE})?{_SOME_WORDS}|{_A_WORD}{_NOT} appear",
    "includes": rf"{_USE}{_SOME_WORDS}|{_A_WORD}\bappears?\b",
    "starts_with": r"\b(?:start|begin|open) (?:your|the) (?:response|answer|reply) with\b",
    "ends_with": rf"\b(?:end|finish|close|conclude)\b{_NEAR}\b(?:with|phrase|read)\b|\blast sentence\b",
    "bullets": rf"{_COUNT}(?:\w+ ){{0,2}}bullet",
    "paragraphs": rf"{_COUNT}paragraphs\b|\bseparat{_NEAR}(?:\*\*\*|asterisk)",
}
_WHOLE = {
    excludes(","): rf"{_NOT}{_NEAR}\bcommas?\b|\bcommas? {_NEAR}{_NOT}",
    lowercase(): r"\b(?:in|all|only|use|and|be|are) lower[ -]?case|\bno capital letters",
    uppercase(): r"\b(?:in|all|only) (?:upper[ -]?case|capital letters|caps\b)|\bcapitali[sz]e (?:every|all)",
    wrapped_in(): rf"\b(?:response|answer|reply|whole|entire){_NEAR}double quot|double quot{_NEAR}\baround",
    valid_json(): r"\b(?:in|into|use|one|a) json (?:format|block|code block)",
}
SEPARATOR = re.compile(r"\*{3,}")
_POSTSCRIPT = re.compile(r"(?i)\b(?:postscript|note)\b[^.\n]{0,80}?(P\.(?:P\.)?S\b)")
_REPEAT = re.compile(rf"(?i)\brepeat\b{_NEAR}\b(?:request|question|prompt|sentence|above)\b")
_IS_NEGATED = re.compile(rf"(?i){_NOT}(?: \w+){{0,2}} ?\Z")
_RULES_IT_OUT = {
    "includes": rf"{_NOT} appear|\bless\b|fewer|at most|one of",
    "ends_with": r"postscript|\b(?:start|begin)\w* with\b",
    "bullets": "at least|at most",
    "paragraphs": r"(?:least|most|than) \w+ paragraphs",
}
_ABOUT_CODE = re.compile(r"(?i)\b(?:function|regex|regular expression|string|variable|python|javascript|sql)s?\b")
_TELLS_OR_ASKS = re.compile(
    r"(?is)(?:why|what|how|when|who|which|is|are|do|does)\b.*\?\s*\Z"
    r"|(?:my|our|he|she|his|her|they|their|i|we)\b(?!.*\b(?:you|your|want|need|like)\b)"
)
"""A sentence that is about a rule, and sets none."""
_BEFORE_SENTENCE = re.compile(r"(?s).*(?:[.!?][\"”]?\s+|\n)")
_SENTENCE = re.compile(r'(?s)(?>"[^"]{0,300}"|.){0,300}?(?:[.!?]\s|\Z)|.{0,300}')
_LONGEST_REQUEST = 2000
"""A longer input is a document, whose words are no instructions."""
_MOST_HINTS = 12


class Hint(NamedTuple):
    name: str
    """A rule's."""
    passage: str
    rule: Rule | None = None
    """The rule itself, if there are no arguments to fill in."""


def hints_in(task: Task, inputs: Values) -> list[Hint]:
    """In a request about code, such words mostly say what the code is to do."""
    texts = [value for value in inputs.values() if isinstance(value, str) and len(value) <= _LONGEST_REQUEST]
    request = "\n".join(filter(None, (task.instructions, *texts)))
    if _ABOUT_CODE.search(request):
        return []
    return list(dict.fromkeys([*_whole_rules(request), *_open_rules(request)]))[:_MOST_HINTS]


def _whole_rules(request: str) -> Iterator[Hint]:
    for rule, pattern in _WHOLE.items():
        if cue := next(_cues(pattern, request), None):
            yield Hint(rule.name, _sentence_of(cue), rule)
    if postscript := _POSTSCRIPT.search(request):
        yield Hint("includes", _sentence_of(postscript), includes(postscript[1]))
    repeat = _REPEAT.search(request)
    if repeat and (before := request[: _start_of_sentence(repeat)].strip()):
        yield Hint("starts_with", _sentence_of(repeat), starts_with(before))


def _open_rules(request: str) -> Iterator[Hint]:
    for name, pattern in _WITH_ARGUMENTS.items():
        for cue in _cues(pattern, request):
            sentence = _sentence_of(cue)
            if name in _RULES_IT_OUT and re.search(_RULES_IT_OUT[name], sentence, re.I):
                continue
            if name == "paragraphs" and (separator := SEPARATOR.search(request)):
                if separator[0] not in sentence:  # Another sentence says what parts them.
                    sentence = f"{sentence.strip()} {_sentence_of(separator)}"
                yield Hint(name, sentence)
            elif name in ("includes", "excludes"):  # The words that come before the cue are not meant.
                yield Hint(name, sentence[cue.start() - _start_of_sentence(cue) :].partition(" but ")[0])
            else:
                yield Hint(name, sentence)


def _cues(pattern: str, request: str) -> Iterator[re.Match[str]]:
    for cue in re.finditer(pattern, request, re.I):
        before = request[_start_of_sentence(cue) : cue.start()]
        is_negated = _IS_NEGATED.search(before) and not cue[0].lower().startswith("exceed")
        if not is_negated and not _TELLS_OR_ASKS.match(_sentence_of(cue)):
            yield cue


def _start_of_sentence(cue: re.Match[str]) -> int:
    before = _BEFORE_SENTENCE.match(cue.string, 0, cue.start())
    return before.end() if before else 0


def _sentence_of(cue: re.Match[str]) -> str:
    rest = _SENTENCE.match(cue.string, cue.end())
    return cue.string[_start_of_sentence(cue) : rest.end() if rest else cue.end()]
