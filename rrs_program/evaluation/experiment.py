"""Compare methods on the same drafts, in a run folder that can be resumed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dspy

from rrs_program.engines import background
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.client import Client
from rrs_program.errors import InputError, require
from rrs_program.evaluation.analysis.publish import publish
from rrs_program.evaluation.data.examples import Problems, gather
from rrs_program.evaluation.methods import DEFAULT, THINKING
from rrs_program.evaluation.methods.catalogue import Method, MethodSpec, VariantSpec, build_methods
from rrs_program.evaluation.runs import Run, arm_name, identity
from rrs_program.evaluation.runs.calibration import calibrate
from rrs_program.evaluation.runs.progress import Tally, progress_bar
from rrs_program.evaluation.runs.runner import Runner, Work, default_concurrency
from rrs_program.evaluation.runs.writer import open_run, record, save_info
from rrs_program.integrations.tracking import Tracker
from rrs_program.settings import FORMAT_VERSION
from rrs_program.tasks import Rules, require_graders

if TYPE_CHECKING:
    from rrs_program.evaluation.analysis.summary import Summary


def evaluate(
    problems: Problems,
    out: str | Path,
    *,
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

    Calling it again with the same `out` does only what is still missing.

    Args:
        problems: Sources as `load_problems` takes them, or examples.
        out: The run folder.
        lm: By default, the one that DSPy is configured with.
        critic_lm: Writes the critiques of the built-in methods. By default, `lm`.
        methods: Names, and `(name, module)` for your own: a `dspy.Module` that takes `problem` and gives `answer`.
        variants: Wordings: files, `prompts:/` URIs or modules. Each reflective method runs once with each.
        limit: Only the first so many problems of each source.
        seed: Each request's seed derives from it. By default the LM's; without one, no seed is sent.
        concurrency: The samples in flight. By default, as many as fit in the server's KV cache.
        public_tests: Whether reflective methods and `vote` use a coding problem's public tests as their verifier.
        track, traces, experiment: Whether to record in MLflow, with a trace of each cycle, and under which name.
        sources: By benchmark, the `source` and `options` that examples were loaded from, for `regrade`.
        options: For `RRSModule`: `budget`, `forks`, `rounds` and so on.
    """
    require("eval", "scipy")
    if (lm := lm or dspy.settings.lm) is None:
        raise InputError("no LM is set: pass lm=connect(...), or call dspy.configure(lm=...)")
    if samples < 1 or (concurrency is not None and concurrency < 1):
        raise InputError("samples and concurrency must be at least 1")
    examples = gather(problems, limit)
    methods = methods.split(",") if isinstance(methods, str) else methods
    # A run goes on with the defaults that it began with.
    began = Run(out).info.format_version if Path(out, "run.json").exists() else FORMAT_VERSION
    chosen, settings = build_methods(methods, variants, options, began, critic_lm)
    engine, rules = engine_of(lm), Rules(tolerance, sandbox, public_tests)
    seed = lm.kwargs.get("seed") if seed is None else seed
    for method in chosen:
        if method.name in THINKING:
            Client(lm).require_editable_thinking(method.name)
    require_graders({example.kind for example in examples}, rules)
    described, arms = identity.of_run(lm, settings, seed, rules), [identity.of_method(m, settings) for m in chosen]

    with open_run(Path(out), lm, described, [*map(record, examples)], arms) as writer:
        info = writer.run.info
        info.sources |= sources or {}
        work = _plan(writer.run, examples, samples, chosen)
        tracker = Tracker(track, info.mlflow)
        tracker.start(info.id, writer.run.folder.resolve().name, described, experiment)
        info.mlflow = tracker.state
        save_info(writer.run)

        concurrency = concurrency or default_concurrency(engine, settings, sum(method.cache_need for method in chosen))
        runner = Runner(lm, writer, rules, seed, concurrency)
        try:
            with progress_bar(progress and bool(work)) as bar, tracker.tracing(traces):
                tally = Tally(bar, sum(len(item.methods) for item in work), writer.run.results())
                writer.on_request = tally.count
                if any(method.name == "alpha1" for method in chosen):
                    background.run(calibrate(runner, examples, settings))
                background.run(runner.run(work, tally.add))
        except BaseException as error:
            tracker.finish("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        return publish(Run(out), tracker)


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
