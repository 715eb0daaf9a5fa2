"""Problems from any source, as `dspy.Example`s."""

import hashlib
import json
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from datetime import date
from itertools import chain, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rrs_program.errors import InputError
from rrs_program.evaluation.data import livecodebench
from rrs_program.evaluation.data.columns import USUAL, Layout, column_names
from rrs_program.evaluation.data.mangled import NUMBERS_AS_WRITTEN, Gold, require_intact
from rrs_program.evaluation.data.sources import Source, find_source
from rrs_program.evaluation.data.tables import Row

if TYPE_CHECKING:
    import dspy

    from rrs_program.tasks import Task

Numbered = Iterator[tuple[int, dict[str, Any]]]


def load_problems(
    source: str | Path,
    *,
    signature: "str | type[dspy.Signature] | None" = None,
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
    trust_gold: bool = False,
) -> "list[dspy.Example]":
    """Read a benchmark's name, `NAME=PATH`, a file or a Hub dataset.

    >>> load_problems("practice", limit=1)[0].gold
    '5'

    Examples have `id` and `benchmark`. With a `signature`, and for a built-in task, they have its fields. Else the one
    input is `problem`, beside `kind` ("math" or "code") and `gold`, and for code `public_tests`.
    `release`, `since` and `until` select from LiveCodeBench; both days are included.
    `trust_gold` takes gold answers as they stand, though they look as if a spreadsheet had changed them.
    """
    problems = read_problems(**locals())
    import dspy  # Seconds to import, which `rrs data` and a refused file need not wait for.

    from rrs_program.tasks.builtin import KINDS, file_of

    if signature is None and (kind := problems[0]["kind"]) in KINDS:
        signature = file_of(kind).Signature
    inputs = ["problem"] if signature is None else dspy.ensure_signature(signature).input_fields
    return [dspy.Example(fields).with_inputs(*inputs) for fields in problems]


def read_problems(source: str | Path, *, limit: int | None = None, **options: Any) -> list[dict[str, Any]]:
    """`load_problems`, as plain dictionaries."""
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}")
    read = list(islice(_problems(source, options), limit))
    as_written = [(number, ChainMap(fields.pop(NUMBERS_AS_WRITTEN, {}), fields)) for number, fields in read]
    if find_source(source).benchmark.own and not options.get("trust_gold"):
        _require_intact_gold(str(source), as_written, options.get("signature"))
    return [fields for _, fields in read]


def _require_intact_gold(source: str, rows: Sequence[tuple[int, Mapping[str, Any]]], signature: Any) -> None:
    task = None if signature is None else _task(signature)
    inputs = task.inputs if task else ["problem"]
    for name in task.outputs if task else ["gold"]:
        about = f"{name} {task.outputs[name].json_schema_extra}" if task else ""
        golds = [
            Gold(number, " ".join(str(row.get(each)) for each in inputs), row[name])
            for number, row in rows
            if isinstance(row.get(name), str)
        ]
        require_intact(source, golds, about, task.instructions if task else "")


def fingerprint(example: "dspy.Example") -> str:
    """A hash of all that determines a problem and its grade, private tests included, wherever it was read from."""
    fields = [example.get(name) for name in ("benchmark", "id", "kind", "problem", "gold", "error", "unit")]
    tests = [list(map(astuple, example.get("public_tests") or ())), example.get("private_tests")]
    tests += [example.input_fields, example.other_fields] if "input_fields" in example else []
    return hashlib.sha256(json.dumps([fields, tests], sort_keys=True).encode()).hexdigest()


def _problems(location: str | Path, options: dict[str, Any]) -> Numbered:
    source = find_source(location)
    chosen = {role: options.get(f"{role}_column") for role in USUAL}
    if source.benchmark.kind and source.path and not _is_builtin(source, chosen, options):
        source = source.as_own()
    signature = options.get("signature")
    own_id = signature is not None and "id" in _task(signature).signature.fields  # It need not name the problem.
    seen: dict[str, int] = {}
    reader = _by_fields if signature is not None or source.benchmark.kind else _by_roles
    for number, fields in reader(source, chosen, options):
        if not own_id and seen.setdefault(name := fields["id"], number) != number:
            raise InputError(
                f"{source}: row {number}: the id {name!r} repeats row {seen[name]}; mend it, or give --id-column"
            )
        yield number, fields


def _is_builtin(source: Source, chosen: dict[str, str | None], options: dict[str, Any]) -> bool:
    """A user's file may only happen to be named like a built-in task."""
    from rrs_program.tasks.builtin import file_of

    if chosen["problem"] or chosen["gold"] or options.get("signature") is not None:
        return False
    needed = file_of(source.benchmark.kind).COLUMNS
    row = next(_rows(source, {*needed, *USUAL["problem"], *USUAL["gold"]}, options))[1]
    return set(needed) <= row.keys() or not all(row.keys() & USUAL[role] for role in ("problem", "gold"))


def _task(signature: Any) -> "Task":
    from rrs_program.tasks import Task

    return Task(signature)


def _rows(source: Source, wanted: set[str], options: dict[str, Any]) -> Iterator[tuple[int, Row]]:
    rows = source.rows(wanted, **{name: options.get(name) for name in ("split", "config", "encoding")})
    if (first := next(rows, None)) is None:
        raise InputError(f"{source}: has no problems")
    return chain([first], rows)


def _by_fields(source: Source, chosen: dict[str, str | None], options: dict[str, Any]) -> Numbered:
    from rrs_program.evaluation.data.fields import Builtin, Fields

    signature = options.get("signature")
    layout = Builtin(source, chosen) if signature is None else Fields(source, _task(signature), chosen)
    rows = _rows(source, layout.wanted, options)
    if isinstance(layout, Fields):
        rows, again = tee(rows)
        layout.rows = (row for _, row in again)
    for index, (number, row) in enumerate(rows):
        yield number, layout.read(row, index, f"{source}: row {number}")


def _by_roles(source: Source, chosen: dict[str, str | None], options: dict[str, Any]) -> Numbered:
    """Mathematics and LiveCodeBench: a problem, and its gold answer or tests."""
    names = column_names(**chosen)
    release, since, until = map(options.get, ("release", "since", "until"))
    first_day = livecodebench.day(since, "--since") if since else date.min
    last_day = livecodebench.day(until, "--until") if until else date.max
    version = None if release is None else livecodebench.release_number(release)
    if version and not source.path and source.benchmark.name == "livecodebench":
        options, version = options | {"config": f"release_v{version}"}, None
    rows = _rows(source, {livecodebench.TESTS, *(name for group in names.values() for name in group)}, options)
    layout = Layout(source, names, *(first := next(rows)))
    rows = chain([first], rows)
    if layout.has_options:
        rows, again = tee(rows)
        layout.study_options(row for _, row in again)
    # One command can name several sources, so a release or a window passes over those that it cannot apply to.
    if layout.coding and version:
        rows = livecodebench.in_release(rows, version, str(source))

    found = False
    for index, (number, row) in enumerate(rows):
        where = f"{source}: row {number}"
        if layout.coding and (since or until) and not first_day <= livecodebench.contest_day(row, where) <= last_day:
            continue
        found = True
        yield number, layout.read(row, index, where)
    if not found:
        raise InputError(f"{source}: has no problems between those dates")
