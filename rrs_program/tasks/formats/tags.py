"""Find each output's text between its tags, where the reasoning and the texts themselves may mention those tags."""

import re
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


def texts_in(reply: str, names: Collection[str]) -> dict[str, str]:
    """The last text of each name. It reads from the end, and passes over whatever stands inside a text."""
    tags = _tags(reply, names)
    found: dict[str, str] = {}
    unopened: set[str] = set()
    at = len(tags) - 1
    last_opening = None
    while at >= 0:
        tag = tags[at]
        if not tag.opens and tag.name not in unopened:
            opening = _opening_of(tags, at)
            if opening is None:
                unopened.add(tag.name)
            else:
                found.setdefault(tag.name, _content(reply[tags[opening].end : tag.start]))
                at = last_opening = opening
        elif tag.leads and tag.opens and last_opening == at + 1 and tag.name not in found:
            text = reply[tag.end : tags[at + 1].start]
            if text.endswith("\n"):  # The model forgot the close, and began the next output.
                found[tag.name] = text
                last_opening = at
        if len(found) == len(names):
            break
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
    tags: list[Tag] = []
    for match in re.finditer(rf"<!\[CDATA\[.*?(?:\]\]>|\Z)|<(/?)({either}) ?(/?)>", reply, re.S):
        closes, name, is_empty = match.groups()
        if not name:
            continue
        previous = tags[-1] if tags else None
        before = reply[previous.end if previous else 0 : match.start()]
        if closes and before == " and " and previous and previous.name == name:
            tags.pop()  # The request's own words.
            continue
        follows_close = not before.strip() and (previous is None or not previous.opens)
        if closes and follows_close and previous and previous.name == name:
            continue  # A closing tag said twice.
        leads = follows_close or before.rstrip(" \t").endswith("\n")
        tags.append(Tag(name, not closes, match.start(), match.end(), leads))
        if is_empty and not closes:
            tags.append(Tag(name, False, match.end(), match.end(), False))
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


def _content(text: str) -> str:
    bare = text.strip()
    if bare.startswith(_CDATA_START) and not _SECTION.sub("", bare):
        return Verbatim("".join(_SECTION.findall(bare)))
    return text
