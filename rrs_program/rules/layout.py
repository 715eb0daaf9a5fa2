"""Rules on letter case and format."""

import re
from collections.abc import Callable

from pydantic import NonNegativeInt, PositiveInt
from pydantic_core import from_json

from rrs_program.errors import InputError
from rrs_program.rules.rule import Phrase, Rule
from rrs_program.rules.spelling import library

_BULLET = re.compile(r"(?m)^[ \t]*+[-*•+][ \t]++(?![-* \t]*$)")
_BLANK_LINE = re.compile(r"\n[ \t\r]*+\n")
_CASE_MATTERS = re.compile(r"://|`|\\[A-Za-z]")
"""In a link, code or LaTeX, another case is another value."""
_FENCED = re.compile(r"(?s)```\w*[ \t]*\n(.*?)```")


@library
def lowercase(*, on: str | None = None) -> Rule:
    """No capital letter."""
    return _in_case(str.lower, "It has capital letters.", "Use lowercase letters only.", on)


@library
def uppercase(*, on: str | None = None) -> Rule:
    """No small letter."""
    return _in_case(str.upper, "It has lowercase letters.", "Use CAPITAL letters only.", on)


def _in_case(convert: Callable[[str], str], found: str, demand: str, on: str | None) -> Rule:
    def fault(text: str, _: object) -> str:
        return "" if convert(text) == text else found

    def edit(text: str) -> str:
        return text if _CASE_MATTERS.search(text) else convert(text)

    return Rule(demand, fault, on, edit=edit, edit_order=2)


@library
def bullets(count: NonNegativeInt, *, on: str | None = None) -> Rule:
    """Exactly so many lines start with a bullet: `-`, `*`, `+` or `•`."""

    def fault(text: str, _: object) -> str:
        found = len(_BULLET.findall(text))
        return "" if found == count else f"It has {found} bullet points."

    return Rule(f'Write exactly {count} bullet points in all, each on a line that starts with "* ".', fault, on)


@library
def paragraphs(count: PositiveInt, *, separator: Phrase | None = None, on: str | None = None) -> Rule:
    """Exactly so many paragraphs, with a blank line or else the separator between them."""

    def fault(text: str, _: object) -> str:
        parts = text.split(separator) if separator else _BLANK_LINE.split(text)
        found = sum(bool(part.strip()) for part in parts)
        return "" if found == count else f"It has {found} such parts."

    between = f"a line of {separator}" if separator else "a blank line"
    return Rule(f"Write exactly {count} parts, with {between} between one and the next, and nowhere else.", fault, on)


@library
def valid_json(*, on: str | None = None) -> Rule:
    """It is JSON, and nothing else."""

    def fault(text: str, _: object) -> str:
        try:
            from_json(text, allow_inf_nan=False)
        except ValueError as error:
            return f"It is not JSON: {error}."
        return ""

    def edit(text: str) -> str:
        blocks = _FENCED.findall(text)
        return blocks[0].strip() if len(blocks) == 1 else text

    return Rule("Write nothing but valid JSON.", fault, on, edit=edit, edit_order=-1)


@library
def matches(
    pattern: Phrase,
    *,
    at_least: NonNegativeInt | None = None,
    at_most: NonNegativeInt | None = None,
    demand: str = "",
    on: str | None = None,
) -> Rule:
    """The regular expression is found in it: by default, at least once. `demand` says that in words, for the model."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"the rule matches: {pattern!r:.200} is no regular expression ({error})") from None
    least = int(at_most is None) if at_least is None else at_least
    if at_most is not None and at_most < least:
        raise InputError(f"the rule matches: at_most ({at_most}) is below at_least ({least})")

    def fault(text: str, _: object) -> str:
        found = len(compiled.findall(text))
        if found < least:
            return f"It has {found} of the {least} that are needed." if least > 1 else "Something is missing."
        if at_most is not None and found > at_most:
            return f"It has {found}, and may have {at_most}."
        return ""

    return Rule(demand or f"This is about the regular expression {pattern}", fault, on)
