"""Compile a wording: search on one part of the problems, choose on another, and measure on a third."""

import json
import random
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import Any

import dspy

from rrs_program.answers.code import require_sandbox
from rrs_program.engines.bridge import engine_of
from rrs_program.errors import InputError, RRSError, require
from rrs_program.evaluation.examples import Problems, gather
from rrs_program.evaluation.experiment import describe
from rrs_program.evaluation.jsonl import replace_file
from rrs_program.evaluation.progress import progress_bar
from rrs_program.evaluation.runner import default_concurrency
from rrs_program.evaluation.sample import Rules
from rrs_program.evaluation.store import Run
from rrs_program.evaluation.writer import open_run
from rrs_program.module import RRSModule
from rrs_program.optimize.bench import Bench, Candidate, Halt, Tunable
from rrs_program.optimize.search import OPTIMIZERS, Proposals, search
from rrs_program.pen import derive
from rrs_program.replay import Replay
from rrs_program.task import CODE
from rrs_program.tracking import Tracker
from rrs_program.variants import load_variant, variant_text

_FEWEST = 6


def check_installed(optimizer: str, track: bool) -> None:
    if optimizer not in OPTIMIZERS:
        raise InputError(f"there is no optimizer {optimizer!r}: choose from {', '.join(OPTIMIZERS)}")
    require("optimize", "scipy", *(["optuna"] if optimizer == "mipro" else []), *(["mlflow"] if track else []))


