"""Gold answers that a spreadsheet may have changed: a fraction into a date, or a long number into a rounded one."""

import logging
import re

_MONTH = (
    r"(?:jan|ene|gen|feb|f[eé]v|m[aä]r|mrz|a[pbv]r|ma[iyg]|mei|ju[nli]|giu|lug|aug|ago|ao[uû]|se[pt]|o[ckt]t|nov|d[eéi][cz])"
    r"(?:r?uary?|ch|il|ust|t?ember|ober|[zrsitye]l?)?\.?"
)
_DATE = re.compile(
    rf"(?i)\d\d?\.?[ /-]?{_MONTH}(?:[ /-]\d{{2,4}})?|{_MONTH}[ /-]\d\d?|\d\d?月\d\d?日"
    r"|(?:\d\d?([./-])\d\d?\1(?:19|20)?\d\d|(?:19|20)\d\d([./-])\d\d?\2\d\d?)(?:[ T]0?0:00(?::00)?)?"
)
_ASKS_FOR_A_DATE = re.compile(
    r"(?i)\b(?:dates?|datum|fecha|(?:what|which) day|when (?:is|was|will|did|does)|birthday|deadline|calendar|today|"
    r"tomorrow|yesterday|january|february|march|april|june|july|august|september|october|november|december)\b|yyyy"
)
# A cell of the usual width keeps six figures, from 12 digits on. People write fewer, and seldom with `E+`.
_ROUNDED = re.compile(r"-?\d[.,]\d{4,5}E\+(?:1[1-9]|[2-9]\d)")
_log = logging.getLogger(__name__)


def warn_of_mangled(source: str, rows: list[tuple[int, str, str]]) -> None:
    """Each row is its number, its problem and a gold answer."""
    dates = [(number, problem, gold) for number, problem, gold in rows if _DATE.fullmatch(gold)]
    if len(dates) == len(rows) and any(_ASKS_FOR_A_DATE.search(problem) for _, problem, _ in rows):  # A task of dates.
        dates = []
    kinds = {
        "a date": [row for row in dates if not _ASKS_FOR_A_DATE.search(row[1])],
        "a rounded number": [row for row in rows if _ROUNDED.fullmatch(row[2])],
    }
    for kind, found in kinds.items():
        if found:
            named = ", ".join(f"row {number} ({gold})" for number, _, gold in found[:20])
            more = f" and {len(found) - 20:,} more" * (len(found) > 20)
            advice = "It is graded as it stands; if it is wrong, retype it in a text cell"
            _log.warning(
                "%s: a spreadsheet may have made %s of the gold answer in %s%s. %s", source, kind, named, more, advice
            )
