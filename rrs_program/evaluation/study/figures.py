"""The tables of the paper's sections 4.6 and 4.9, from a run's judgements and ratings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, product

from rrs_program.evaluation.runs import Key, Result, Run
from rrs_program.evaluation.study import study_records
from rrs_program.evaluation.study.agreement import kappa, mean_score, rate
from rrs_program.evaluation.study.blinding import CORRECTION, CRITIQUE, REASONING, blinded, questions
from rrs_program.evaluation.study.standard import Standard
from rrs_program.evaluation.study.study_records import About, Judgement, Rating, Values

_INTERVALS = "Problems weigh equally, and brackets are 95% intervals over problems."
_EIR = f"How often the first critique of a wrong draft found the real error. {_INTERVALS}"
_MARKS = {
    "coherence": "Coherence",
    "completeness": "Completeness",
    "answer_correct": "Final answer correct",
    "found_error": "Found the error",
}


@dataclass(frozen=True)
class StudyTable:
    title: str
    note: str
    columns: list[str]
    rows: list[list[str]]


def study_tables(run: Run) -> list[StudyTable]:
    """The judges' tables, then people's. Empty for a run that nobody has rated."""
    judges, raters = study_records.judgements(run), study_records.ratings(run)
    if not judges and not raters:
        return []
    study = Study(run, [*judges.values(), *raters.values()])
    tables = [table for judge, said in judges.items() for table in study.judge_tables(judge, said)]
    return tables + study.people_tables(raters, judges)


def judge_tables(run: Run, judge: str) -> list[StudyTable]:
    said = study_records.judgements(run).get(judge)
    return Study(run, [said]).judge_tables(judge, said) if said else []


def people_tables(run: Run) -> list[StudyTable]:
    raters = study_records.ratings(run)
    return Study(run, raters.values()).people_tables(raters, study_records.judgements(run))


class Study:
    """Finds each verdict's results by the text that they show now, so a changed result inherits nothing."""

    def __init__(self, run: Run, said: Iterable[dict[str, Judgement] | dict[str, Rating]]):
        self.run, self.standard = run, Standard.of(run)
        results = {result.key: result for result in run.results()}.values()
        rated = {(line.benchmark, line.problem_id) for lines in said for line in lines.values()}
        self.digests: dict[tuple[Key, str], str] = {
            (result.key, question): item.digest
            for result, items in blinded(run, (r for r in results if (r.benchmark, r.problem_id) in rated))
            for question, item in items.items()
        }
        self.current = set(self.digests.values())
        order = {arm.name: place for place, arm in enumerate(run.info.arms)}
        self.groups: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
        for result in sorted(results, key=lambda r: (r.benchmark, order.get(r.arm, len(order)))):
            self.groups[result.benchmark, result.arm].append(result)

    def judge_tables(self, judge: str, said: dict[str, Judgement]) -> list[StudyTable]:
        quality, found, kinds, coverage = [], [], [], []
        for name, results in self.groups.items():
            asked = {
                question: [
                    (result, said.get(self.digests.get((result.key, question), "")))
                    for result in results
                    if question in questions(result, self.standard)
                ]
                for question in (REASONING, CRITIQUE, CORRECTION)
            }
            read = {q: [(r, j.values) for r, j in pairs if j and j.status == "ok"] for q, pairs in asked.items()}
            counts = {question: [*name, f"{len(read[question])} of {len(asked[question])}"] for question in asked}
            scores = [mean_score(_marks(read[REASONING], mark)) for mark in ("coherence", "completeness")]
            quality.append(counts[REASONING] + scores)
            if asked[CRITIQUE]:
                finished = [(result, values) for result, values in read[CRITIQUE] if not result.draft_cut_off]
                found.append(counts[CRITIQUE] + [rate(_marks(of, "found_error")) for of in (read[CRITIQUE], finished)])
            if asked[CORRECTION]:
                by_kind = Counter(values["kind"] for _, values in read[CORRECTION])
                seen = [[str(kind), str(count)] for kind, count in by_kind.most_common()]
                kinds += [counts[CORRECTION] + cells for cells in seen or [["–", "–"]]]
            lines = [judgement for pairs in asked.values() for _, judgement in pairs]
            statuses = Counter(line.status if line else None for line in lines)
            shortened = sum(bool(line and line.status == "ok" and line.left_out) for line in lines)
            figures = (statuses["ok"], shortened, statuses["unreadable"], statuses["too_long"])
            coverage.append([*name, *map(str, (*figures, statuses[None]))])

        def table(title: str, note: str, columns: list[str], rows: list[list[str]]) -> StudyTable:
            return StudyTable(f"{title} (model-labelled by {judge})", note, ["Benchmark", "Method", *columns], rows)

        tables = [
            table(
                "Reasoning quality",
                f"From 1 (poor) to 5 (excellent), blind to the method and the reference answer. {_INTERVALS}",
                ["Results rated", "Coherence", "Completeness"],
                quality,
            ),
            table(
                "Error Identification Rate",
                _EIR + self.standard.note,
                ["Critiques rated", "All wrong drafts", "Drafts not cut off"],
                found,
            ),
            table(
                "Kinds of corrected errors",
                "The draft's main error, in results that went from wrong to right." + self.standard.note,
                ["Corrections rated", "Kind", "Count"],
                kinds,
            ),
            table(
                "Verdicts",
                "Only readable verdicts count as ratings. The shortened among them were given without the middle of "
                "the text, to fit the judge's context." + self._stale(said.values(), "verdicts"),
                ["Readable", "Shortened", "Unreadable", "Too long", "Not judged"],
                coverage,
            ),
        ]
        return [table for table in tables if table.rows]

    def people_tables(
        self, raters: dict[str, dict[str, Rating]], judges: dict[str, dict[str, Judgement]]
    ) -> list[StudyTable]:
        if not raters:
            return []
        # The first stays even when it is empty, since its note says what was left out.
        ratings, *others = *self._people(raters), self._agreement(raters, judges)
        return [ratings, *(table for table in others if table.rows)]

    def _people(self, raters: dict[str, dict[str, Rating]]) -> list[StudyTable]:
        # Only the sampled results, or a method added later would be rated just where it copies another.
        sampled = {(key, entry.digest) for entry in study_records.key_entries(self.run) for key in entry.results}
        quality, errors = [], []
        for name, results in self.groups.items():
            rated = [
                (result, said[digest].values)
                for result, question, said in product(results, (REASONING, CRITIQUE), raters.values())
                if (digest := self.digests.get((result.key, question), "")) in said and (result.key, digest) in sampled
            ]
            coherence, completeness, correct, found = (list(_marks(rated, mark)) for mark in _MARKS)
            if problems := len(dict(coherence + completeness + correct)):
                quality.append([*name, str(problems), mean_score(coherence), mean_score(completeness), rate(correct)])
            if found:
                errors.append([*name, str(len(dict(found))), rate(found)])
        lines = [line for said in raters.values() for line in said.values() if line.values]
        ratings = StudyTable(
            "People's ratings",
            f"Raters: {', '.join(raters)}. The sample holds only problems that some method got wrong, so it is harder "
            f"than the benchmark. {_INTERVALS}{self.standard.note}" + self._stale(lines, "rated rows"),
            ["Benchmark", "Method", "Problems", "Coherence", "Completeness", "Final answer correct"],
            quality,
        )
        columns = ["Benchmark", "Method", "Problems", "Found the error"]
        note = _EIR + self.standard.note
        return [ratings, StudyTable("Error Identification Rate (rated by people)", note, columns, errors)]

    def _agreement(self, raters: dict[str, dict[str, Rating]], judges: dict[str, dict[str, Judgement]]) -> StudyTable:
        people = [(name, {digest: line.values for digest, line in said.items()}) for name, said in raters.items()]
        others = [
            (f"{name} (model-labelled)", {digest: line.values for digest, line in said.items()})
            for name, said in judges.items()
        ]
        graded: dict[str, Values] = {
            self.digests[result.key, REASONING]: {"answer_correct": self.standard.right(result)}
            for results in self.groups.values()
            for result in results
            if (result.key, REASONING) in self.digests
        }
        others.append(("the automatic grader", graded))
        rows = []
        for ((one, first), (other, second)), mark in product(
            [*combinations(people, 2), *product(people, others)], _MARKS
        ):
            pairs = [
                (int(values[mark]), int(second[digest][mark]))
                for digest, values in first.items()
                if digest in self.current and mark in values and mark in second.get(digest, {})
            ]
            if pairs:
                same = sum(a == b for a, b in pairs) / len(pairs)
                ordinal = mark in ("coherence", "completeness")
                rows.append([one, other, _MARKS[mark], str(len(pairs)), f"{same:.0%}", kappa(pairs, ordinal)])
        return StudyTable(
            "Agreement",
            "Cohen's kappa over the texts that both rated, with quadratic weights for marks from 1 to 5: 0 is chance "
            "and 1 is perfect. Two who rated no text in common have no row.",
            ["Rater", "With", "Question", "Texts", "Same mark", "Kappa"],
            rows,
        )

    def _stale(self, lines: Iterable[About], noun: str) -> str:
        stale = sum(line.digest not in self.current for line in lines)
        note = f" Left out, because the result has since been regraded or replaced: {stale} of the {noun}."
        return note if stale else ""


def _marks(rated: list[tuple[Result, Values]], mark: str) -> Iterator[tuple[str, float]]:
    return ((result.problem_id, float(values[mark])) for result, values in rated if mark in values)
