"""`rrs eval`: compare methods."""

import json
import shlex
import sys
import tomllib
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from rrs_program.cli.model_options import VARIANT_HELP, AsJson, ModelFlags, RunFlags, StrategyFlags, VoteOn, listed
from rrs_program.cli.report import show
from rrs_program.cli.source_options import Limit, SourceFlags, Sources
from rrs_program.cli.task_options import TaskFlags, instance, require_signature
from rrs_program.cli.terminal import if_stopped
from rrs_program.errors import InputError, RRSError, require

_CONFIG_NAMES = {"variant": "variants", "rule": "rules", "template_arg": "template_args", "json": "as_json"}
_METHODS = (
    "Any of base, base-forced, cod, chain-of-draft, s1, alpha1, critique-only, direct-revision, rrs, rrs-adaptive, "
    "rrs-auto, vote, resample and program."
)


def _read_config(context: Context, path: Path | None) -> None:
    """A config gives the flags their defaults, so the command line overrides it."""
    if path is None:
        return
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML: {error}") from None
    names = {parameter.name for parameter in context.command.params} - {"config_file"}
    defaults: dict[str, Any] = {}
    for key, value in config.items():
        name = key.replace("-", "_")
        name = _CONFIG_NAMES.get(name, name)
        if name not in names:
            raise InputError(f"{path}: there is no option {key!r}")
        if name == "template_args" and isinstance(value, dict):
            value = [f"{variable}={json.dumps(given, default=str)}" for variable, given in value.items()]
        if name in ("sources", "variants", "rules", "template_args"):
            defaults[name] = value if isinstance(value, list) else [value]
        else:
            defaults[name] = ",".join(map(str, value)) if isinstance(value, list) else value
    context.default_map = defaults


def evaluate(
    *,
    sources: Sources,
    out: Annotated[Path, Option(metavar="DIR", help="The run folder. An existing one is resumed.")],
    config_file: Annotated[
        Path | None,
        Option("--config", metavar="FILE", is_eager=True, callback=_read_config, help="Options, in TOML."),
    ] = None,
    methods: Annotated[str, Option(metavar="A,B", help=_METHODS)] = "base,base-forced,rrs",
    auto: Annotated[bool, Option("--auto", help="Run rrs-auto in the place of rrs.")] = False,
    samples: Annotated[int, Option(min=1, metavar="N", help="For each problem.")] = 1,
    limit: Limit = None,
    task: TaskFlags,
    program: Annotated[
        str | None, Option(metavar="FILE:NAME", help="Your dspy.Module, to compare with its reflection off and on.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="FILE:NAME", help="Your program as it was. The verdict is then against this.")
    ] = None,
    models: ModelFlags,
    variants: Annotated[
        list[str] | None, Option("--variant", metavar="FILE", help=f"{VARIANT_HELP} May be repeated.")
    ] = None,
    flags: StrategyFlags,
    vote_on: VoteOn = None,
    public_tests: Annotated[
        bool, Option(help="Use a coding problem's as the verifier, and a built-in task's own verifier.")
    ] = True,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Stop, ready to resume, once the folder has cost this much.")
    ] = None,
    run: RunFlags,
    traces: Annotated[bool, Option("--traces", help="Record a trace of each result in MLflow.")] = False,
    reading: SourceFlags,
    as_json: AsJson = False,
) -> None:
    """Find out whether reflection helps a model, and at what cost."""
    require("eval", "scipy", *(["mlflow"] if run.track else []))
    cycle, options = flags.options(), reading.options()

    from rrs_program.evaluation import experiment
    from rrs_program.evaluation.data.examples import Asking, gather, require_gold, signature_of
    from rrs_program.evaluation.data.problems import load_problems
    from rrs_program.evaluation.methods.catalogue import build_methods
    from rrs_program.evaluation.methods.program import baseline_method, program_methods
    from rrs_program.evaluation.runs import Run

    # Whatever can be refused is refused before a model is loaded.
    own = task.options()
    if auto and program:
        raise InputError("a whole program brings its own strategy: build it with RRSModule.auto, and leave out --auto")
    if auto:
        methods = ",".join([*(name for name in listed(methods) if name.lower() != "rrs"), "rrs-auto"])
    cycle |= ({"vote_on": listed(vote_on)} if vote_on else {}) | {n: own.pop(n) for n in own.keys() & {"verifier"}}
    if program:
        own["program"] = instance(program)
        program_methods(own["program"], cycle, None)
        own["signature"] = own.get("signature") or signature_of(own["program"], ())
        if not own["signature"]:
            require_signature(own["program"])
    else:
        build_methods(listed(methods), variants or (), cycle, signature=own.get("signature"))
    if baseline:
        own["baseline"] = instance(baseline, "--baseline")
        baseline_method(own["baseline"])
        own["signature"] = own.get("signature") or signature_of(own["baseline"], ())
    signature = own.get("signature")
    loaded = {source: load_problems(source, signature=signature, limit=limit, **options) for source in sources}
    examples = [example for examples in loaded.values() for example in examples]
    if not (out / "run.json").exists():
        require_gold(gather(examples, None, Asking(signature, own.get("metric"))))
    lms = models.connect()
    resume = f"Nothing is lost. To resume: {shlex.join(['rrs', *sys.argv[1:]])}"
    with if_stopped(resume):
        summary = experiment.evaluate(
            examples,
            out,
            methods=listed(methods),
            variants=variants or (),
            samples=samples,
            public_tests=public_tests,
            max_cost=max_cost,
            traces=traces,
            sources={read[0].benchmark: {"source": source, "options": options} for source, read in loaded.items()},
            **lms | asdict(run) | cycle | own,
        )
    show([out], as_json=as_json)
    if summary.stopped:
        raise RRSError(f"the run stopped because {summary.stopped}. To go on, give the command a higher --max-cost")
    if errors := [result.error for result in Run(out).results() if result.status == "error"]:
        raise RRSError(f"{len(errors)} results are errors, such as: {errors[0]} - {resume}")
