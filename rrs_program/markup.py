"""Tell a tag that a model uses from one that it only quotes, in Markdown's code."""

import re
from collections.abc import Iterator

_TICKS = re.compile(r"(?m)^[ \t]*+(?P<tildes>~{3,}+)|(?P<ticks>`++)|\n")
_AFTER_FENCE = re.compile(r"[\w+#-]*+[ \t\r]*+(?:\n|</|$)")


def unquoted(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """The matches that stand in no code block and no code span."""
    return (match for match, block, span in with_quoting(pattern, text) if block is None and not span)


def with_quoting(pattern: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], int | None, bool]]:
    """Each match, the start of the block that it is in, and whether it is in a span.

    Only the text before a match counts, so a stream need take nothing back.
    """
    block = None
    fence = ""
    span = ""
    at = 0
    for match in pattern.finditer(text):
        for token in _TICKS.finditer(text, at, match.start()):
            ticks = token["tildes"] or token["ticks"]
            if not ticks:
                span = ""
                continue
            is_fence = len(ticks) >= 3 and bool(_AFTER_FENCE.match(text, token.end()))
            if block is not None:
                block = None if is_fence and ticks.startswith(fence) else block
            elif span:
                span = "" if ticks == span else span
            elif is_fence:
                block = token.start()
                fence = ticks
            else:
                span = ticks
        at = match.start()
        yield match, block, bool(span)
