"""Find an answer that is stated in words rather than boxed.

Only short windows of a reply are read closely, which keeps the work linear in its length.
"""

import re
from itertools import chain, takewhile

_WINDOW = 1200
_ANNOUNCEMENT = re.compile(
    r"(?im)\b(?P<final>final )?answer(?P<plural>s)?(?: to (?:the|this) (?:problem|question))?[*_ ]{0,4}+"
    r"(?:(?:is|are|should be|must be|would be|will be)\b[*_ ]{0,4}+:?|[:：=])"
    r"|^[#*_ ]{0,8}+(?P<heading>final answer|answer)[*_ ]{0,4}+$|^####(?= {0,2}-?\$?\d[\d,.]{0,30} {0,4}$)"
)
_FINISHED = re.compile(r"(?:(?<!\n\d)\.|[!。]|\\\]|\$\$|\*\*)[\"')*]?(?:\\\)|\$)?$")
_DOUBT = re.compile(
    r"(?i)\?|^\W*(?:wait|but|hmm+|however|alternatively|maybe|perhaps|suppose|assume|if|next|now|first|then|try|no\b,)\b"
    r"|\b(?:let me(?! know)|let's|let us|we need|I need|not sure|not the answer|wrong|incorrect|contradiction|fails)\b"
)
_CONCLUDES = re.compile(
    r"(?i)^so,? (?!we\b|I\b)|\b(?:therefore|thus|hence|in conclusion|in summary|consequently|confident|answer)\b"
)
_SUMS_UP = re.compile(r"(?i)^\W*(?:so|the|finally)\b|\bindeed\b")
_AFFIRMS = re.compile(r"(?i)\bthat(?:'s| is) (?:the|my) (?:\w+ )?answer")
_DENIES = re.compile(r"(?i)\b(?:not|never|than|cannot|impossible)\b|n't")
_LINK = re.compile(
    r"(?i)(?:\b(?:is|are|be|was|were|equals?|equal to|has|have|get|gives|by|at|with|that|"
    r"(?:simplifies|rounds|reduces) to|(?:re)?written as)|:)[\s:*]*"
    r"(?:(?:indeed|approximately|about|exactly|definitely|clearly|therefore|thus|simply|just|still|also|option|choice)[\s,*]+)*$"
)
_PRAISE = re.compile(r"(?i)[\s*]*(?:is|as) (?:indeed )?the (?:correct|right|final|answer)")
_FILLER = re.compile(
    r"(?i)(?:[\s:*_]|(?:indeed|approximately|about|exactly|definitely|clearly|therefore|thus|simply|option|choice)\b,?)*+"
)
_NO_ANSWER = re.compile(
    r"(?i)\b(?:not|correct|right|wrong|incorrect|follows|below|above|same|unique|consistent|reasonable|unclear|"
    r"unknown|is|are|be|to|in|for|so|that|it|this|going|probably|likely|something|given|different)\b|^(?:the|an)$|:"
    r"|^(?:and|or|then)\b"
)
_RETRACTS = re.compile(
    r"(?i)(?:^|[.!\n])\W{0,6}(?:(?:wait|actually|oops|sorry|correction|no)[,:.!]|(?:that|this)(?: is|'s| was) "
    r"(?:wrong|incorrect|not right|a mistake)|I made an? (?:mistake|error)|the (?:correct|right) $)"
)
_SUPPOSES = re.compile(r"(?i)\b(?:if|would|otherwise)\b")
_LETTER = re.compile(r"\(([A-J])\)|([A-J])\)?")
# Quotation bars, rules, emoji and invisible characters.
_DECORATION = re.compile(
    r"(?m)^(?:> ?)++|^ {0,3}+(?:-{3,}+|\*{3,}+|_{3,}+|={3,}+) *+$|`|"
    "[\u2600-\u27bf\u2b50\U0001f300-\U0001faff\ufe0f\u200b-\u200d\u2060\ufeff]"
)

