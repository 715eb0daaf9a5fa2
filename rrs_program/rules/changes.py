"""What a later answer has changed in the draft's data, and whether the inputs bear that out.

A rule such as "the lines add up to the total" is soonest met by changing the total. If the document itself does not
add up, that is a false value.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from rrs_program.rules.evidence import Source, date_in, number_in, words_of
from rrs_program.tasks import Values
from rrs_program.tasks.paths import leaves_in, without_numbers

_MOST_WORDS = 8
"""In a text that is a datum, and not prose."""
_UNITS = (Decimal(1), Decimal(100), Decimal("0.01"))
"""An amount may be given in cents, and a percentage as a fraction."""


@dataclass(frozen=True)
class Change:
    """In one field, or in that field of a list's items."""

    field: str
    lost: list[Any]
    gained: list[Any]


class Changes:
    def __init__(self, inputs: Values, draft: Values, later: Values):
        self._source = Source(inputs)
        self._before = _data_in(draft)
        self._outside_lists = {path for path, _ in leaves_in(draft)}
        after = _data_in(later)
        changes = [_change(field, self._before[field], after[field]) for field in self._before | after]
        self._changes = [change for change in changes if change.lost or change.gained]

    @property
    def is_extraction(self) -> bool:
        """Whether most of the draft's data stand in the inputs. Those of a single field may do so by chance."""
        found = [field for field, values in self._before.items() for value in values if self._is_given(value)]
        return len(set(found)) >= 2 and 2 * len(found) >= sum(map(len, self._before.values()))

    @property
    def made_up(self) -> str:
        """Which number or date the inputs lack, if one has taken the place of theirs or is simply new."""
        if not self._changes or not self.is_extraction:
            return ""
        for change in self._changes:
            new = [value for value in self._unfounded(change) if _is_exact(value)]
            if new:
                return f"`{change.field}` would be {new[0]}, which the input does not say"
        return ""

    @property
    def in_doubt(self) -> list[Change]:
        """Those that only a reader can judge: a value of the inputs has given way, or a new text is not in them."""
        if not self._changes:
            return []
        if self.is_extraction:
            return [c for c in self._changes if any(map(self._is_given, c.lost)) or self._unfounded(c)]
        alone = [change for change in self._changes if change.field in self._outside_lists]
        return [c for c in alone if any(_is_exact(value) and self._is_given(value) for value in c.lost)]

    def _unfounded(self, change: Change) -> list[Any]:
        """A value that the draft had worked out itself, such as a sum, may be worked out again."""
        worked_out = sum(not self._is_given(value) for value in change.lost)
        new = [value for value in change.gained if not self._is_given(value) and not _is_converted(value, change.lost)]
        return new if len(new) > worked_out else []

    def _is_given(self, value: Any) -> bool:
        return self._source.has(value)


def _data_in(values: Values) -> dict[str, list[Any]]:
    data = defaultdict(list)
    for path, value in leaves_in(values):
        is_prose = isinstance(value, str) and not 0 < len(value.split()) <= _MOST_WORDS
        if value is not None and not isinstance(value, bool) and not is_prose:
            data[without_numbers(path)].append(value)
    return data


def _change(field: str, before: list[Any], after: list[Any]) -> Change:
    """Another order or spelling is no change."""
    spelt = {_meaning(value): value for value in before + after}
    old, new = Counter(map(_meaning, before)), Counter(map(_meaning, after))
    return Change(field, [spelt[key] for key in (old - new).elements()], [spelt[key] for key in (new - old).elements()])


def _meaning(value: Any) -> Any:
    if (number := number_in(value)) is not None:
        return number
    return date_in(value) or words_of(str(getattr(value, "value", value)))


def _is_exact(value: Any) -> bool:
    return number_in(value) is not None or date_in(value) is not None


def _is_converted(value: Any, lost: list[Any]) -> bool:
    """Whether it may be a lost value in another unit, or a date that the draft gave in words."""
    if date_in(value):
        return any(isinstance(old, str) and not date_in(old) for old in lost)
    number = number_in(value)
    return number is not None and any(number * unit == number_in(old) for unit in _UNITS for old in lost)
