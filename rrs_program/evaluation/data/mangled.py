"""Gold answers that a spreadsheet may have changed: a fraction into a date, a ratio into a time, and the like."""

import logging
import re

_MONTH = (
    r"(?:(?:jan|ene|gen|feb|f[eé]v|m[aä]r|mrz|a[pbv]r|ma[iyg]|mei|ju[nli]|giu|lug|aug|ago|ao[uû]|se[pt]|o[ckt]t|nov|d[eéi][cz])"
    r"(?:r?uary?|ch|il|ust|t?ember|ober|[zrsityevn]l?)?|(?:янв|фев|ма[рйя]|апр|ию[нл]|авг|сен|окт|ноя|дек)\w?)\.?"
)
_DIGITS = r"\d\d?(?P<a>[./-])\d\d?(?P=a)(?:19|20)?\d\d|(?:19|20)\d\d(?P<b>[./-])\d\d?(?P=b)\d\d?"
_DATE = re.compile(
    rf"(?i)\d\d?\.?[ /-]?{_MONTH}(?:[ /-]\d{{2,4}})?|{_MONTH}[ ./-]\d\d?"
    r"|0\d[./-][^\W\d]{3,5}\.?|(?:\d{4}[年년] ?)?\d\d?[月월] ?\d\d?[日일]"  # With a padded day, any word is a month.
    rf"|(?:{_DIGITS})(?:,?[ T](?:0?0:00(?::00(?:\.0+)?)?Z?|12:00(?::00)?\sAM))?"
)
_TIME = re.compile(r"(?=.*\b0\d)\d+:[0-5]\d(?P<seconds>:[0-5]\d)?(?:\s[AP]M)?")  # No ratio is written with 04.
# From 12 digits on, a cell keeps six figures or more if it has the room. With fewer, a huge number is likely measured.
_ROUNDED = re.compile(r"-?\d(?:(?P<long>[.,]\d{4,14})E\+(?:1[1-9]|[2-9]\d|\d{3})|(?:[.,]\d{1,3})?E\+(?:1[1-9]|20))")
_SERIAL = re.compile(r"[1-5]\d{4}")  # Days since 1900, which is how a date is stored.
_ERROR = re.compile(r"#{3,}|Err:\d{3}|#[¡¿]?[A-ZА-ЯÄÖÜ][A-ZА-ЯÄÖÜ/0]+[!?]")

_ASKS_FOR_A_NUMBER = re.compile(r"(?i)\b(?:fraction|ratio|proportion|probability|odds|how (?:many|much))\b|\s[=<>]|\w=")
_ASKS_FOR_A_DATE = re.compile(
    r"(?i)\b(?:dates?|datum|fecha|birthday|deadline|wann|cuándo|when (?:is|was|will|did|does|do|are|were|should)"
    r"|(?:what|which|first|last|next) (?:\w*day|month)|(?:is|was|be) (?:it )?(?:today|tomorrow|yesterday)"
    rf"|(?:day|week|month|year)s? (?:after|before|from|later|earlier|ago)|month and day|day and month|{_DIGITS})\b|yyyy"
)
_ASKS_WHAT_DATE = re.compile(r"(?i)\b(?:what|which)(?: is| was)?(?: the)? date\b")
_ASKS_FOR_A_RATIO = re.compile(r"(?i)\b(?:ratio|proportion|odds)\b")
_ASKS_FOR_A_TIME = re.compile(r"(?i)\b(?:time|when|how long|duration|clock|hours?|minutes?|seconds|hh?:mm)\b|\d:\d\d")
_ASKS_FOR_ROUNDING = re.compile(r"(?i)\b(?:scientific|notation|significant|estimate|approximate|roughly)|\de[-+]?\d")
_ASKS_FOR_A_MEASURE = re.compile(
    r"(?i)\b(?:mass|energy|frequency|distance|density|pressure|atoms|molecules|electrons|photons|hz|joules|kg)\b"
)
_ORDER = re.compile(r"(?<=[.!]\s)(?:Find|Give|Compute|Calculate|Determine|Express|Simplify|Solve|State|Write)\b")
_SENTENCE_END = re.compile(r"[.!?]\s")
_log = logging.getLogger(__name__)


def warn_of_mangled(source: str, rows: list[tuple[int, str, str]]) -> None:
    """Each row is its number, its problem and a gold answer."""
    dates = [row for row in rows if _DATE.fullmatch(row[2])]
    unasked = [row for row in dates if not _asks_for_a_date(row[1])]
    kinds = {
        "a date": [] if len(unasked) < len(dates) == len(rows) else unasked,  # It may be a task of dates.
        "a time": [row for row in rows if _was_a_ratio(*row[1:])],
        "a rounded number": [row for row in rows if _was_rounded(*row[1:])],
        "a count of days": [
            row for row in rows if _SERIAL.fullmatch(row[2]) and _ASKS_WHAT_DATE.search(_question(row[1]))
        ],
        "an error": [row for row in rows if _ERROR.fullmatch(row[2])],
    }
    for kind, found in kinds.items():
        if found:
            named = ", ".join(f"row {number} ({gold})" for number, _, gold in found[:20])
            more = f" and {len(found) - 20:,} more" * (len(found) > 20)
            advice = "It is graded as it stands; if it is wrong, retype it in a text cell"
            _log.warning(
                "%s: a spreadsheet may have made %s of the gold answer in %s%s. %s", source, kind, named, more, advice
            )


def _question(problem: str) -> str:
    """The problem from its last question or first order on: the story's words say nothing of the answer."""
    story, mark, rest = problem.rpartition("?")
    if not mark and (order := _ORDER.search(problem)):
        return problem[order.start() :]
    return _SENTENCE_END.split(story)[-1] + mark + rest


def _asks_for_a_date(problem: str) -> bool:
    question = _question(problem)
    return bool(_ASKS_FOR_A_DATE.search(question)) and not _ASKS_FOR_A_NUMBER.search(question)


def _was_rounded(problem: str, gold: str) -> bool:
    if not (number := _ROUNDED.fullmatch(gold)):
        return False
    question = _question(problem)
    return not _ASKS_FOR_ROUNDING.search(question) and bool(number["long"] or not _ASKS_FOR_A_MEASURE.search(question))


def _was_a_ratio(problem: str, gold: str) -> bool:
    if not (time := _TIME.fullmatch(gold)):
        return False
    question = _question(problem)
    return bool(_ASKS_FOR_A_RATIO.search(question) or (time["seconds"] and not _ASKS_FOR_A_TIME.search(question)))
