"""Compile a wording: search on one part of the problems, choose on another, and measure on a third."""

import random
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dspy

from rrs_program.engines.bridge import engine_of
from rrs_program.engines.client import derive
from rrs_program.errors import InputError, RRSError, require
from rrs_program.evaluation.data.examples import Asking, Problems
from rrs_program.evaluation.methods.catalogue import for_run
from rrs_program.evaluation.runs import Run, identity
from rrs_program.evaluation.runs.progress import progress_bar
from rrs_program.evaluation.runs.runner import default_concurrency
from rrs_program.evaluation.runs.writer import open_run
from rrs_program.integrations.tracking import Tracker
from rrs_program.module import RRSModule
from rrs_program.optimize.bench import Bench, Halt, Tunable, Wording
from rrs_program.optimize.posing import asked_as, posed, starting_module
from rrs_program.optimize.search import OPTIMIZERS, Proposals, Search
from rrs_program.settings import Settings
from rrs_program.tasks import Grading, Metric, OwnTask, Verifier, require_graders, task_of
from rrs_program.writing.replay import Replay

if TYPE_CHECKING:
    from rrs_program.optimize.outcome import Compiled

_FEWEST = 6


def check_installed(optimizer: str, track: bool) -> None:
    if optimizer not in OPTIMIZERS:
        raise InputError(f"there is no optimizer {optimizer!r}: choose from {', '.join(OPTIMIZERS)}")
    require("optimize", "scipy", *(["optuna"] if optimizer == "mipro" else []), *(["mlflow"] if track else []))


