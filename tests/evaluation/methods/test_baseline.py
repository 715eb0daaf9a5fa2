"""A wrapped program beside the one that the user has, by several metrics."""

import asyncio
import itertools

import dspy
import pytest

from rrs_program import RRSError, evaluate, regrade, rules, with_reflection
from rrs_program.evaluation.runs import Run
from tests.command import rrs
from tests.wrap.programs import Rag, rag, tags

QUIET = {"track": False, "progress": False}
EXAMPLES = [dspy.Example(question=f"Question {n}", answer="Paris").with_inputs("question") for n in range(12)]


def correct(example, prediction):
    return prediction.answer == example.answer


def words(example, prediction):
    return len(prediction.answer.split())


METRICS = {"correct": correct, "words": words}


def compare(folder, program=None, **options):
    plain = Rag()
    better = program or with_reflection(plain, rules=[rules.max_words(2, on="answer")])
    return evaluate(EXAMPLES, folder, program=better, baseline=plain, **{"metrics": METRICS} | QUIET | options)


def test_each_metric_has_its_paired_interval_and_each_predictor_its_verdict(scripted, tmp_path, caplog):
    server = scripted(rag(), lm={"prices": (1, 2)})
    summary = compare(tmp_path)
    assert "discouraged" not in caplog.text
    assert len(server.asks) == 3 * len(EXAMPLES)
    baseline, better, *alone = summary.rows
    assert [row.arm for row in summary.rows] == ["baseline", "rrs", "rrs-only:search", "rrs-only:respond.predict"]
    assert summary.verdict.outcome == "helps" and "against baseline" in summary.verdict.sentence
    assert [module.outcome for module in summary.modules] == ["cannot_tell", "helps"]
    assert (baseline.by_metric["words"].mean.value, baseline.by_metric["words"].comparison) == (5, None)
    fewer = better.by_metric["words"].comparison
    assert fewer.difference.value == -4 and fewer.difference.high < 0 and fewer.significant
    assert better.by_metric["correct"].comparison.primary
    assert better.cost > baseline.cost == alone[0].cost > 0
    held = better.rules["respond.predict: max_words"]
    assert (held.draft, held.final) == (0, 12)

    assert summary.to_dict()["rows"][1]["by_metric"]["words"]["comparison"]["value"] == -4
    assert all(column in repr(summary) for column in ("correct", "words", "vs baseline", "Cost", "Seconds"))
    shown = rrs("report", tmp_path, "--html", tmp_path / "report.html").stdout
    for text in (shown, (tmp_path / "report.html").read_text()):
        assert "Metrics" in text and "Seconds" in text and "vs baseline" in text and "vs base-forced" not in text


def test_a_gain_from_other_wording_is_not_credited_to_reflection(scripted, tmp_path):
    scripted(lambda ask: rag("Paris" if "Tuned" in ask.prompt else "Lyon")(ask))
    better = with_reflection(Rag(), "respond")
    better.respond.predict.signature = better.respond.predict.signature.with_instructions("Tuned.")
    summary = compare(tmp_path, better)
    assert [row.arm for row in summary.rows] == ["baseline", "base-forced", "rrs"]
    assert "reflection accounts for 0.0" in summary.warnings[0]
    assert not summary.verdict.sentence.startswith("Reflection helps")


class Searching(Rag):
    def __init__(self, notes=1, index=None, temperature=0.5):
        super().__init__()
        self.notes = notes
        self.index = index
        self.search.lm = dspy.settings.lm.copy(temperature=temperature)
        self.search.demos = [dspy.Example(question="Where?", query="places")]
        self.tools = [dspy.Tool(self.look_up)]

    def look_up(self, query: str):
        return query


@pytest.mark.parametrize("change", [{}, {"notes": 5}, {"index": object()}, {"temperature": 0.1}])
def test_any_other_change_is_told_apart_from_reflection(scripted, tmp_path, change):
    scripted(rag())
    better = with_reflection(Searching(**change), "respond")
    summary = evaluate(EXAMPLES[:1], tmp_path, program=better, baseline=Searching(), metric=correct, **QUIET)
    assert ("base-forced" in [row.arm for row in summary.rows]) == bool(change)


def test_latency_counts_a_shared_request_in_full(scripted, tmp_path):
    async def slow(ask):
        await asyncio.sleep(0.2)
        return rag()(ask)

    server = scripted(slow)
    compare(tmp_path, limit=1)
    asked = len(server.asks)
    late = compare(tmp_path, limit=1, methods={"again": Rag()}).rows[-1]
    assert len(server.asks) == asked and late.arm == "again" and late.seconds >= 0.4


