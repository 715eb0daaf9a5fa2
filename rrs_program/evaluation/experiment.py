"""Compare methods on the same drafts, in a run folder that can be resumed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dspy

from rrs_program.answers.programs.testing import require_sandbox
from rrs_program.engines import background
from rrs_program.engines.base import Engine
from rrs_program.engines.bridge import engine_of
from rrs_program.errors import InputError, require
from rrs_program.evaluation.analysis.publish import publish
from rrs_program.evaluation.data.examples import Problems, gather, record
from rrs_program.evaluation.methods.catalogue import DEFAULT, THINKING, Method, MethodSpec, VariantSpec, build_methods
from rrs_program.evaluation.runs.calibration import calibrate
from rrs_program.evaluation.runs.identity import describe
from rrs_program.evaluation.runs.progress import Tally, progress_bar
from rrs_program.evaluation.runs.records import FORMAT_VERSION
from rrs_program.evaluation.runs.runner import Runner, Work, default_concurrency
from rrs_program.evaluation.runs.sample import Rules
from rrs_program.evaluation.runs.store import Run
from rrs_program.evaluation.runs.writer import open_run, save_info
from rrs_program.integrations.tracking import Tracker

if TYPE_CHECKING:
    from rrs_program.evaluation.analysis.summary import Summary


def evaluate(
    problems: Problems,
    out: str | Path,
    *,
    lm: dspy.BaseLM | None = None,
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
    chosen, settings = build_methods(methods, variants, options, began)
    engine, rules = engine_of(lm), Rules(tolerance, sandbox, public_tests)
    seed = lm.kwargs.get("seed") if seed is None else seed
    _check(chosen, engine, examples, sandbox)
    identity = describe(lm, settings, seed) | {"tolerance": tolerance, "public_tests": public_tests}

    with open_run(Path(out), lm, identity, [*map(record, examples)], [method.arm for method in chosen]) as writer:
        info = writer.run.info
        info.sources |= sources or {}
        work = _plan(writer.run, examples, samples, chosen)
        tracker = Tracker(track, info.mlflow)
        tracker.start(info.id, writer.run.folder.resolve().name, identity, experiment)
        info.mlflow = tracker.state
        save_info(writer.run)

        concurrency = concurrency or default_concurrency(engine, settings, sum(method.branches for method in chosen))
        runner = Runner(lm, writer, rules, seed, concurrency)
        try:
            with progress_bar(progress and bool(work)) as bar, tracker.tracing(traces):
                tally = Tally(bar, sum(len(item.methods) for item in work), writer.run.results())
                writer.on_request = tally.count
                if any(method.arm.method == "alpha1" for method in chosen):
                    background.run(calibrate(runner, examples, settings))
                background.run(runner.run(work, tally.add))
        except BaseException as error:
            tracker.finish("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        return publish(Run(out), tracker)


def _check(methods: list[Method], engine: Engine | None, examples: list[dspy.Example], sandbox: bool) -> None:
    for name in (method.arm.method for method in methods if method.arm.method in THINKING):
        if not (engine and engine.template):
            raise InputError(f"{name} edits the model's thinking, which a chat endpoint does not allow")
        if not engine.template.can_think:
            raise InputError(f"{name} needs a thinking model, and the template of {engine.model} has no <think>")
    if sandbox and any(example.kind == "code" for example in examples):
        require_sandbox()


def _plan(run: Run, examples: list[dspy.Example], samples: int, methods: list[Method]) -> list[Work]:
    """What is missing. Every problem gets its first sample before any gets a second, so a part is still a fair part."""
    done = {(*result.key[:3], result.arm) for result in run.results()}
    counts = Counter((key[0], key[3]) for key in done)
    work = []
    for sample in range(samples):
        for example in examples:
            if missing := [m for m in methods if (example.benchmark, example.id, sample, m.arm.name) not in done]:
                work.append(Work(example, sample, missing))
                counts.update((example.benchmark, method.arm.name) for method in missing)
    for arm in run.info.arms:
        for (benchmark, name), count in counts.items():
            if name == arm.name:
                arm.planned[benchmark] = max(count, arm.planned.get(benchmark, 0))
    return work
