"""Find each output's text between its tags, where the reasoning and the texts themselves may mention those tags."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from rrs_program.tasks.outputs import Verbatim

_CDATA_START, _CDATA_END = "<![CDATA[", "]]>"
_SECTION = re.compile(r"<!\[CDATA\[(.*?)\]\]>", re.S)
_LONGEST_TAG = 40


class Tag(NamedTuple):
    name: str
    opens: bool
    start: int
    end: int
    leads: bool
    """Whether it starts a line or follows a closing tag, as a real opening does and a mention seldom does."""


def texts_in(reply: str, names: Collection[str]) -> dict[str, str | None]:
    """The last text of each name, or None for one that was begun and has no clear extent.

    It reads from the end, and passes over whatever stands inside a text.
    """
    tags = _tags(reply, names)
    found: dict[str, str | None] = {}
    unopened: set[str] = set()
    at = len(tags) - 1
    last_opening = None
    while at >= 0 and len(found) < len(names):
        tag = tags[at]
        if tag.opens and tag.leads and tag.name not in found:
            text = reply[tag.end : tags[at + 1].start] if last_opening == at + 1 else ""
            found[tag.name] = text if text.endswith("\n") else None  # A model may forget a close, and go on.
            last_opening = at
        elif not tag.opens and tag.name not in unopened:
            opening = _opening_of(tags, at)
            if opening is None:
                unopened.add(tag.name)
            else:
                if tag.name not in found:
                    text = _content(reply[tags[opening].end : tag.start])
                    found[tag.name] = None if _is_in_doubt(reply, tags, opening) else text
                at = last_opening = opening
        at -= 1
    return found


def unfinished_text(reply: str, names: Collection[str]) -> str | None:
    """What follows the last tag, if that opens a text, or closes one just before the reply's end.

    A reply that has opened one tag twice is not about to end.
    """
    tags = _tags(reply, names)
    opened = [tag.name for tag in tags if tag.opens and tag.leads]
    if not tags or len(set(opened)) < len(opened):
        return None
    rest = reply[tags[-1].end :]
    return rest if tags[-1].opens or len(rest) < _LONGEST_TAG else None


def verbatim(text: str) -> str:
    """A text in XML's own quotation, inside which nothing is markup."""
    return _CDATA_START + text.replace(_CDATA_END, f"]]{_CDATA_END}{_CDATA_START}>") + _CDATA_END


def _tags(reply: str, names: Collection[str]) -> list[Tag]:
    either = "|".join(map(re.escape, names))
    pattern = rf"<!\[CDATA\[.*?(?:\]\]>|\Z)|<(/?)({either})(?: +[\w:-]+=\"[^\"<>]{{0,200}}\")* ?(/?)>"
    tags: list[Tag] = []
    depths: Counter[str] = Counter()
    for match in re.finditer(pattern, reply, re.S):
        closes, name, is_empty = match.groups()
        if not name:
            continue
        previous = tags[-1] if tags else None
        before = reply[previous.end if previous else 0 : match.start()]
        follows_close = not before.strip() and (previous is None or not previous.opens)
        if closes and previous and previous.name == name:
            if before == " and " and previous.opens:  # The request's own words.
                tags.pop()
                depths[name] -= 1
                continue
            if follows_close and depths[name] <= 0:  # A closing tag said twice.
                continue
        leads = follows_close or before.rstrip(" \t").endswith("\n")
        tags.append(Tag(name, not closes, match.start(), match.end(), leads))
        if is_empty and not closes:
            tags.append(Tag(name, False, match.end(), match.end(), False))
        else:
            depths[name] = max(0, depths[name] + (-1 if closes else 1))
    return tags


def _opening_of(tags: list[Tag], close: int) -> int | None:
    """The nearest unclosed opening that leads, or else the nearest. A whole pair before it ends the search."""
    nearest = None
    inner_closes = 0
    outermost = None
    for at in range(close - 1, -1, -1):
        tag = tags[at]
        if tag.name != tags[close].name:
            continue
        if not tag.opens:
            if nearest is not None:
                break
            inner_closes += 1
        elif inner_closes:
            inner_closes -= 1
            outermost = at
        elif tag.leads:
            return at
        elif nearest is None:
            nearest = at
    return outermost if nearest is None else nearest  # With no unclosed opening, the text mentions its own close.


def _is_in_doubt(reply: str, tags: list[Tag], opening: int) -> bool:
    """Whether an opening may as well be a mention: inside a text of its name, or in a remark after one."""
    tag = tags[opening]
    if tag.leads:
        previous = tags[opening - 1] if opening else None
        return previous is not None and previous.name == tag.name and previous.opens and previous.leads
    is_announced = reply[: tag.start].rstrip(" *").endswith(":")
    return not is_announced and any(other.name == tag.name and other.leads for other in tags[:opening])


def _content(text: str) -> str:
    bare = text.strip()
    if bare.startswith(_CDATA_START) and not _SECTION.sub("", bare):
        return Verbatim("".join(_SECTION.findall(bare)))
    return text
