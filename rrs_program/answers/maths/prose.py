"""Find an answer that is stated in words rather than boxed.

Only short windows of a reply are read closely, which keeps the work linear in its length.
"""

import re
from itertools import chain, takewhile

from rrs_program.answers.maths.sentences import (
    ANNOUNCEMENT,
    BULLET,
    NUMERIC,
    SPAN,
    VALUE,
    WINDOW,
    read,
    restore,
    undecorated,
)

_FINISHED = re.compile(r"(?:(?<!\n\d)\.|[!。]|\\\]|\$\$|\*\*)[\"')*]?(?:\\\)|\$)?$")
_HESITATES = re.compile(
    r"(?i)\?|^\W*(?:wait|but|hmm+|however|alternatively|maybe|perhaps|suppose|assume|if|try|no\b,)\b"
    r"|\b(?:let me(?! know)|not sure|not the answer|wrong|incorrect|contradiction|fails)\b"
)
_DOUBT = re.compile(rf"{_HESITATES.pattern}|^\W*(?:next|now|first|then)\b|\b(?:let's|let us|we need|I need)\b")
"""Or a sign that the work goes on."""
_CONCLUDES = re.compile(
    r"(?i)^so,? (?!we\b|I\b)|\b(?:therefore|thus|hence|in conclusion|in summary|consequently|confident|answer)\b"
)
_SUMS_UP = re.compile(r"(?i)^\W*(?:so|the|finally)\b|\bindeed\b")
_TOTAL = re.compile(r"\b(?:in total|in all|altogether)\W*$")
_AFFIRMS = re.compile(r"(?i)\bthat(?:'s| is) (?:the|my) (?:\w+ )?answer")
_DENIES = re.compile(r"(?i)\b(?:not|never|than|cannot|impossible)\b|n't")
_LINK = re.compile(
    r"(?i)(?:\b(?:is|are|be|was|were|equals?|equal to|has|have|get|gives|by|at|with|that|"
    r"(?:simplifies|rounds|reduces) to|(?:re)?written as)|:)[\s:*]*"
    r"(?:(?:indeed|approximately|about|exactly|definitely|clearly|therefore|thus|simply|just|still|also|option|choice)[\s,*]+)*$"
)
_SUBJECT_AND_VERB = re.compile(r"(?!This|That|Which)[A-Z][a-z]+ (?:will [a-z]+|[a-z]{2,}(?:s|ed)) \**")
_PRAISE = re.compile(r"(?i)[\s*]*(?:is|as) (?:indeed )?the (?:correct|right|final|answer)")
_FILLER = re.compile(
    r"(?i)(?:[\s:*_]|(?:indeed|approximately|about|exactly|definitely|clearly|therefore|thus|simply|option|choice)\b,?)*+"
)
_NO_ANSWER = re.compile(
    r"(?i)\b(?:not|correct|right|wrong|incorrect|follows|below|above|same|unique|consistent|reasonable|unclear|"
    r"unknown|is|are|be|to|in|for|so|that|it|this|going|probably|likely|something|given|different)\b|^(?:the|an)$|:"
    r"|^(?:and|or|then)\b"
)


def is_finished(reply: str) -> bool:
    """Whether the reply ends as a sentence does."""
    return bool(_FINISHED.search(reply[-8:]))


def stated_answer(reply: str, *, cut_off: bool = False, written_up: bool = False) -> str | None:
    """What the reply announces as its answer, or else what its closing sentences conclude.

    A reply that is `written_up` after the thinking needs no "therefore" before its last result.
    """
    reply = undecorated(reply)
    announcements = list(ANNOUNCEMENT.finditer(reply))[-3:]
    closing = not cut_off and is_finished(reply)
    for match in reversed(announcements):
        rest = reply[match.end() :]
        sentences, spans = read(rest[:WINDOW])
        lead_in = re.split(r"[.\n]", reply[max(match.start() - 80, 0) : match.start()])[-1]
        if not sentences or _DOUBT.search(lead_in) or sentences[0].endswith("?"):
            continue
        if match["final"] or match["heading"]:
            closing |= not cut_off and len(rest) < WINDOW
        elif cut_off or len(rest) > WINDOW or any(map(_DOUBT.search, sentences[1:])):
            # Thinking is full of "the answer is 5. Wait, ...".
            continue
        elif len(sentences) > 1 and not closing:
            continue
        if BULLET.match(rest.lstrip(" *:").replace("\n\n", "\n", 1)):
            # The first line of a list is only part of the answer.
            if items := list(takewhile(VALUE.fullmatch, (sentence.strip(".*") for sentence in sentences))):
                return restore(", ".join(items), spans)
            continue
        is_label = not match[0].rstrip("*_: ").endswith(("is", "are", "be"))
        in_words = bool(match["final"]) or not match["plural"]
        if answer := (is_label and _only_value(sentences[0])) or _announced(sentences[0], in_words=in_words):
            return restore(answer, spans)
    if not cut_off and (value := _on_a_line_of_its_own(reply) or (len(reply) < WINDOW and _bare(reply))):
        return value
    return _concluded(reply, written_up) if closing else None


