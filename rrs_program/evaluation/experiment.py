"""Compare methods on the same drafts, in a run folder that can be resumed."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dspy

from rrs_program import background
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.client import Client
from rrs_program.engines.prices import cost_of
from rrs_program.errors import InputError, require
from rrs_program.evaluation.dashboard.publish import open_tracker, publish
from rrs_program.evaluation.data.examples import Asking, Problems, gather, listed, require_gold, restored, signature_of
from rrs_program.evaluation.grading import GRADER
from rrs_program.evaluation.methods import ALONE, BASELINE, DEFAULT, THINKING
from rrs_program.evaluation.methods.catalogue import Method, MethodSpec, VariantSpec, build_methods, own_method
from rrs_program.evaluation.methods.program import baseline_method, program_methods
from rrs_program.evaluation.regrade import regrade
from rrs_program.evaluation.runs import Result, Run, arm_name, identity
from rrs_program.evaluation.runs.alike import grade_alike
from rrs_program.evaluation.runs.calibration import calibrate
from rrs_program.evaluation.runs.progress import Tally
from rrs_program.evaluation.runs.runner import Runner, Work, default_concurrency
from rrs_program.evaluation.runs.writer import open_run, record
from rrs_program.migrations.defaults import TODAY, Defaults
from rrs_program.module import RRSModule
from rrs_program.progress import ProgressBar
from rrs_program.settings import Settings
from rrs_program.tasks import MATHEMATICS, Grading, Metric, OwnTask, require_graders, task_of
from rrs_program.tasks.metric import named_metrics
from rrs_program.writing.replay import Refused

if TYPE_CHECKING:
    from rrs_program.evaluation.analysis.overview import Summary

logger = logging.getLogger(__name__)


def evaluate(
    problems: Problems,
    out: str | Path,
    *,
    signature: str | type[dspy.Signature] | None = None,
    metric: Metric | None = None,
    metrics: Mapping[str, Metric] | None = None,
    program: dspy.Module | None = None,
    baseline: dspy.Module | None = None,
    lm: dspy.BaseLM | None = None,
    critic_lm: dspy.BaseLM | None = None,
    methods: str | Sequence[MethodSpec] | Mapping[str, dspy.Module] = DEFAULT,
    variants: Sequence[VariantSpec] | Mapping[str, VariantSpec] = (),
    samples: int = 1,
    limit: int | None = None,
    seed: int | None = None,
    concurrency: int | None = None,
    tolerance: float | None = None,
    sandbox: bool = True,
    public_tests: bool = True,
    metric_timeout: float = Grading.metric_timeout,
    max_cost: float | None = None,
    track: bool = True,
    traces: bool = False,
    experiment: str | None = None,
    progress: bool = True,
    sources: Mapping[str, dict[str, Any]] | None = None,
    **options: Any,
) -> "Summary":
    """Find out whether reflection helps this model on these problems, and at what cost.

        summary = evaluate("aime24", "runs/aime", methods=["base-forced", "rrs", ("mine", program)], samples=8)
        print(summary.verdict.sentence)
        evaluate(examples, "runs/sql", signature="question, tables -> sql", metric=same_rows, verifier=runs)

    Calling it again with the same `out` does only what is still missing.

    Args:
        problems: Sources as `load_problems` takes them, or examples.
        out: The run folder.
        signature: Your own task. The model sees an example's fields that are its inputs, and no others.
        metric: `metric(example, prediction)` gives a bool, a number, or a `score` with `feedback`. Without one, the
            outputs are compared by value with the example's fields of the same names.
        metrics: In its place, several by name. Each gets its paired interval, and the first decides the verdict.
        program: Your module, from `with_reflection` or with `RRSModule`s inside. It runs with reflection off and on.
        baseline: Your program as it was. The verdict is then against this.
        lm: By default, the one that DSPy is configured with.
        critic_lm: Writes the critiques of the built-in methods. By default, `lm`.
        methods: Names, and `(name, module)` for your own: a `dspy.Module` from the task's inputs to its outputs.
        variants: Wordings: files, `prompts:/` URIs or modules. Each reflective method runs once with each.
        limit: Only the first so many problems of each source.
        seed: Each request's seed derives from it. By default the LM's; without one, no seed is sent.
        concurrency: The samples in flight. By default, as many as fit in the server's KV cache.
        public_tests: Whether reflective methods and `vote` use a coding problem's public tests as their verifier.
        metric_timeout: The seconds after which a metric counts as hung.
        max_cost: In US dollars, for the whole folder. Once it is spent, no request is begun, and the run can resume.
        track, traces, experiment: Whether to record in MLflow, with a trace of each result, and under which name.
        sources: By benchmark, the `source` and `options` that examples were loaded from, for `regrade`.
        options: For `RRSModule`: `budget`, `forks`, `verifier` and so on.
    """
    require("eval", "scipy")
    if (lm := lm or dspy.settings.lm) is None:
        raise InputError("no LM is set: pass lm=connect(...), or call dspy.configure(lm=...)")
    if samples < 1 or (concurrency is not None and concurrency < 1):
        raise InputError("samples and concurrency must be at least 1")
    if not metric_timeout > 0:
        raise InputError(f"metric_timeout must be above 0, not {metric_timeout}")
    problems = listed(problems)
    if signature is None and (whole := program or baseline) is not None:
        signature = signature_of(whole, problems)
    named = named_metrics(metric, metrics)
    asking = Asking(signature, named[0][1] if named else metric, sandbox)
    examples = gather(problems, limit, asking)
    methods = methods.split(",") if isinstance(methods, str) else methods
    # A run goes on with the defaults that it began with.
    earlier = Run(out) if Path(out, "run.json").exists() else None
    defaults = earlier.defaults if earlier else TODAY
    if defaults.requires_gold:
        require_gold(examples)
    if isinstance(first := task_of(examples[0]), OwnTask) and (ungraded := first.ungraded(examples[0].given)):
        logger.warning("The examples have no gold `%s`, so that is not graded.", "` or `".join(ungraded))
    if program is None:
        chosen, settings = build_methods(methods, variants, options, defaults, critic_lm, signature)
    else:
        chosen, settings = program_methods(program, options, critic_lm, defaults, baseline)
        chosen += _rivals(methods, variants, defaults)
    if baseline is not None:
        if any(method.name == BASELINE for method in chosen):
            raise InputError(f"the method name {BASELINE!r} is taken: give yours another")
        chosen.insert(0, baseline_method(baseline))
    engine, grading = engine_of(lm), Grading(tolerance, sandbox, public_tests, metric_timeout, named)
    seed = lm.kwargs.get("seed") if seed is None else seed
    for method in chosen:
        if method.name in THINKING:
            Client(lm).require_editable_thinking(method.name)
    require_graders(examples, grading)
    task = MATHEMATICS if signature is None else task_of(examples[0])
    if max_cost is not None:
        _require_prices(max_cost, lm, [method.program(task, 1) for method in chosen])
    described = identity.of_run(lm, settings, seed, grading, asking)
    arms = [identity.of_method(method, settings, task) for method in chosen]

    if earlier and earlier.info.settings.get("grader", GRADER) < GRADER and _needs_no_metric(earlier):
        logger.warning("%s was graded by an older RRS, so its stored answers are graded again.", out)
        coding = [example for example in examples if not task_of(example).has_gold]
        regrade(out, coding, sandbox=sandbox, track=False, progress=progress)
    with open_run(Path(out), lm, described, [*map(record, examples)], arms) as writer:
        info, recorder = writer.run.info, writer.recorder
        info.sources |= sources or {}
        info.stopped = ""
        recorder.limit_cost(max_cost)
        concurrency = concurrency or default_concurrency(engine, settings, sum(method.cache_need for method in chosen))
        runner = Runner(lm, writer, grading, seed, concurrency)
        modules = (part for method in chosen for _, part in method.program(task, 1).named_sub_modules(RRSModule))
        runner.needs_logprobs = any(module.needs_logprobs for module in modules)
        _take_up(runner, examples, samples, {arm.name for arm in arms}, asking, progress)
        work = _plan(writer.run, examples, samples, chosen)
        _record_strategies(writer.run, examples, chosen, grading)
        tracker = open_tracker(writer.run, track, experiment, traces)
        try:
            _do(runner, work, examples, settings, progress)
        except BaseException as error:
            tracker.finish("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        if runner.stopped and recorder.unpriced:
            tracker.finish("FAILED")
            raise _no_price(recorder.unpriced)
        if runner.stopped:
            info.stopped = f"it reached its limit of ${max_cost:g}"
            writer.run.save_info()
        return publish(Run(out), tracker, progress)


def _take_up(
    runner: Runner, examples: list[dspy.Example], samples: int, arms: set[str], asking: Asking, progress: bool
) -> None:
    """Make the stored results ready to be added to. Errors are tried again, so their lines make way."""
    writer = runner.writer
    asked = {(example.benchmark, example.id): example for example in examples}

    def is_planned(result: Result) -> bool:
        return result.arm in arms and result.key[:2] in asked and result.sample < samples

    if asking.metric and any(writer.run.results()):
        whole = (problem for problem in writer.run.problems() if not problem.unkept)
        others = {(p.benchmark, p.problem_id): p for p in whole if (p.benchmark, p.problem_id) not in asked}
        known = asked | {key: restored(problem.model_dump(), asking) for key, problem in others.items()}
        with dspy.context(lm=dspy.settings.lm or runner.lm):
            grade_alike(writer, known, runner.grading, is_planned, runner.concurrency, progress)
    if any(result.status == "error" for result in writer.run.results()):
        writer.rewrite(result for result in writer.run.results() if result.status == "ok" or not is_planned(result))


def _do(runner: Runner, work: list[Work], examples: list[dspy.Example], settings: Settings, progress: bool) -> None:
    with ProgressBar(progress and bool(work)) as bar:
        sizes = [len(item.methods) for item in work]
        tally = Tally(bar, sum(sizes), sum(sizes[: runner.concurrency]), runner.writer.run.results())
        runner.writer.recorder.on_request = tally.count
        try:
            if any(method.name == "alpha1" for item in work for method in item.methods):
                background.run(calibrate(runner, examples, settings))
        except Refused:
            runner.stopped = True
        background.run(runner.run(work, tally.add))


def _rivals(
    methods: Sequence[MethodSpec] | Mapping[str, dspy.Module], variants: Collection[Any], defaults: Defaults
) -> list[Method]:
    """The user's other programs, to run beside a whole one."""
    specs: list[Any] = list(methods.items() if isinstance(methods, Mapping) else methods)
    if tuple(specs) == DEFAULT:
        specs = []
    if variants or any(isinstance(spec, str) for spec in specs):
        raise InputError(
            "a whole program is compared with itself: give it no variants, and no methods but modules of your own"
        )
    rivals: list[Method] = []
    for spec in specs:
        rivals.append(own_method(spec, [ALONE, *(rival.name for rival in rivals)], defaults))
    return rivals


