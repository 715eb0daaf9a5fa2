r"""LaTeX typed into JSON with single backslashes, so that `\frac` reads as a form feed and "rac".

In these patterns `\t`, `\n`, `\r` and `\f` are the control characters, so each spells the command that it finds.
"""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any

from rrs_program.errors import InputError

DOUBLE = "in JSON, each backslash of LaTeX must be doubled"
# Commands that leave no word behind.
_PLAIN = (
    r"\x08(?:[a-z]{2,20}|f)|\f(?:rac|orall|box|lat|rown|rak|ootnote|ramebox)"
    r"|\r(?:ight(?:arrow|left[a-z]+|harpoon[a-z]+)?|ho|angle|floor|ceil|aisebox)"
    r"|\n(?:abla|ot(?:in)?|[lg]eq(?:slant)?|gtr|ewline|onumber|oindent|su[bp]seteq|[Rr]ightarrow|[ns]?[ew]arrow)"
    r"|\t(?:imes|heta|herefore|riangle(?:left|right|down|q)?|ilde|hinspace"
    r"|ext(?:bf|it|rm|tt|sf|sc|up|normal|color|style|degree|circled|dollar|su(?:per|b)script))"
)
# Commands that leave a word or a variable, which may as well follow a real tab or line break.
_WORDS = (
    r"\n(?:e[qg]?|u|i|mid|less|sim|cong|parallel|exists)|\t(?:op?|a[ug]|anh?|ext|t|frac|binom)"
    r"|\r(?:m|brace|brack|[vV]ert|times)"
)
_COMMAND = re.compile(rf"(?=[\x08-\r])(?:(?P<plain>{_PLAIN})|{_WORDS})(?![A-Za-z])")
_WITH_ARGUMENT = re.compile(
    r"\t(?:(?:ext|frac|binom) ?\{|o [-+]?\d|au(?:\b(?![\t\n])|_[\d{])|anh?(?:[(^{]| [xyA-C]\b))"
)
_OPERAND = r" ?(?:-?\d|[\\$]|-?[A-Za-z]\b)"
_WITH_OPERAND = re.compile(rf"(?:\n(?:e[qg]?|mid)|\t(?:o|anh?|frac))(?![A-Za-z]){_OPERAND}")
_ENDS_A_TERM = re.compile(rf"{_OPERAND}|[_^}}]|\Z")
_log = logging.getLogger(__name__)


def with_backslashes(
    source: object, rows: Iterator[tuple[int, dict[str, Any]]], columns: frozenset[str]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Pass the rows on. Refuse one whose LaTeX was surely read as escapes, and warn of one where it may have been."""
    doubts = 0
    for number, row in rows:
        for name in filter(columns.__contains__, row):
            if found := _worst(row[name]):
                sure, command = found
                cause = f"row {number}: {json.dumps(command)[1:-1]} in {name!r} reads as a control character"
                if sure:
                    raise InputError(f"{cause}: {DOUBLE}")
                if (doubts := doubts + 1) <= 20:
                    _log.warning("%s: %s; if that is not meant, %s", source, cause, DOUBLE)
        yield number, row


def _worst(cell: Any) -> tuple[bool, str] | None:
    if isinstance(cell, str):
        return None if cell.isprintable() else max(_commands(cell), key=lambda found: found[0], default=None)
    members = cell.values() if isinstance(cell, dict) else cell if isinstance(cell, list) else ()
    return max(filter(None, map(_worst, members)), default=None)


def _commands(text: str) -> Iterator[tuple[bool, str]]:
    """Each likely command, after whether it is sure. A line break never is, nor anything in a text with backslashes."""
    doubled, several = "\\" in text, {mark for mark in "\t\n" if text.count(mark) > 1}
    for match in _COMMAND.finditer(text):
        (start, end), mark = match.span(), match[0][0]
        before = text[max(start - 80, 0) : start].rpartition("\n")[2]
        indents = mark == "\t" and not before.strip() and (start > 0 or "\n" in several)
        if not match["plain"] and (before.endswith("\r") or (indents and not text.startswith("{", end))):
            continue  # A Windows line break, or indented code.
        if match["plain"] or _WITH_ARGUMENT.match(text, start):
            yield not doubled and mark != "\n", match[0]
        elif (
            mark == "\r"
            or start == 0
            or before.endswith((" ", "(", "^", "_"))  # A real tab or line break seldom follows these.
            or (before.count("$") % 2 and re.match(r"[^$\n]*\$(?!\d)", text[end : end + 80]))
            or _WITH_OPERAND.match(text, start)
            or (mark not in several and _ENDS_A_TERM.match(text, end))
        ):
            yield False, match[0]
