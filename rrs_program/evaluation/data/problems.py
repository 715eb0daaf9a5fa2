"""Problems from any source, as `dspy.Example`s."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import astuple
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rrs_program.errors import InputError
from rrs_program.evaluation.data import livecodebench
from rrs_program.evaluation.data.columns import USUAL, Layout, column_names
from rrs_program.evaluation.data.sources import find_source

if TYPE_CHECKING:
    import dspy


def load_problems(
    source: str | Path,
    *,
    limit: int | None = None,
    problem_column: str | None = None,
    gold_column: str | None = None,
    id_column: str | None = None,
    split: str | None = None,
    config: str | None = None,
    release: str | int | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    encoding: str | None = None,
) -> "list[dspy.Example]":
    """Read a benchmark's name, `NAME=PATH`, a file or a Hub dataset. `problem` is each example's one input.

    >>> load_problems("practice", limit=1)[0].gold
    '5'

    Examples also have `id`, `benchmark`, `kind` ("math" or "code") and `gold`, and for code `public_tests`.
    `release`, `since` and `until` select from LiveCodeBench; both days are included.
    """
    problems = read_problems(**locals())
    import dspy  # Seconds to import, which `rrs data` and a refused file need not wait for.

    return [dspy.Example(**fields).with_inputs("problem") for fields in problems]


def read_problems(source: str | Path, *, limit: int | None = None, **options: Any) -> list[dict[str, Any]]:
    """`load_problems`, as plain dictionaries."""
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}")
    return list(islice(_problems(source, options), limit))


def fingerprint(example: "dspy.Example") -> str:
    """A hash of all that determines a problem and its grade, private tests included, wherever it was read from."""
    fields = [example.get(name) for name in ("benchmark", "id", "kind", "problem", "gold", "error", "unit")]
    tests = [list(map(astuple, example.get("public_tests") or ())), example.get("private_tests")]
    return hashlib.sha256(json.dumps([fields, tests]).encode()).hexdigest()


def _problems(location: str | Path, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    source = find_source(location)
    names = column_names(**{role: options.get(f"{role}_column") for role in USUAL})
    config, release, since, until = map(options.get, ("config", "release", "since", "until"))
    first_day = livecodebench.day(since, "--since") if since else date.min
    last_day = livecodebench.day(until, "--until") if until else date.max
    version = None if release is None else livecodebench.release_number(release)
    if version and not source.path and source.benchmark.name == "livecodebench":
        config, version = f"release_v{version}", None
    wanted = {livecodebench.TESTS, *(name for group in names.values() for name in group)}
    rows = source.rows(wanted, split=options.get("split"), config=config, encoding=options.get("encoding"))

    if (first := next(rows, None)) is None:
        raise InputError(f"{source}: has no problems")
    rows = chain([first], rows)
    layout = Layout(source, names, *first)
    # One command can name several sources, so a release or a window passes over those that it cannot apply to.
    if layout.coding and version:
        rows = livecodebench.in_release(rows, version, str(source))

    seen: dict[str, int] = {}
    for index, (number, row) in enumerate(rows):
        where = f"{source}: row {number}"
        if layout.coding and (since or until) and not first_day <= livecodebench.contest_day(row, where) <= last_day:
            continue
        fields = layout.read(row, index, where)
        if earlier := seen.get(fields["id"]):
            raise InputError(f"{where}: the id {fields['id']!r} repeats row {earlier}; mend it, or give --id-column")
        seen[fields["id"]] = number
        yield fields
    if not seen:
        raise InputError(f"{source}: has no problems between those dates")
