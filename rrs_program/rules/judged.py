"""A rule that is a sentence, and that the model judges."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from rrs_program.rules.rule import Phrase
from rrs_program.rules.spelling import Spelt, library

_IF_FIRST = re.compile(r"(?is)(?:if|when|whenever|where) ([^,]+), (?:then )?(.+)")
_IF_LAST = re.compile(r"(?is)(.+?),? (?<!only )(?:if|when|whenever) ([^,]+)")
_NOT = re.compile(r"\b(does|do|did|is|are|was|were|has|have|can)(?: not|n['’]t)\b")
_OF_OUTPUTS = "answer|response|reply|output|result|claim|statement|citation|summary"
_DETERMINER = "the|this|these|each|every|all|any|its|your"


class Question(NamedTuple):
    """What a probe asks about a rule."""

    about_inputs: str
    """A statement to judge without the draft. Empty if the rule has none."""
    about_answer: str
    """One to judge with it. If there are both, this must hold only where the other does."""


@dataclass(frozen=True, eq=False, repr=False)
class Judged(Spelt):
    sentence: str
    when: str | None
    on: str | None
    threshold: float | None

    @property
    def name(self) -> str:
        return self.sentence

    def question(self, inputs: Collection[str], outputs: Collection[str]) -> Question:
        if self.when:
            return Question(self.when, self.sentence)
        if _is_about_inputs(self.sentence, inputs, outputs):
            return Question(self.sentence, "")
        first, last = _IF_FIRST.fullmatch(self.sentence), _IF_LAST.fullmatch(self.sentence)
        if first and _is_about_inputs(first[1], inputs, outputs):
            return Question(_as_sentence(first[1]), _as_sentence(first[2]))
        if last and _is_about_inputs(last[2], inputs, outputs):
            return Question(_as_sentence(last[2]), _as_sentence(last[1]))
        return Question("", self.sentence)


@dataclass(frozen=True, eq=False, repr=False)
class Screened(Judged):
    """The model is asked only if code has not cleared the answer."""

    screen: Callable[[dict[str, Any]], str | None]
    """Given the outputs: None to clear them. A doubt, if it names one, stands unless the model dismisses it."""


@library
def judged(
    sentence: Phrase,
    *,
    when: Phrase | None = None,
    on: str | None = None,
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None,
) -> Judged:
    """A sentence that the model judges. A plain text among the rules stands for this.

    Args:
        when: A statement about the inputs. The sentence must hold only where that does.
        on: The output to write again if it is broken. By default, all of them.
        threshold: The rule is broken where the model gives it a lower probability than this.
    """
    return Judged(sentence.strip(), when, on, threshold)


def _is_about_inputs(clause: str, inputs: Collection[str], outputs: Collection[str]) -> bool:
    """Whether its subject is an input, and it speaks of no output. "Answer" as a verb is no output."""
    subject = "|".join(map(_as_words, ["input", *inputs]))
    output = "|".join([_OF_OUTPUTS, *map(_as_words, outputs)])
    if not re.match(rf"(?i)(?:(?:the|this|these) )?`?(?:{subject})s?\b", clause):
        return False
    return not re.search(rf"(?i)(?:`|\b(?:{_DETERMINER}) )(?:{output})s?\b(?! to\b)", clause)


def affirmed(statement: str) -> str | None:
    """The opposite of a statement with one plain "not". A small model says No to nearly any such statement."""
    opposite, count = _NOT.subn(r"\1", statement.replace("cannot", "can not").replace("can't", "can not"))
    is_plain = count == 1 and not re.search(r"(?i)\b(?:and|or|but|some|not|never|no)\b", opposite)
    return opposite if is_plain else None


def _as_words(name: str) -> str:
    return "[_ ]".join(map(re.escape, name.removesuffix("s").split("_")))


def _as_sentence(clause: str) -> str:
    return clause[0].upper() + clause[1:].rstrip(" .") + "."
