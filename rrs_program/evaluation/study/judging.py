"""Have a judge go through a run: each distinct text once, and only what it has not yet judged."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from dspy.utils.exceptions import LMAuthError, LMBillingError, LMError

from rrs_program.errors import InputError
from rrs_program.evaluation.runs import Appender, Result, Run
from rrs_program.evaluation.study import study_records
from rrs_program.evaluation.study.blinding import Item, blinded
from rrs_program.evaluation.study.judge import Judge
from rrs_program.evaluation.study.study_records import Judgement

_FAILURES_IN_A_ROW = 16
Wanted = Callable[[Result, str], bool]


@dataclass
class JudgeCounts:
    """Counts of distinct questions."""

    questions: int
    to_ask: int
    statuses: Counter[str]
    """Of all the questions that have a verdict, from this pass or an earlier one."""
    asked: int = 0
    errors: list[str] = field(default_factory=list)

    @property
    def unjudged(self) -> int:
        return self.questions - self.statuses.total()


def judge_run(
    run: Run,
    judge: Judge,
    *,
    limit: int | None = None,
    wanted: Wanted = lambda result, question: True,
    concurrency: int = 8,
    again: bool = False,
    watch: Callable[[JudgeCounts], None] = lambda counts: None,
) -> JudgeCounts:
    """`limit` takes the first problems of each benchmark. `again` repeats the questions that got no rating.

    `wanted` chooses among the questions that apply to a result.
    """
    results = _first_problems(run, limit)
    path = run.folder / study_records.JUDGEMENTS
    with study_records.writing(path):
        stored = study_records.judgements(run).get(judge.name, {})
        done = {digest: line.status for digest, line in stored.items() if line.status == "ok" or not again}
        digests = {item.digest for result, item in _items(run, results) if wanted(result, item.question)}
        if not digests:
            raise InputError(f"{run.folder} has no transcripts to judge")
        waiting = digests - done.keys()
        counts = JudgeCounts(len(digests), len(waiting), Counter(done[digest] for digest in digests - waiting))
        watch(counts)
        with closing(Appender(path)) as file:
            asyncio.run(_work(judge, _pending(run, results, waiting), file, counts, concurrency, watch))
    return counts


def _first_problems(run: Run, limit: int | None) -> list[Result]:
    results = study_records.graded_results(run)
    present = {(result.benchmark, result.problem_id) for result in results}
    ids = defaultdict(list)
    for problem in run.problems():
        if (problem.benchmark, problem.problem_id) in present:
            ids[problem.benchmark].append(problem.problem_id)
    later = {(benchmark, name) for benchmark in ids for name in ids[benchmark][limit:]} if limit else set()
    return [result for result in results if (result.benchmark, result.problem_id) not in later]


def _pending(run: Run, results: list[Result], waiting: set[str]) -> Iterator[tuple[Result, Item]]:
    # The texts are read a second time, rather than kept, because a run's transcripts may not fit in memory.
    for result, item in _items(run, results if waiting else []):
        if item.digest in waiting:
            waiting.remove(item.digest)
            yield result, item


def _items(run: Run, results: list[Result]) -> Iterator[tuple[Result, Item]]:
    for result, items in blinded(run, results):
        for item in items.values():
            yield result, item


async def _work(
    judge: Judge,
    pending: Iterator[tuple[Result, Item]],
    file: Appender,
    counts: JudgeCounts,
    concurrency: int,
    watch: Callable[[JudgeCounts], None],
) -> None:
    failures = 0

    async def worker() -> None:
        nonlocal failures
        for result, item in pending:
            if failures >= _FAILURES_IN_A_ROW:
                return
            try:
                verdict = await judge.ask(item)
            except LMError as error:
                failures += _FAILURES_IN_A_ROW if isinstance(error, LMAuthError | LMBillingError) else 1
                counts.errors.append(str(error))
            else:
                failures = 0
                about = result.model_dump(include={"benchmark", "problem_id"})
                file.add(Judgement(judge=judge.name, question=item.question, digest=item.digest, **about, **verdict))
                counts.statuses[verdict["status"]] += 1
            counts.asked += 1
            watch(counts)

    await asyncio.gather(*(worker() for _ in range(concurrency)))
