r"""JSON as a model writes it, read without a guess.

A model often leaves a backslash single, so that `"\frac"` would hold a form feed and `"C:\new"` a line break. There
the backslash is kept.
"""

import ast
import io
import json
import re
import tokenize
import warnings
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from typing import Any

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.S)
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|.)", re.S)
# No text means a backspace or a form feed, and after another control character these letters would be no word.
_COMMAND = re.compile(
    r"\\(?:[bf]|(?:nabla|neq|notin|newline|rho|right[a-z]*|rangle|rceil|rfloor|r[vV]ert|times|theta|tau|tfrac|tilde"
    r"|triangle|text(?:bf|it|rm|tt|sf|sc)|text(?=\{))(?![A-Za-z]))"
)
# These may as well be a line break or a tab, and count only after a space or beside other LaTeX.
_SHORT_COMMAND = re.compile(r"\\(?:n(?:e|u|i|ot|eg|mid)|t(?:o|op|an|anh)|rm)(?![A-Za-z])")
_FORMULA = re.compile(r"\$(?!\d)[^$]*\\[^$]*\$")
_DRIVE = re.compile(r'\b[c-hC-H]:\\(?![\\"]|u[0-9a-f]{4})')
_BEFORE_A_WORD = re.compile(r"\\[nrt][a-z]")
_LONGEST_LITERAL = 100_000


def load(text: str, keep_digits: bool = False) -> Any:
    """JSON, or a literal of Python. Anything else is a `ValueError`.

    With `keep_digits`, a number that a float would round is given as its text.
    """
    try:
        mended = _STRING.sub(lambda string: _with_backslashes(string[0]), text) if "\\" in text else text
        return json.loads(
            mended,
            strict=False,
            object_pairs_hook=_without_repeats,
            parse_constant=_refuse,
            parse_float=_float_or_text if keep_digits else float,
        )
    except json.JSONDecodeError as error:
        return _python_literal(text, f"Input should be JSON ({error.msg}, at character {error.pos})")
    except RecursionError:
        raise ValueError("Input is nested too deeply") from None


def dump(value: Any) -> str:
    """JSON that `load` reads back, and that holds no tag."""
    text = json.dumps(value, ensure_ascii=False)
    text = re.sub(r"<(?=[/!\w])", r"\\u003c", text)
    return _STRING.sub(lambda string: _unmistakable(string[0]), text)


def _with_backslashes(string: str) -> str:
    """A JSON string, with those backslashes doubled that start no escape."""
    escapes = list(_ESCAPE.finditer(string))
    literal = {escape.start() for escape in escapes if len(escape[0]) == 2 and escape[0][1] not in "\"'\\/bfnrt"}
    literal |= {escape.start() for escape in escapes if _COMMAND.match(string, escape.start())}
    drive = _DRIVE.search(string)
    if drive and drive.start() == 1:
        literal |= {escape.start() for escape in escapes if escape[0][1] not in '"\\'}
    is_latex = bool(literal or _FORMULA.search(string))
    for escape in escapes:
        if _SHORT_COMMAND.match(string, escape.start()) and (is_latex or string[escape.start() - 1] in ' "'):
            literal.add(escape.start())
    others = [escape.start() for escape in escapes if escape.start() not in literal]
    if (literal or drive) and any(_BEFORE_A_WORD.match(string, start) for start in others):
        raise ValueError("Input should have each backslash doubled")

    def mended(escape: re.Match[str]) -> str:
        if escape.start() in literal:
            return "\\" + escape[0]
        return "'" if escape[0] == r"\'" else escape[0]

    return _ESCAPE.sub(mended, string)


def _unmistakable(string: str) -> str:
    """Where a real control character would be taken for a backslash and a letter, it is written by its number."""
    with suppress(ValueError):
        if _with_backslashes(string) == string:
            return string

    def by_number(escape: re.Match[str]) -> str:
        character = json.loads(f'"{escape[0]}"')
        return f"\\u{ord(character):04x}"

    return _ESCAPE.sub(by_number, string).replace(":", r"\u003a")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) != value:
            raise ValueError(f"Input gives {key!r} two values")
    return members


def _float_or_text(number: str) -> float | str:
    return float(number) if Decimal(repr(float(number))) == Decimal(number) else number


def _refuse(constant: str) -> None:
    raise ValueError(f"Input should hold no {constant}")


def _python_literal(text: str, cause: str) -> Any:
    """Single quotes, `True`, `None` and a last comma leave no doubt. Backslashes and a missing comma do."""
    text = text.strip()
    if "\\" in text or len(text) > _LONGEST_LITERAL or not text.startswith(("[", "{", "(")):
        raise ValueError(cause)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval")
        value = ast.literal_eval(tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Dict) and len({ast.dump(key) for key in node.keys if key}) < len(node.keys):
                raise ValueError(cause)
        kinds = [token.type for token in tokenize.generate_tokens(io.StringIO(text).readline)]
        kinds = [kind for kind in kinds if kind not in (tokenize.NL, tokenize.COMMENT)]
        if (tokenize.STRING, tokenize.STRING) in pairwise(kinds):
            raise ValueError(cause)
        return json.loads(json.dumps(value, allow_nan=False))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(cause) from None
