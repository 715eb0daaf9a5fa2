"""Find words after a box that overrule it."""

import re

from rrs_program.answers.maths.sentences import ANNOUNCEMENT, NUMERIC, VALUE, WINDOW, read, restore, undecorated
from rrs_program.answers.maths.text import number, tidy

_RETRACTS = re.compile(
    r"(?i)(?:^|[.!\n])\W{0,6}(?:(?:hmm+|but|oh),? )?(?:(?:wait|actually|oops|sorry|correction|no)[,:.!]|"
    r"(?:that|this)(?: is|['’]s| was) (?:wrong|incorrect|not (?:right|correct)|a mistake)|"
    r"I (?:made an? (?:mistake|error)|forgot|mis(?:counted|read|calculated))|the (?:correct|right) $)"
)
_SHOULD_BE = re.compile(r"(?<=[.!\n] )It should be\b")
_SUPPOSES = re.compile(r"(?i)\b(?:if|would|otherwise)\b")
# A letter, and on its line perhaps that choice's text.
_LETTER = re.compile(
    r"[\s:*_$]*+(?:[Oo]ption |[Cc]hoice )?(?:\(([A-J])\)|([A-J])(?:[):]|\.(?!\w)|(?=[*$ ]*+(?:\n|$))))"
)
_UNIT = re.compile(r"\**(?: (?!or\b|and\b)[a-z]{2,}){1,3}")


def corrected_answer(box: str, after_box: str) -> str | None:
    """A value announced as final or as a correction, or the letter of a choice."""
    after_box = undecorated(after_box)
    for match in reversed(list(ANNOUNCEMENT.finditer(after_box))[-3:] or list(_SHOULD_BE.finditer(after_box))[-1:]):
        rest = after_box[match.end() :][:WINDOW]
        letter = _LETTER.match(rest)
        sentences, spans = read(rest)
        later = rest[letter.end() :].partition("\n")[2] if letter else "".join(sentences[1:])
        final = match.re is ANNOUNCEMENT and (match["final"] or match["heading"])
        lead_in = re.split(r"[.\n]", after_box[max(match.start() - 200, 0) : match.end()])[-1]
        if not sentences or NUMERIC.search(later) or (not final and _SUPPOSES.search(lead_in)):
            continue
        retraction = _RETRACTS.search(after_box, 0, match.start())
        taken_back = bool(retraction and retraction.end() < match.start())
        if letter:
            choice = letter[1] or letter[2]
            if re.match(rf"(?:\\text\w*\{{)?\W*{choice}\b", box):
                return None
            # Unless it was taken back, the box is that choice's value, and the gold answer may be either.
            return choice if taken_back else f"({choice}) {{{box}}}"
        said = sentences[0].strip(" .:*_\n")
        if taken_back and box.isalpha() and said.casefold() in {"yes", "no", "true", "false"} - {box.casefold()}:
            return said
        if (final or retraction) and (value := _value(said, box, spans)) and (final or value != box):
            return value
    return None


def _value(said: str, box: str, spans: list[str]) -> str | None:
    """A value with a unit may only restate the box, or round it. It counts where both are numbers, and differ."""
    value = VALUE.match(said)
    if not value or not NUMERIC.search(value[0]):
        return None
    text = restore(value[0], spans)
    if value[0] == said:
        return text
    counts = {number(tidy(each)) if re.fullmatch(r"[-$\\\d,.]{1,30}", each) else None for each in (text, box)}
    return text if _UNIT.fullmatch(said, value.end()) and None not in counts and len(counts) == 2 else None
