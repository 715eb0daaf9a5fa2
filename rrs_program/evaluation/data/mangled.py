"""Gold answers that a spreadsheet may have changed: a fraction into a date, a ratio into a time, and the like."""

import re
from typing import NamedTuple

from rrs_program.answers.options import options_of
from rrs_program.errors import InputError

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
_ASKS_FOR_A_SHARE = re.compile(r"(?i)\b(?:what|which) (?:fraction|proportion|is the (?:probability|fraction))\b")
_HOLDS_A_DATE = re.compile(r"(?i)(?<![a-z])(?:dates?|day|due|deadline|born|birth\w*|dob|when|expir\w+)(?![a-z])")
_HOLDS_A_TIME = re.compile(r"(?i)(?<![a-z])(?:time\w*|duration|when|start|end)(?![a-z])")
_NAMES_A_KIND = re.compile(r"(?i)\b(?:dates?|deadlines?|timestamps?|durations?|(?:what|the) time)\b")
_MOST_NAMED = 20
NUMBERS_AS_WRITTEN = "numbers as written"
"""Among a row's fields while it is read, since a typed number no longer shows what became of it."""


class Gold(NamedTuple):
    row: int
    problem: str
    text: str


def require_intact(source: str, golds: list[Gold], output: str = "", instructions: str = "") -> None:
    """`output` is its name and description. In instructions, a word such as "when" says nothing of it."""
    about = " ".join([output, *_NAMES_A_KIND.findall(instructions)])
    options = [option for gold in golds for option in _options_at_risk(gold)]
    faults = _faults(golds, about, "the gold answer") + _faults(options, about, "an option")
    if faults:
        raise InputError(
            f"{source}: a spreadsheet seems to have made {'; and '.join(faults)}. Retype each in a text cell or, "
            "if they are right as they stand, give --trust-gold, or load_problems(..., trust_gold=True)"
        )


def _options_at_risk(gold: Gold) -> list[Gold]:
    """Options that are all dates with a year are taken as meant, unless the question is for a number."""
    texts = options_of(gold.problem).values()
    if not texts:
        return []
    problem = gold.problem.rpartition("\nOptions:\n")[0] or gold.problem
    are_dates = all(_DATE.fullmatch(text) and re.search(r"\d{4}", text) for text in texts)
    if are_dates and not _ASKS_FOR_A_NUMBER.search(_question(problem)):
        return []
    return [Gold(gold.row, problem, text) for text in texts]


def _faults(golds: list[Gold], about: str, what: str) -> list[str]:
    kinds = {
        "a date": [] if _HOLDS_A_DATE.search(about) else _unasked_dates(golds),
        "a time": [] if _HOLDS_A_TIME.search(about) else [gold for gold in golds if _was_a_ratio(gold)],
        "a rounded number": list(filter(_was_rounded, golds)),
        "a count of days": list(filter(_was_a_date, golds)),
        "an error": [gold for gold in golds if _ERROR.fullmatch(gold.text)],
    }
    return [f"{kind} of {what} in {_named(found)}" for kind, found in kinds.items() if found]


def _named(golds: list[Gold]) -> str:
    named = ", ".join(f"row {gold.row} ({gold.text})" for gold in golds[:_MOST_NAMED])
    if len(golds) > _MOST_NAMED:
        named += f" and {len(golds) - _MOST_NAMED:,} more"
    return named


def _unasked_dates(golds: list[Gold]) -> list[Gold]:
    dates = [gold for gold in golds if _DATE.fullmatch(gold.text)]
    unasked = [gold for gold in dates if not _asks_for_a_date(gold.problem)]
    is_a_task_of_dates = len(unasked) < len(dates) == len(golds)
    return [] if is_a_task_of_dates else unasked


def _was_a_date(gold: Gold) -> bool:
    """Either one that was meant, or one that was made of a fraction."""
    if not _SERIAL.fullmatch(gold.text):
        return False
    question = _question(gold.problem)
    return bool(_ASKS_WHAT_DATE.search(question) or _ASKS_FOR_A_SHARE.search(question))


def _question(problem: str) -> str:
    """The problem from its last question or first order on: the story's words say nothing of the answer."""
    story, mark, rest = problem.rpartition("?")
    if not mark and (order := _ORDER.search(problem)):
        return problem[order.start() :]
    return _SENTENCE_END.split(story)[-1] + mark + rest


def _asks_for_a_date(problem: str) -> bool:
    question = _question(problem)
    return bool(_ASKS_FOR_A_DATE.search(question)) and not _ASKS_FOR_A_NUMBER.search(question)


def _was_rounded(gold: Gold) -> bool:
    if not (number := _ROUNDED.fullmatch(gold.text)):
        return False
    question = _question(gold.problem)
    return not _ASKS_FOR_ROUNDING.search(question) and bool(number["long"] or not _ASKS_FOR_A_MEASURE.search(question))


def _was_a_ratio(gold: Gold) -> bool:
    if not (time := _TIME.fullmatch(gold.text)):
        return False
    question = _question(gold.problem)
    return bool(_ASKS_FOR_A_RATIO.search(question) or (time["seconds"] and not _ASKS_FOR_A_TIME.search(question)))
