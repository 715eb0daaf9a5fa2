"""Compile a wording: search on one part of the problems, choose on another, and measure on a third."""

import math
import random
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dspy

from rrs_program.engines.bridge import engine_of
from rrs_program.engines.client import derive
from rrs_program.errors import InputError, require
from rrs_program.evaluation.data.examples import Asking, Problems
from rrs_program.evaluation.methods.catalogue import for_run
from rrs_program.evaluation.runs import Unit, identity
from rrs_program.evaluation.runs.runner import default_concurrency
from rrs_program.evaluation.runs.writer import open_run
from rrs_program.integrations.tracking import Tracker
from rrs_program.module import RRSModule
from rrs_program.optimize.bench import Bench
from rrs_program.optimize.clock import Clock
from rrs_program.optimize.drafts import naming, stored_drafts
from rrs_program.optimize.optimizers import OF_DSPY
from rrs_program.optimize.posing import asked_as, posed, starting_module
from rrs_program.optimize.proposer import Proposer
from rrs_program.optimize.wording import Tuning, Wording
from rrs_program.progress import ProgressBar
from rrs_program.settings import Settings
from rrs_program.tasks import Grading, Metric, OwnTask, Verifier, require_graders, task_of
from rrs_program.writing.replay import Replay

if TYPE_CHECKING:
    from rrs_program.optimize.outcome import Compiled

