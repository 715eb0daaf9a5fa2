"""Sample a run into blinded sheets for people."""

import csv
import random
import re
from collections.abc import Collection
from dataclasses import dataclass
from html import escape
from itertools import chain, count, zip_longest
from pathlib import Path

from rrs_program.errors import InputError
from rrs_program.evaluation.runs import Result, Run, replace_file
from rrs_program.evaluation.study import scales, study_records
from rrs_program.evaluation.study.blinding import CRITIQUE, REASONING, Item, blinded
from rrs_program.evaluation.study.standard import Standard
from rrs_program.evaluation.study.study_records import KeyEntry

HEADINGS = {
    "coherence": "coherence (1-5)",
    "completeness": "completeness (1-5)",
    "answer_correct": "answer_correct (yes/no)",
    "found_error": "found_error (yes/no)",
}
MARKS = {REASONING: ("coherence", "completeness", "answer_correct"), CRITIQUE: ("found_error",)}
# The reference answer comes after the reasoning has been rated.
_COLUMNS = {
    REASONING: ("problem", "reasoning", "final_answer", *MARKS[REASONING][:2], "reference_answer", "answer_correct"),
    CRITIQUE: ("problem", "reference_answer", "draft", "draft_answer", "critique", "found_error"),
}
_GUIDE = {
    "coherence": scales.COHERENCE,
    "completeness": scales.COMPLETENESS,
    "answer_correct": "yes if the final answer matches the reference answer or, with none, solves the problem; else no",
    "found_error": f"each draft's answer is wrong or missing: {scales.FOUND_ERROR}",
}
_FILES = {REASONING: "reasoning", CRITIQUE: "critiques"}

# Excel's cell holds 32,767 UTF-16 units, and a character may take two.
_CELL = re.compile(r"(?s).{1,16000}\Z|.{8000,16000}\n|.{16000}")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# A spreadsheet that expects another separator starts cells at these places, quotes or no quotes.
_INNER_FORMULA = re.compile(r"(?<=[\n\t;,])(?=\"*[=+@-])")
# No vowels, so that no id spells a word or a month; no digits, so that none becomes a number.
_LETTERS = "bcdfghjkmnpqrstvwxz"


@dataclass(frozen=True)
class Export:
    problems: int
    eligible: int
    sheets: dict[str, tuple[Path, int]]
    """By question: the sheet, and its number of rows."""
    key: Path


def export_sheets(
    run: Run,
    folder: Path | None = None,
    *,
    problems: int = 50,
    seed: int = 0,
    methods: Collection[str] = (),
    separator: str = ",",
) -> Export:
    """Write a sheet for the blind ratings, and one for the critiques. The key stays in the run's folder."""
    results, sampled, eligible = _sample(run, problems, seed, methods)
    entries: dict[str, KeyEntry] = {}
    rows: dict[str, dict[str, Item]] = {question: {} for question in MARKS}
    for result, items in blinded(run, results):
        for item in filter(None, map(items.get, MARKS)):
            name = "".join(random.Random(f"{seed} {item.digest}").choices(_LETTERS, k=10))
            about = result.model_dump(include={"benchmark", "problem_id"})
            entry = KeyEntry(item=name, question=item.question, digest=item.digest, results=[], **about)
            entries.setdefault(name, entry).results.append(result.key)
            rows[item.question][name] = item
    if not entries:
        raise InputError(f"{run.folder} has no transcripts of the sampled problems")

    key = run.folder / study_records.KEY
    with study_records.writing(key):
        folder = folder or next(path for n in count(1) if not (path := run.folder / f"sheets-{n}").exists())
        paths = {question: folder / f"{_FILES[question]}.csv" for question in rows if rows[question]}
        for path in chain.from_iterable((path, path.with_suffix(".html")) for path in paths.values()):
            if path.exists():
                raise InputError(f"{path} exists, and may hold someone's ratings: give another --out")
        folder.mkdir(parents=True, exist_ok=True)
        # The key first, and only ever added to: no sheet exists that it cannot explain.
        lines = (entry.model_dump_json() for entry in [*study_records.key_entries(run), *entries.values()])
        replace_file(key, dict.fromkeys(lines))
        for question, path in paths.items():
            # The ids are random, so their order is a shuffle, and one that sorting by id cannot undo.
            shuffled = dict(sorted(rows[question].items()))
            _write_sheet(path, _COLUMNS[question], shuffled, separator)
            _write_page(path.with_suffix(".html"), question, shuffled)
    return Export(sampled, eligible, {question: (path, len(rows[question])) for question, path in paths.items()}, key)