# Each span of LaTeX is swapped for one private-use character, so that its dots and words end no sentence.
_MATH = re.compile(
    r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$(?!\d[\d,.]* [a-z]{2})((?:\\.|[^$\n\\])+)\$(?!\d)", re.DOTALL
)
_SPAN = "\ue000-\uefff"
_BULLET = re.compile(r"\n *(?:\d{1,2}[.)]|[-*•]) +")
_SENTENCE_END = re.compile(r"(?<=[.?。])\s+|(?<=[a-z]!)\s+|(?<![:,\s])(?<!\bis)(?<!\bare)[ \t]*\n\s*")
_TERM = (
    r"(?:\\[a-zA-Z]+|(?:sqrt|pi|[a-zA-Z])(?![a-zA-Z'’])|(?:sin|cos|tan|log|ln|exp)(?=\()|\.(?=\d)|"
    r"(?<=[\w)])(?:(?:[,:]|\*\*)(?=[\d(-])|\*(?=[\w(\\√-]))|"
    rf"[\d{_SPAN}π√∞⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺½¼¾°%$^_/⁄÷+−=≈×·⋅<>≤≥±(){{}}\[\]!-])++"
)
_VALUE = re.compile(
    rf"(?<![\w'’\\-])(?!(?:a|I) [a-z]{{2}}|[-(]\s){_TERM}(?![a-zA-Z])"
    rf"(?:(?:,? (?:and|or) |,? | \* )(?!(?:a|I) [a-z]{{2}}|\([a-z]{{2}}){_TERM}(?![a-zA-Z]))*"
    r"(?: (?:hundred|thousand|million|billion|trillion|percent)\b)?"
)


def is_finished(reply: str) -> bool:
    """Whether the reply ends as a sentence does."""
    return bool(_FINISHED.search(reply[-8:]))


def undecorated(reply: str) -> str:
    return re.sub("[\u00a0\u2009\u202f]", " ", _DECORATION.sub("", reply))


def corrected_answer(box: str, after_box: str) -> str | None:
    """What overrules a box: a bare value announced as final or as a correction, or the letter of a choice."""
    after_box = undecorated(after_box)
    for match in reversed(list(_ANNOUNCEMENT.finditer(after_box))[-3:]):
        sentences, spans = _read(after_box[match.end() :][:_WINDOW])
        value = sentences[0].strip(" .:*_\n") if sentences else ""
        final = match["final"] or match["heading"]
        lead_in = re.split(r"[.\n]", after_box[max(match.start() - 200, 0) : match.end()])[-1]
        if re.search(rf"[\d{_SPAN}]", "".join(sentences[1:])) or (not final and _SUPPOSES.search(lead_in)):
            continue
        retraction = _RETRACTS.search(after_box, 0, match.start())
        if letter := _LETTER.fullmatch(value):
            choice = letter[1] or letter[2]
            if re.match(rf"(?:\\text\w*\{{)?\W*{choice}\b", box):
                return None
            # Unless it was taken back, the box is that choice's value, and the gold answer may be either.
            return choice if retraction and retraction.end() < match.start() else f"({choice}) {{{box}}}"
        corrects = final or (retraction and _restore(value, spans) != box)
        if corrects and _VALUE.fullmatch(value) and re.search(rf"[\d{_SPAN}]", value):
            return _restore(value, spans)
    return None


def stated_answer(reply: str, *, cut_off: bool = False, written_up: bool = False) -> str | None:
    """What the reply announces as its answer, or else what its closing sentences conclude.

    A reply that is `written_up` after the thinking needs no "therefore" before its last result.
    """
    reply = undecorated(reply).rstrip()
    announcements = list(_ANNOUNCEMENT.finditer(reply))[-3:]
    closing = not cut_off and is_finished(reply)
    for match in reversed(announcements):
        rest = reply[match.end() :]
        sentences, spans = _read(rest[:_WINDOW])
        lead_in = re.split(r"[.\n]", reply[max(match.start() - 80, 0) : match.start()])[-1]
        if not sentences or _DOUBT.search(lead_in) or sentences[0].endswith("?"):
            continue
        if match["final"] or match["heading"]:
            closing |= not cut_off and len(rest) < _WINDOW
        elif cut_off or len(rest) > _WINDOW or any(map(_DOUBT.search, sentences[1:])):
            # Thinking is full of "the answer is 5. Wait, ...".
            continue
        elif len(sentences) > 1 and not closing:
            continue
        if _BULLET.match(rest.lstrip(" *:").replace("\n\n", "\n", 1)):
            # The first line of a list is only part of the answer.
            if items := list(takewhile(_VALUE.fullmatch, (sentence.strip(".*") for sentence in sentences))):
                return _restore(", ".join(items), spans)
        elif answer := _announced(sentences[0], in_words=bool(match["final"]) or not match["plural"]):
            return _restore(answer, spans)
    if not cut_off and len(reply) < _WINDOW and (value := _bare(reply)):
        return value
    if not cut_off and (value := _on_a_line_of_its_own(reply)):
        return value
    return _concluded(reply, written_up) if closing else None