OPTIMIZERS = ("halving", "library", *OF_DSPY, "none")
_FEWEST = 6
_MINUTES = 60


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
    optimizer: str = "halving",
    lm: dspy.BaseLM | None = None,
    critic_lm: dspy.BaseLM | None = None,
    proposer: dspy.BaseLM | None = None,
    variant: str | Path | RRSModule | None = None,
    minutes: float | None = None,
    max_trials: int | None = None,
    token_price: float = 0.0,
    tune_draft: bool = False,
    tune_instructions: bool = False,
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
    """Search for a wording that suits a model and its problems, and save it as a variant.

        compiled = compile_wording("gsm8k", "mine.json", limit=300, minutes=30)
        print(compiled)
        compiled.module(problem="...")
        compile_wording(examples, "sql.json", signature="question, tables -> sql", metric=same_rows, verifier=runs)

    Args:
        out: The variant's file. It is written whenever a wording takes the lead. The drafts are kept beside it.
        signature, metric, verifier, metric_timeout: Your own task, as for `evaluate`. The proposer reads the
            metric's feedback.
        optimizer: `halving`, RRS's own search; `library`, the same with no proposer; DSPy's `gepa`, `mipro` or
            `copro`; or `none`, to tune only the strategy.
        critic_lm: Writes the critiques. By default, `lm`.
        proposer: Writes new wordings. By default, `lm` itself.
        variant: The wording to start from: a file, a `prompts:/` URI, or a module, which brings its signature.
        minutes: The time for all of it. By default 60 for RRS's own search, unless `max_trials` is given.
        max_trials: A trial is one wording on one problem. DSPy's optimisers have by default 12 a validation problem.
        token_price: What 1,000 tokens cost, in the metric's units. Without a metric, a right answer earns 1.
        tune_draft: Tune the draft's wording too. Each wording of it needs drafts of its own.
        tune_instructions: Also look for advice to put after your signature's instructions. It needs new drafts too.
        tune_strategy: First choose the evidence to gather, and the confidence below which to gather it.
        auto: Start from the strategy of `RRSModule.auto`.
        drafts: A folder of `rrs eval`, whose drafts are used.
        seed: For the split (0 by default) and the requests (none by default).
        name, alias: In MLflow's prompt registry. The name is by default the file's.
        options: For `RRSModule`: `budget`, `forks`, `vote_on` and so on.
    """
    check_installed(optimizer, track)
    from rrs_program.evaluation.analysis.settings import readable
    from rrs_program.optimize.course import Course
    from rrs_program.optimize.ledger import Ledger

    out = Path(out)
    if out.suffix != ".json" or out.is_dir():
        raise InputError(f"a variant is a file whose name ends in .json, not {out}")
    if optimizer == "none" and not tune_strategy:
        raise InputError("without an optimizer there is nothing to tune but the strategy: add --tune-strategy")
    if not metric_timeout > 0:
        raise InputError(f"metric_timeout must be above 0, not {metric_timeout}")
    if minutes is not None and not minutes > 0:
        raise InputError(f"minutes must be above 0, not {minutes}")
    if minutes is None and max_trials is None and optimizer in ("halving", "library"):
        minutes = _MINUTES
    clock = Clock(minutes)
    asking, grading = Asking(signature, metric, sandbox), Grading(tolerance, sandbox, metric_timeout=metric_timeout)
    given = posed(problems, limit, asking, variant)
    task, *other_tasks = set(map(task_of, given))
    if tune_instructions and (other_tasks or not isinstance(task, OwnTask)):
        raise InputError("only a task with a signature has instructions to tune: give one, or use --tune-draft")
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
    if max_trials is None and optimizer in OF_DSPY:
        max_trials = 12 * len(validation)
    if max_trials is not None and max_trials < 2 * len(validation):
        raise InputError(f"two wordings on {len(validation)} validation problems take more than {max_trials} trials")
    require_graders(examples.values(), grading)
    settings = identity.of_drafts(lm, module.settings, seed)
    stored = stored_drafts(drafts, lm, settings, given)
    threads = concurrency or default_concurrency(engine_of(lm), module.settings, module.outline.width)
    folder = out.with_suffix(".drafts") / f"{derive(naming(settings, lm)):08x}"
    tuning = Tuning(tune_draft, tune_instructions, tune_strategy)

    with open_run(folder, lm, naming(settings, lm), [], []) as writer, ProgressBar(progress) as bar:
        bar.console.file = bar.console.file  # Fixed now, since DSPy's optimisers send standard error to their log.
        if stored:
            writer.run.info.date = identity.date_of(stored, lm)
        counter = bar.add_task("", total=None)

        def replay_for(unit: Unit) -> Replay:
            replay = writer.recorder.replay(unit)
            replay.known |= stored.completions(unit) if stored else {}
            return replay

        def tried(candidate: Wording) -> None:
            ledger.consider(candidate)
            shown = "" if ledger.best_score is None else f", best {ledger.best_score:.3f} on validation"
            bar.update(counter, advance=1, description=f"{len(bench.candidates)} wordings{shown}")

        bench = Bench(lm, examples, replay_for, grading, threads, seed, token_price, tuning, tried)
        writing = Proposer(proposer or lm, bench, module.settings.budget)
        tracker = Tracker(track)
        ledger = Ledger(out, bench, bench.candidate(module), train, validation, tracker)
        params: dict[str, Any] = {
            "optimizer": optimizer,
            "minutes": minutes,
            "max_trials": max_trials,
            "price": token_price,
        }
        params["proposer"] = None if optimizer in ("library", "none") else writing.lm.model
        params |= {f"{name}_model": phase.lm.model for name, phase in module.named_predictors() if phase.lm}
        params["signature"] = OwnTask(module.signature).fields
        params["metric"] = metric and getattr(metric, "__name__", type(metric).__name__)
        tracker.start(uuid.uuid4().hex, f"optimize {out.stem}", readable(settings) | params, experiment)
        ledger.registers = bool(tracker.takes(name))  # So that any warning comes before the search.
        course = Course(optimizer, ledger, writing, clock, max_trials or math.inf, has_verifier, folder)
        compiled = course.run(test)

    ledger.publish(compiled, name, alias)
    return compiled


def split(examples: list[dspy.Example], seed: int) -> tuple[list[dspy.Example], ...]:
    """Train, validation and test: 40, 30 and 30 in a hundred."""
    if len(examples) < _FEWEST:
        raise InputError(f"a compile needs at least {_FEWEST} different problems, and has {len(examples)}")
    shuffled = random.Random(seed).sample(examples, len(examples))
    held = round(0.3 * len(examples))
    return shuffled[2 * held :], shuffled[held : 2 * held], shuffled[:held]