def _sample(run: Run, problems: int, seed: int, methods: Collection[str]) -> tuple[list[Result], int, int]:
    """One sample of each chosen problem, with every method's result for it."""
    results, standard = study_records.graded_results(run), Standard.of(run)
    arms = sorted({result.arm for result in results})
    if unknown := set(methods).difference(arms):
        raise InputError(f"{run.folder} has no results of {min(unknown)!r}: choose from {', '.join(arms)}")
    results = [result for result in results if not methods or result.arm in methods]
    wrong: dict[tuple[str, str], set[int]] = {}
    for result in results:
        if not standard.right(result):
            wrong.setdefault((result.benchmark, result.problem_id), set()).add(result.sample)
    if not wrong:
        raise InputError(f"no method was wrong on any problem of {run.folder}, so there is nothing to sample")
    # A draw for each problem, so that a larger sample holds the smaller one.
    draws = {problem: random.Random(repr((seed, problem))) for problem in sorted(wrong)}
    chosen = sorted(draws, key=lambda problem: draws[problem].random())[:problems]
    units = {(*problem, draws[problem].choice(sorted(wrong[problem]))) for problem in chosen}
    return sorted((r for r in results if r.key[:3] in units), key=lambda r: (r.key[:3], r.arm)), len(chosen), len(wrong)


def cells(text: str) -> list[str]:
    """Text as cells that a spreadsheet shows as text: not run as a formula, read as a date, or cut short."""
    parts = _CELL.findall(_INNER_FORMULA.sub("\u200b", _printable(text)))
    return [part if part[0].isalpha() else f"'{part}" for part in parts]


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def _write_sheet(path: Path, columns: tuple[str, ...], items: dict[str, Item], separator: str) -> None:
    table = [["item", *items]]
    for column in columns:
        if column in HEADINGS:
            table.append([HEADINGS[column]])
            continue
        # The label keeps an answer such as -3 or 1/2 as text, with no apostrophe to mistake for a prime.
        label = "Answer: " if column.endswith("_answer") else ""
        parts = zip_longest(*(cells(label + item.texts[column]) for item in items.values()), fillvalue="")
        table += [[f"{column} (part {n})" if n > 1 else column, *part] for n, part in enumerate(parts, 1)]
    # Without the byte-order mark, Excel does not take the file for UTF-8.
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL)
        writer.writerows(zip_longest(*table, ["rater"], ["comment"], fillvalue=""))


def _write_page(path: Path, question: str, items: dict[str, Item]) -> None:
    """The instructions, and the same texts to read at length, since a spreadsheet shows only a cell's first lines."""

    def section(column: str, text: str) -> str:
        title, body = column.replace("_", " ").capitalize(), f"<pre>{escape(_printable(text))}</pre>"
        if column == "reference_answer":
            return f"<details><summary>{title}</summary>{body}</details>"
        return f"<h3>{title}</h3>{body}"

    with path.open("x", encoding="utf-8") as file:
        file.write(
            '<!doctype html><html lang="en"><meta charset="utf-8"><title>Texts to rate</title>'
            "<style>body{font:16px/1.5 system-ui;max-width:50em;margin:2em auto;padding:0 1em}"
            "pre{white-space:pre-wrap;overflow-wrap:anywhere}h2{border-top:2px solid;margin-top:2em}</style>"
            f"<h1>Texts to rate</h1><p>Put your marks in {escape(path.stem)}.csv, in the row with the same item. Write "
            "your name once in the column <b>rater</b>, leave a mark blank to skip it, and save it as CSV.</p><ul>"
            + "".join(f"<li><b>{mark}</b>: {escape(_GUIDE[mark])}</li>" for mark in MARKS[question])
            + "</ul>\n"
        )
        for name, item in items.items():
            sections = (section(column, item.texts[column]) for column in _COLUMNS[question] if column in item.texts)
            file.write(f"<h2>{name}</h2>{''.join(sections)}\n")