def _on_a_line_of_its_own(reply: str) -> str | None:
    """A last line that is only a value. `3.` may be the start of a list, and an equation a step of the work."""
    before, _, last = reply[-_WINDOW:].rpartition("\n")
    before = before.rstrip().rpartition("\n")[2]
    if not before.endswith((".", ":", "**")) or _DOUBT.search(before) or re.fullmatch(r"\W*\d\d?[.)]\W*", last):
        return None
    value = _bare(last)
    return value if value and re.fullmatch(r"[-−$]*\d[\d,./]*%?", value) else None


def _bare(text: str) -> str | None:
    """The value that is all there is to `text`."""
    sentences, spans = _read(text)
    value = " ".join(sentences).strip(" .:*")
    return _restore(value, spans) or None if _VALUE.fullmatch(value) and re.search(rf"[\w{_SPAN}]", value) else None


def _announced(sentence: str, *, in_words: bool) -> str | None:
    """The value or the few words with which `sentence` begins."""
    sentence = _FILLER.sub("", re.sub(r"^[a-z ]*(?:follows|following|below):", "", sentence), count=1).rstrip(" .*_。")
    if value := _VALUE.match(sentence):
        rest = sentence[value.end() :]
        # "5 apples or 6" must not pass for 5.
        return sentence if re.search(rf"\b(?:or|and) [\d{_SPAN}]", rest) else value[0]
    phrase = re.split(r"[,;(]|\b(?:because|since|as)\b", sentence)[0].strip(" *")
    if in_words and 0 < len(phrase.split()) <= 4 and phrase[0].isalnum() and not _NO_ANSWER.search(phrase):
        return sentence if ", " in sentence and all(" " not in item for item in sentence.split(", ")) else phrase
    return None


def _concluded(reply: str, written_up: bool) -> str | None:
    """The value of the last sentence that has one, if it reads as a conclusion and only a sign-off follows."""
    tail = reply[-_WINDOW:]
    # A window that began inside a formula would pair the dollar signs wrongly.
    sentences, spans = _read(tail if tail == reply else tail.split("\n\n", 1)[-1])
    closing = list(takewhile(lambda sentence: not _DOUBT.search(sentence), reversed(sentences[-4:])))
    found = [[value for value in _VALUE.finditer(text) if _is_value(_restore(value[0], spans))] for text in closing]
    for value in chain.from_iterable(map(reversed, found)):
        if _PRAISE.match(value.string, value.end()) and not _DENIES.search(value.string[: value.start()]):
            return _restore(value[0], spans)
    affirmed = False
    # A short reply that never doubts may end on its result without a "therefore".
    plain = closing[0] if closing and tail == reply and not any(map(_DOUBT.search, sentences)) else None
    for sentence, values in zip(closing, found, strict=True):
        if values:
            answer = _restore(_last_clause(values[-1][0]), spans)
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
    linked = is_equation or _LINK.search(before[-60:])
    return bool(linked and (concludes or written_up or _SUMS_UP.search(sentence))) and len(after.split()) <= 4


def _last_clause(value: str) -> str:
    """In `m = 2 and n = 3, and m + n = 5` the comma starts a clause. In `1, 2, and 3` it does not."""
    head, _, tail = value.rpartition(", and ")
    return value if ", " in head else tail


def _is_value(text: str) -> bool:
    return bool(re.search(r"[\dπ∞=]|\\(?:frac|sqrt|pi)|\w ?[-+/^] ?\w|^\([A-J]\)$", re.sub(r"_\{?\d+", "", text)))


def _read(window: str) -> tuple[list[str], list[str]]:
    """The sentences of `window`, and the spans of LaTeX that were lifted out of them."""
    spans: list[str] = []

    def lift(match: re.Match[str]) -> str:
        span = match[match.lastindex or 0].strip()
        spans.append(span.rstrip(".,"))
        return chr(0xE000 + len(spans) - 1) + ("." if span.endswith(".") else "")

    text = _BULLET.sub("\n", _MATH.sub(lift, re.sub(f"[{_SPAN}]", "", window)))
    sentences = [" ".join(sentence.split()) for sentence in _SENTENCE_END.split(text)]
    return [sentence for sentence in sentences if sentence.strip("*:_ ")], spans


def _restore(text: str, spans: list[str]) -> str:
    return re.sub(f"[{_SPAN}]", lambda match: spans[ord(match[0]) - 0xE000], text).strip()