def compile_wording(
    problems: Problems,
    out: str | Path,
    *,
    optimizer: str = "gepa",
    lm: dspy.BaseLM | None = None,
    reflection_lm: dspy.BaseLM | None = None,
    variant: str | Path | RRSModule | None = None,
    max_trials: int | None = None,
    token_price: float = 0.0,
    tune_draft: bool = False,
    drafts: str | Path | None = None,
    limit: int | None = None,
    seed: int | None = None,
    concurrency: int | None = None,
    tolerance: float | None = None,
    sandbox: bool = True,
    track: bool = True,
    name: str | None = None,
    alias: str = "best",
    experiment: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Any:
    """Tune the critique's and the revision's wording for a model and its problems, and save it as a variant.

        compiled = compile_wording("gsm8k", "mine.json", limit=300, reflection_lm=dspy.LM("openai/gpt-5"))
        print(compiled)
        compiled.module(problem="...")

    Args:
        out: The variant's file. It holds the best wording so far, and the drafts are kept in a folder beside it.
        optimizer: `gepa`, `mipro` or `copro`.
        reflection_lm: Proposes the wordings. By default, `lm` itself.
        variant: The wording to start from: a file, a `prompts:/` URI, or a module with one input and one output.
        max_trials: The search's budget. A trial is one wording on one problem. By default 12 a validation problem.
        token_price: What 1,000 tokens cost, where a right answer earns 1.
        tune_draft: Tune the draft's wording too. Each wording of it needs drafts of its own.
        drafts: A folder of `rrs eval`, whose drafts are used.
        seed: For the split (0 by default) and the requests (none by default).
        name, alias: In MLflow's prompt registry. The name is by default the file's.
        options: For `RRSModule`.
    """
    check_installed(optimizer, track)
    from rrs_program.evaluation.statistics import difference
    from rrs_program.optimize.outcome import Compiled, measures

    out = Path(out)
    if out.suffix != ".json" or out.is_dir():
        raise InputError(f"a variant is a file whose name ends in .json, not {out}")
    module = variant.with_options(**options) if isinstance(variant, RRSModule) else load_variant(variant, **options)
    if (lm := lm or module.initial.lm or dspy.settings.lm) is None:
        raise InputError("no LM is set: pass lm=connect(...), or call dspy.configure(lm=...)")
    if len(module.task.inputs) != 1 or len(module.task.outputs) != 1:
        raise InputError("compile_wording needs a module with one input and one output; use DSPy's optimisers directly")
    module.set_lm(None)
    seed = lm.kwargs.get("seed") if seed is None else seed
    examples = {example.problem: example for example in gather(problems, limit)}  # One text cannot be in two parts.
    train, validation, test = split(list(examples.values()), seed or 0)
    max_trials = 12 * len(validation) if max_trials is None else max_trials
    if max_trials < 2 * len(validation):
        raise InputError(f"two wordings on {len(validation)} validation problems take more than {max_trials} trials")
    if sandbox and any(example.kind == "code" for example in examples.values()):
        require_sandbox()
    settings = describe(lm, module.settings, seed)
    stored = _stored_drafts(drafts, settings)
    engine = engine_of(lm)
    capacity, context = (engine.capacity, engine.context) if engine else (None, None)
    threads = concurrency or default_concurrency(
        capacity, context, module.settings.budget, 1.0, module.settings.forks / 3
    )
    folder = out.with_suffix(".drafts") / f"{derive(settings):08x}"

    with open_run(folder, settings, [], []) as writer, progress_bar(progress) as bar:
        bar.console.file = bar.console.file  # Fixed now, since the search sends standard error to its log.
        task = bar.add_task("", total=max_trials + 2 * len(test))

        def replay_for(example: dspy.Example) -> Replay:
            replay = writer.replay(unit := (example.benchmark, example.id, 0))
            replay.known |= stored.completions(unit) if stored else {}
            return replay

        bench = Bench(lm, examples, replay_for, Rules(tolerance, sandbox), seed, token_price, tune_draft, max_trials)
        first = best = bench.candidate(module)

        def tried(candidate: Candidate) -> None:
            nonlocal best
            score, to_beat = candidate.score(validation), best.score(validation)
            if score is not None and to_beat is not None and score > to_beat:
                best = candidate
                replace_file(out, [variant_text(best.module)])
            shown = "" if to_beat is None else f", best {best.score(validation):.3f} on validation"
            bar.update(task, advance=1, description=f"{len(bench.candidates)} wordings{shown}")

        bench.tried = tried
        proposer, proposals = reflection_lm or lm, Proposals(bench)
        tracker = Tracker(track)
        params = {
            "optimizer": optimizer,
            "proposer": proposer.model,
            "max_trials": max_trials,
            "token_price": token_price,
        }
        tracker.start(uuid.uuid4().hex, f"optimize {out.stem}", settings | params, experiment)

        def record() -> list[dict[str, Any]]:
            rows = []
            for candidate in bench.candidates.values():
                # A score over part of the validation problems cannot be compared with the others.
                whole = candidate.on(validation) if candidate.score(validation) is not None else []
                figures = measures("train", candidate.on(train)) | measures("validation", whole)
                wording = {f"wording.{phase}": text for phase, text in candidate.wording.items()}
                files = {"variant.json": variant_text(candidate.module)}
                tracker.child(f"candidate {candidate.number}", wording | {"winner": candidate is best}, figures, files)
                rows.append({"wording": candidate.wording, **figures})
            return rows

        stopped, log = "the optimizer finished", folder / "optimizer.log"
        try:
            _try(bench, [first], validation, threads)
            try:
                search(optimizer, Tunable(module, bench), train, validation, proposer=proposer, proposals=proposals,
                       trials=max_trials, threads=threads, seed=seed or 0, log=log)  # fmt: skip
            except Halt as halt:
                if bench.halted:
                    raise
                stopped = str(halt)
            bench.allowed, bench.tried = None, lambda _: bar.advance(task)
            bar.update(task, completed=max_trials)
            _try(bench, [first, best] if best is not first else [], test, threads)
            bar.update(task, completed=max_trials + 2 * len(test))
        except BaseException as error:
            bench.halt("interrupted")
            if not out.exists():
                replace_file(out, [variant_text(best.module)])
            record()
            tracker.finish("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            if isinstance(error, Halt):
                raise RRSError(str(error)) from error
            raise

    replace_file(out, [text := variant_text(best.module)])
    parts = {"train": train, "validation": validation, "test": test}
    compiled = Compiled(
        module=best.module.with_options(CODE if test[0].kind == "code" and module.task.is_mathematics else None),
        before=first.wording,
        after=best.wording,
        split={part: [example.id for example in members] for part, members in parts.items()},
        candidates=record(),
        stopped=stopped,
        unreadable_proposals=proposals.unreadable,
        generated_tokens=bench.generated,
    )
    if best is not first:
        before, after = first.on(test), best.on(test)
        compiled.test = difference([new.is_right - old.is_right for old, new in zip(before, after, strict=True)])
        compiled.test_measures = measures("test_before", before) | measures("test_after", after)
    _publish(tracker, compiled, text, name or re.sub(r"[^\w.-]", "-", out.stem, flags=re.A), alias, lm)
    tracker.log(measures("validation", best.on(validation)))
    tracker.finish("FINISHED", compiled.conclusion)
    return compiled


def split(examples: list[dspy.Example], seed: int) -> tuple[list[dspy.Example], ...]:
    """Train, validation and test: 40, 30 and 30 in a hundred."""
    if len(examples) < _FEWEST:
        raise InputError(f"a compile needs at least {_FEWEST} different problems, and has {len(examples)}")
    shuffled = random.Random(seed).sample(examples, len(examples))
    held = round(0.3 * len(examples))
    return shuffled[2 * held :], shuffled[held : 2 * held], shuffled[:held]


def _try(bench: Bench, candidates: list[Candidate], examples: list[dspy.Example], threads: int) -> None:
    def one(example: dspy.Example) -> None:
        for candidate in candidates:
            bench.run(candidate.module, example.problem)

    pool = ThreadPoolExecutor(threads)
    try:
        with dspy.context(trace=None):
            for future in [pool.submit(copy_context().run, one, example) for example in examples]:
                future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _stored_drafts(folder: str | Path | None, settings: dict[str, Any]) -> Run | None:
    run = Run(folder) if folder else None
    for name, value in settings.items():
        if run and name != "seed" and run.info.settings.get(name) != value:
            raise InputError(f"the drafts in {folder} were made with {name}={run.info.settings.get(name)}, not {value}")
    return run


def _publish(tracker: Tracker, compiled: Any, text: str, name: str, alias: str, lm: dspy.BaseLM) -> None:
    figures = {"generated_tokens": compiled.generated_tokens, **compiled.test_measures}
    if test := compiled.test:
        figures |= {"test_difference": test.value, "test_difference_low": test.low, "test_difference_high": test.high}
    tracker.log(figures, {"variant.json": text, "compile.json": json.dumps(compiled.to_dict(), indent=2)})
    compiled.prompt_uri = tracker.register(name, text, alias, compiled.conclusion)
    # MLflow pickles DSPy's settings with the program, so they must hold no key, and no history of prompts.
    keyless = lm.copy()
    keyless.kwargs.pop("api_key", None)
    with dspy.context(lm=keyless, callbacks=[]):
        compiled.model_uri = tracker.log_program(compiled.module)