def test_other_metrics_need_a_regrade(scripted, tmp_path):
    server = scripted(rag())
    compare(tmp_path, limit=2)
    other = {"correct": correct, "letters": lambda _, given: len(given.answer)}
    with pytest.raises(RRSError, match=r"another metric.*regrade"):
        compare(tmp_path, limit=2, metrics=other)
    with pytest.raises(RRSError, match="graded by correct, words"):
        regrade(tmp_path, **QUIET)
    assert regrade(tmp_path, metrics=other, **QUIET).rows[1].by_metric["letters"].mean.value == 5
    assert list(compare(tmp_path, limit=2, metrics=other).rows[1].by_metric) == ["correct", "letters"]
    assert len(server.asks) == 6


def test_a_metric_that_fails_is_named_and_is_no_wrong_answer(scripted, tmp_path):
    scripted(rag())
    summary = compare(tmp_path, limit=1, metrics={"correct": correct, "odd": lambda *_: 1 / 0})
    assert all(row.errors == 1 for row in summary.rows) and "odd: the metric raised" in summary.warnings[1]


def test_metrics_reach_mlflow(scripted, mlflow_client, tmp_path):
    scripted(rag())
    compare(tmp_path / "run", limit=2, track=True)
    runs = mlflow_client.search_runs([each.experiment_id for each in mlflow_client.search_experiments()])
    figures = next(run.data.metrics for run in runs if run.data.params.get("method") == "rrs")
    assert (figures["metric_words"], figures["metric_words_difference"], figures["gain"]) == (1, -4, 1)


@pytest.mark.parametrize("kind", [dspy.Refine, dspy.BestOfN])
def test_refine_and_best_of_n_are_methods_whose_attempts_differ(scripted, tmp_path, kind):
    seeds = {}

    def script(ask):
        if "`advice`" in ask.prompt:
            return tags(discussion="d", advice='<entry key="self">Try Paris.</entry>')
        seen = seeds.setdefault(ask.prompt.partition("Question ")[2][:2], set())
        seen.add(ask.sampling["sampling_seed"])
        return tags(answer="Paris" if len(seen) > 1 else "Lyon")

    scripted(script, lm={"seed": 1})
    rival = kind(dspy.Predict("question -> answer"), 2, lambda _, given: float(given.answer == "Paris"), 1.0)
    summary = evaluate(EXAMPLES, tmp_path, signature="question -> answer", methods={"rival": rival}, **QUIET)
    assert (summary.rows[0].pass_at_1.value, summary.rows[0].errors) == (1, 0)


def test_a_failure_that_refine_swallows_is_an_error_and_no_wrong_answer(scripted, tmp_path):
    count = itertools.count()
    scripted(lambda ask: 500 if next(count) else tags(answer="Lyon"), lm={"num_retries": 0})
    rival = dspy.BestOfN(dspy.Predict("question -> answer"), 2, lambda *_: 0.0, 1.0)
    evaluate(EXAMPLES[:1], tmp_path, signature="question -> answer", methods={"rival": rival}, **QUIET)
    assert [result.status for result in Run(tmp_path).results()] == ["error"]


def test_a_rival_of_a_whole_program_is_set_against_both(scripted, tmp_path):
    scripted(rag())
    rival = dspy.BestOfN(Rag(), 2, lambda *_: 1.0, 1.0)
    row = compare(tmp_path, methods={"best-of-2": rival}).rows[-1]
    assert {key: each.difference.value for key, each in row.comparisons.items()} == {"baseline": 0, "rrs": -1}


def test_a_baseline_beside_the_built_in_methods(scripted, tmp_path):
    scripted(lambda ask: tags(answer="Lyon") if "Output format" in ask.prompt else tags(answer="Paris"))
    summary = evaluate(EXAMPLES, tmp_path, baseline=dspy.Predict("question -> answer"), methods="rrs", **QUIET)
    assert (summary.control, summary.verdict.difference) == ("baseline", 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": correct}, "either `metric` or `metrics`"),
        ({"metrics": [correct]}, "maps names to metrics"),
        ({"metrics": {"a": correct, "b": 3}}, "must be a function"),
        ({"methods": {"baseline": Rag()}}, "'baseline' is taken"),
        ({"methods": ["vote"]}, "no methods but modules of your own"),
    ],
)
def test_refusals(scripted, tmp_path, options, message):
    server = scripted(rag())
    with pytest.raises(RRSError, match=message):
        compare(tmp_path, **options)
    assert not server.asks