def compile_wording(
    problems: Problems,
    out: str | Path,
    *,
    signature: str | type[dspy.Signature] | None = None,
    metric: Metric | None = None,
    verifier: Verifier | None = None,
    optimizer: str = "gepa",
    lm: dspy.BaseLM | None = None,
    critic_lm: dspy.BaseLM | None = None,
    reflection_lm: dspy.BaseLM | None = None,
    variant: str | Path | RRSModule | None = None,
    max_trials: int | None = None,
    token_price: float = 0.0,
    tune_draft: bool = False,
    tune_strategy: bool = False,
    auto: bool = False,
    drafts: str | Path | None = None,
    limit: int | None = None,
    seed: int | None = None,
    concurrency: int | None = None,
    tolerance: float | None = None,
    sandbox: bool = True,
    metric_timeout: float = Grading.metric_timeout,
    track: bool = True,
    name: str | None = None,
    alias: str = "best",
    experiment: str | None = None,
    progress: bool = True,
    **options: Any,
) -> "Compiled":
    """Tune the critique's and the revision's wording for a model and its problems, and save it as a variant.

        compiled = compile_wording("gsm8k", "mine.json", limit=300, reflection_lm=dspy.LM("openai/gpt-5"))
        print(compiled)
        compiled.module(problem="...")
        compile_wording(examples, "sql.json", signature="question, tables -> sql", metric=same_rows, verifier=runs)

    Args:
        out: The variant's file. It is written whenever a wording takes the lead. The drafts are kept beside it.
        signature, metric, verifier, metric_timeout: Your own task, as for `evaluate`. GEPA's proposer reads the
            metric's feedback.
        optimizer: `gepa`, `mipro` or `copro`; or `none`, to tune only the strategy.
        critic_lm: Writes the critiques. By default, `lm`.
        reflection_lm: Proposes the wordings. By default, `lm` itself.
        variant: The wording to start from: a file, a `prompts:/` URI, or a module, which brings its signature.
        max_trials: The search's budget. A trial is one wording on one problem. By default 12 a validation problem.
        token_price: What 1,000 tokens cost, in the metric's units. Without a metric, a right answer earns 1.
        tune_draft: Tune the draft's wording too. Each wording of it needs drafts of its own.
        tune_strategy: First choose the evidence to gather, and the confidence below which to gather it.
        auto: Start from the strategy of `RRSModule.auto`.
        drafts: A folder of `rrs eval`, whose drafts are used.
        seed: For the split (0 by default) and the requests (none by default).
        name, alias: In MLflow's prompt registry. The name is by default the file's.
        options: For `RRSModule`: `budget`, `forks`, `vote_on` and so on.
    """
    check_installed(optimizer, track)
    from rrs_program.evaluation.analysis.settings import readable
    from rrs_program.optimize import strategies
    from rrs_program.optimize.ledger import Ledger
    from rrs_program.optimize.outcome import Compiled

    out = Path(out)
    if out.suffix != ".json" or out.is_dir():
        raise InputError(f"a variant is a file whose name ends in .json, not {out}")
    if optimizer == "none" and not tune_strategy:
        raise InputError("without an optimizer there is nothing to tune but the strategy: add --tune-strategy")
    if not metric_timeout > 0:
        raise InputError(f"metric_timeout must be above 0, not {metric_timeout}")
    asking, grading = Asking(signature, metric, sandbox), Grading(tolerance, sandbox, metric_timeout=metric_timeout)
    given = posed(problems, limit, asking, variant)
    module = starting_module(variant, given, asking, grading, options | ({"verifier": verifier} if verifier else {}))
    if (lm := lm or module.initial.lm or dspy.settings.lm) is None:
        raise InputError("no LM is set: pass lm=connect(...), or call dspy.configure(lm=...)")
    module = for_run(module, critic_lm)
    has_verifier = bool(module.verifier) or all(task_of(example).verifier(example, grading) for example in given)
    if auto:
        posing = module.with_options(asked_as(task_of(given[0]), module).signature)
        given_options = {name: value for name, value in options.items() if name in Settings.model_fields}
        module = posing.made_auto(has_verifier, **given_options)
    seed = lm.kwargs.get("seed") if seed is None else seed
    examples = {example.problem: example for example in given}  # One text cannot be in two parts.
    train, validation, test = split(list(examples.values()), seed or 0)
    max_trials = 12 * len(validation) if max_trials is None else max_trials
    if max_trials < 2 * len(validation):
        raise InputError(f"two wordings on {len(validation)} validation problems take more than {max_trials} trials")
    require_graders(examples.values(), grading)
    settings = identity.of_drafts(lm, module.settings, seed)
    stored = _stored_drafts(drafts, lm, settings, given)
    threads = concurrency or default_concurrency(engine_of(lm), module.settings, module.outline.width)
    folder = out.with_suffix(".drafts") / f"{derive(_naming(settings, lm)):08x}"
    proposer = reflection_lm or lm

    with open_run(folder, lm, _naming(settings, lm), [], []) as writer, progress_bar(progress) as bar:
        bar.console.file = bar.console.file  # Fixed now, since the search sends standard error to its log.
        if stored:
            writer.run.info.date = identity.date_of(stored, lm)
        task = bar.add_task("", total=max_trials + 2 * len(test))

        def replay_for(example: dspy.Example) -> Replay:
            replay = writer.recorder.replay(unit := (example.benchmark, example.id, 0))
            replay.known |= stored.completions(unit) if stored else {}
            return replay

        def tried(candidate: Wording) -> None:
            ledger.consider(candidate)
            shown = "" if ledger.best_score is None else f", best {ledger.best_score:.3f} on validation"
            bar.update(task, advance=1, description=f"{len(bench.candidates)} wordings{shown}")

        bench = Bench(lm, examples, replay_for, grading, seed, token_price, tune_draft, max_trials, tried)
        bench.tune_strategy = tune_strategy
        first, proposals, tracker = bench.candidate(module), Proposals(bench), Tracker(track)
        ledger = Ledger(out, bench, first, train, validation, tracker)
        params = {"optimizer": optimizer, "proposer": proposer.model, "max_trials": max_trials, "price": token_price}
        params |= {f"{name}_model": phase.lm.model for name, phase in module.named_predictors() if phase.lm}
        params |= {"signature": OwnTask(module.signature).fields}
        params |= {"metric": getattr(metric, "__name__", type(metric).__name__)} if metric else {}
        tracker.start(uuid.uuid4().hex, f"optimize {out.stem}", readable(settings) | params, experiment)
        ledger.registers = bool(tracker.takes(name))  # So that any warning comes before the search.
        try:
            bench.run_all([first], validation, threads)
            if tune_strategy:
                strategies.tune_strategy(ledger, has_verifier, threads)
            if optimizer == "none":
                stopped = "only the strategy was tuned"
            elif tune_draft or strategies.uses_wording(ledger.best.module):
                plan = Search(optimizer, proposer, proposals, max_trials, threads, seed or 0)
                stopped = plan.run(Tunable(ledger.best.module, bench), train, validation, folder / "optimizer.log")
            else:
                stopped = "the strategy has no critique and no program, so no wording was tried"
            best, bench.allowed = ledger.best, None
            bar.update(task, completed=max_trials)
            bench.run_all([first, best] if best is not first else [], test, threads)
            bar.update(task, completed=max_trials + 2 * len(test))
        except BaseException as error:
            bench.halt("interrupted")
            if not out.exists():  # An earlier compile's variant gives way only to a wording that has won.
                ledger.save()
            ledger.record_candidates()
            tracker.finish("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            if isinstance(error, Halt):
                raise RRSError(str(error)) from error
            raise

    ledger.save()
    parts = {"train": train, "validation": validation, "test": test}
    compiled = Compiled(
        module=best.module.with_options(asked_as(task_of(test[0]), module).signature),
        before=first.wording,
        after=best.wording,
        split={part: [example.id for example in members] for part, members in parts.items()},
        candidates=ledger.record_candidates(),
        stopped=stopped,
        unreadable_proposals=proposals.unreadable,
        generated_tokens=bench.generated,
        strategy_before=first.module.plan,
        strategy_after=best.module.plan,
    )
    if best is not first:
        compiled.compare(first.on(test), best.on(test))
    ledger.publish(compiled, name, alias)
    return compiled


def split(examples: list[dspy.Example], seed: int) -> tuple[list[dspy.Example], ...]:
    """Train, validation and test: 40, 30 and 30 in a hundred."""
    if len(examples) < _FEWEST:
        raise InputError(f"a compile needs at least {_FEWEST} different problems, and has {len(examples)}")
    shuffled = random.Random(seed).sample(examples, len(examples))
    held = round(0.3 * len(examples))
    return shuffled[2 * held :], shuffled[held : 2 * held], shuffled[:held]


def _stored_drafts(
    folder: str | Path | None, lm: dspy.BaseLM, settings: dict[str, Any], examples: list[dspy.Example]
) -> Run | None:
    if not folder:
        return None
    stored = identity.stored_settings(run := Run(folder), lm)
    if change := identity.difference(stored, settings | {"seed": stored.get("seed")}):
        raise InputError(f"the drafts in {folder} were made with {change}")
    if own := [example for example in examples if isinstance(task_of(example), OwnTask)]:
        asked = stored.get("signature")
        if asked and asked not in {example.task.fields for example in own}:
            raise InputError(f"the drafts in {folder} were made with another signature, {asked}")
        drafted = {(problem.benchmark, problem.problem_id, problem.problem) for problem in run.problems()}
        if not any((example.benchmark, example.id, example.problem) in drafted for example in own):
            raise InputError(f"{folder} has none of these problems with the same id, inputs and instructions")
    return run


def _naming(settings: dict[str, Any], lm: dspy.BaseLM) -> dict[str, Any]:
    """What names a folder of drafts. Newer settings count only when used, so that older drafts are found again."""
    engine = engine_of(lm)
    unused: tuple[Any, ...] = (None, {}, engine and engine.default_precision)
    left_out = {name for name in ("system", "template_args", "precision", "other_options") if settings[name] in unused}
    # Another template gives other requests, which are stored beside the old.
    return {name: value for name, value in settings.items() if name not in {*left_out, "template"}}