def _on_a_line_of_its_own(reply: str) -> str | None:
    """A last line that is only a value. `3.` may be the start of a list, and an equation a step of the work."""
    before, _, last = reply[-WINDOW:].rpartition("\n")
    before = before.rstrip().rpartition("\n")[2]
    ends = before.endswith((".", ":", "**")) or re.search(r"(?:[a-z]{2} |= ?)\$?\d[\d.,]*+$", before)
    if not ends or _DOUBT.search(before) or re.fullmatch(r"\W*\d\d?[.)]\W*", last):
        return None
    value = _bare(last)
    return value if value and re.fullmatch(r"[-−$]*\d[\d,./]*%?", value) else None


def _bare(text: str) -> str | None:
    """The value that is all there is to `text`."""
    sentences, spans = read(text)
    value = " ".join(sentences).strip(" .:*")
    return restore(value, spans) or None if VALUE.fullmatch(value) and re.search(rf"[\w{SPAN}]", value) else None


def _only_value(sentence: str) -> str | None:
    """Of a whole sentence under "Answer:", such as "She has 33 shells"."""
    sentence = sentence.lstrip(" :*_")
    values = [value for value in VALUE.finditer(sentence) if NUMERIC.search(value[0])]
    if len(values) != 1 or ":" in sentence or _DENIES.search(sentence) or _DOUBT.search(sentence):
        return None
    before = sentence[: values[0].start()]
    stated = (
        before[:1].isupper() and " " in before.strip() and (_LINK.search(before) or _SUBJECT_AND_VERB.fullmatch(before))
    )
    return values[0][0] if stated else None


def _announced(sentence: str, *, in_words: bool) -> str | None:
    """The value or the few words with which `sentence` begins."""
    sentence = _FILLER.sub("", re.sub(r"^[a-z ]*(?:follows|following|below):", "", sentence), count=1).rstrip(" .*_。")
    if value := VALUE.match(sentence):
        rest = sentence[value.end() :]
        # Neither "5 apples or 6" nor 5 with notation that we cannot read may pass for 5.
        goes_on = re.match(r"\*?[^\W_]", rest) or value[0].endswith(tuple("+*/^×·="))
        return sentence if goes_on or re.search(rf"\b(?:or|and) {NUMERIC.pattern}", rest) else value[0]
    phrase = re.split(r"[,;(]|\b(?:because|since|as)\b", sentence)[0].strip(" *")
    if in_words and 0 < len(phrase.split()) <= 4 and phrase[0].isalnum() and not _NO_ANSWER.search(phrase):
        return sentence if ", " in sentence and all(" " not in item for item in sentence.split(", ")) else phrase
    return None


def _concluded(reply: str, written_up: bool) -> str | None:
    """The value of the last sentence that has one, if it reads as a conclusion and only a sign-off follows."""
    tail = reply[-WINDOW:]
    # A window that began inside a formula would pair the dollar signs wrongly.
    sentences, spans = read(tail if tail == reply else tail.split("\n\n", 1)[-1])
    closing = list(takewhile(lambda sentence: not _DOUBT.search(sentence), reversed(sentences[-4:])))
    found = [[value for value in VALUE.finditer(text) if _is_value(restore(value[0], spans))] for text in closing]
    for value in chain.from_iterable(map(reversed, found)):
        if _PRAISE.match(value.string, value.end()) and not _DENIES.search(value.string[: value.start()]):
            return restore(value[0], spans)
    affirmed = False
    # A short reply that never doubts may end on its result without a "therefore". After steps, only on a total.
    doubt = _HESITATES if closing and _TOTAL.search(closing[0]) else _DOUBT
    plain = closing[0] if closing and tail == reply and not any(map(doubt.search, sentences)) else None
    for sentence, values in zip(closing, found, strict=True):
        if values:
            answer = restore(_last_clause(values[-1][0]), spans)
            concludes = affirmed or bool(_CONCLUDES.search(sentence))
            return answer if _is_result(values, "=" in answer, concludes, written_up or sentence is plain) else None
        affirmed |= bool(_AFFIRMS.search(sentence))
    return None


def _is_result(values: list[re.Match[str]], is_equation: bool, concludes: bool, written_up: bool) -> bool:
    """Whether a sentence puts the last of its values forward as the result."""
    sentence = values[-1].string
    before, after = sentence[: values[-1].start()], re.split(", (?:which|where) ", sentence[values[-1].end() :])[0]
    if _DENIES.search(before[-24:] + " " + after[:24]) or (len(values) > 1 and re.search(r"\bor\b", sentence)):
        return False
    if (concludes and len(values) == 1) or (before.endswith("**") and "**" in after):
        return True
    linked = is_equation or _LINK.search(before[-60:]) or _SUBJECT_AND_VERB.fullmatch(before)
    return bool(linked and (concludes or written_up or _SUMS_UP.search(sentence))) and len(after.split()) <= 4


def _last_clause(value: str) -> str:
    """In `m = 2 and n = 3, and m + n = 5` the comma starts a clause. In `1, 2, and 3` it does not."""
    head, _, tail = value.rpartition(", and ")
    return value if ", " in head else tail


def _is_value(text: str) -> bool:
    return bool(re.search(r"[\dπ∞=]|\\(?:frac|sqrt|pi)|\w ?[-+/^] ?\w|^\([A-J]\)$", re.sub(r"_\{?\d+", "", text)))