def _needs_no_metric(run: Run) -> bool:
    return "tolerance" in run.info.settings and all(problem.input_fields is None for problem in run.problems())


def _require_prices(max_cost: float, lm: dspy.BaseLM, programs: list[dspy.Module]) -> None:
    if not 0 < max_cost < math.inf:
        raise InputError(f"the limit of cost must be a number of dollars above 0, not {max_cost}")
    others = [part.lm for program in programs for _, part in program.named_sub_modules(dspy.Predict) if part.lm]
    for model in (lm, *others):
        if cost_of(model, 1, 0, 1) is None:
            raise _no_price(model.model)


def _no_price(model: str) -> InputError:
    return InputError(
        f"the price of {model} is unknown, so no limit of cost can hold: "
        "give it with connect(prices=...), priced(lm, ...), --prices or --critic-prices"
    )


def _record_strategies(run: Run, examples: list[dspy.Example], methods: list[Method], grading: Grading) -> None:
    automatic = {arm_name(method.name, method.variant): method for method in methods if method.name == "rrs-auto"}
    for benchmark, example in {example.benchmark: example for example in examples}.items():
        task = task_of(example)
        for arm in run.info.arms:
            if method := automatic.get(arm.name):
                arm.strategies[benchmark] = method.prepared(task, 1, task.verifier(example, grading)).plan


def _plan(run: Run, examples: list[dspy.Example], samples: int, methods: list[Method]) -> list[Work]:
    """What is missing. Every problem gets its first sample before any gets a second, so a part is still a fair part."""
    done = {(*result.key[:3], result.arm) for result in run.results()}
    counts = Counter((key[0], key[3]) for key in done)
    work, arms = [], {arm_name(method.name, method.variant): method for method in methods}
    for sample in range(samples):
        for example in examples:
            if missing := [arm for arm in arms if (example.benchmark, example.id, sample, arm) not in done]:
                work.append(Work(example, sample, [arms[arm] for arm in missing]))
                counts.update((example.benchmark, arm) for arm in missing)
    for arm in run.info.arms:
        for (benchmark, name), count in counts.items():
            if name == arm.name:
                arm.planned[benchmark] = max(count, arm.planned.get(benchmark, 0))
    return work
