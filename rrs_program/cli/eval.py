"""`rrs eval`: compare methods."""

import json
import shlex
import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from rrs_program.cli import model_options as options
from rrs_program.cli import source_options
from rrs_program.cli.report import show
from rrs_program.cli.terminal import plain
from rrs_program.errors import InputError, RRSError, require

_PASSED = ("samples", "concurrency", "tolerance", "sandbox", "public_tests", "track", "traces", "experiment")
_CONFIG_NAMES = {"variant": "variants", "template_arg": "template_args", "json": "as_json"}
_METHODS = (
    "Any of base, base-forced, cod, chain-of-draft, s1, alpha1, critique-only, direct-revision, rrs, rrs-adaptive "
    "and vote."
)


def _read_config(context: typer.Context, path: Path | None) -> None:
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
        if name in ("sources", "variants", "template_args"):
            defaults[name] = value if isinstance(value, list) else [value]
        else:
            defaults[name] = ",".join(map(str, value)) if isinstance(value, list) else value
    context.default_map = defaults


def evaluate(
    sources: source_options.Sources,
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The run folder. An existing one is resumed.")],
    config_file: Annotated[
        Path | None,
        typer.Option("--config", metavar="FILE", is_eager=True, callback=_read_config, help="Options, in TOML."),
    ] = None,
    methods: Annotated[str, typer.Option("--methods", metavar="A,B", help=_METHODS)] = "base,base-forced,rrs",
    samples: Annotated[int, typer.Option("--samples", min=1, metavar="N", help="For each problem.")] = 1,
    limit: source_options.Limit = None,
    model: options.Model = None,
    url: options.Url = None,
    engine: options.EngineName = None,
    precision: options.Precision = None,
    thinking: options.Thinking = None,
    template_args: options.TemplateArgs = None,
    system: options.System = None,
    budget: options.Budget = None,
    seed: options.Seed = None,
    variants: Annotated[
        list[str] | None, typer.Option("--variant", metavar="FILE", help=f"{options.VARIANT_HELP} May be repeated.")
    ] = None,
    forks: options.Forks = None,
    rounds: options.Rounds = None,
    focus: options.Focus = None,
    total_budget: options.TotalBudget = None,
    shares: options.Shares = None,
    placement: options.Placement = None,
    reopen_thinking: options.Reopen = None,
    temperature: options.Temperature = 0.6,
    top_p: options.TopP = 0.95,
    timeout: options.Timeout = 3600,
    concurrency: options.Concurrency = None,
    tolerance: options.Tolerance = None,
    sandbox: options.Sandbox = True,
    public_tests: Annotated[
        bool, typer.Option("--public-tests/--no-public-tests", help="Use a coding problem's as the verifier.")
    ] = True,
    track: options.Track = True,
    traces: Annotated[bool, typer.Option("--traces", help="Record each phase in MLflow's traces.")] = False,
    experiment: options.Experiment = None,
    problem_column: source_options.ProblemColumn = None,
    gold_column: source_options.GoldColumn = None,
    id_column: source_options.IdColumn = None,
    split: source_options.Split = None,
    hub_config: source_options.Config = None,
    release: source_options.Release = None,
    since: source_options.Since = None,
    until: source_options.Until = None,
    encoding: source_options.Encoding = None,
    as_json: options.AsJson = False,
) -> None:
    """Find out whether reflection helps a model, and at what cost."""
    flags = dict(locals())
    require("eval", "scipy", *(["mlflow"] if track else []))
    cycle = options.cycle_options(flags)

    from rrs_program.evaluation import experiment as experiments
    from rrs_program.evaluation.data.problems import load_problems
    from rrs_program.evaluation.methods.catalogue import build_methods
    from rrs_program.evaluation.runs.store import Run

    # Whatever can be refused is refused before a model is loaded.
    build_methods(options.listed(methods), variants or (), cycle)
    reading = source_options.reading(flags)
    loaded = {source: load_problems(source, limit=limit, **reading) for source in sources}
    lm = options.connected(flags)
    resume = f"Nothing is lost. To resume: {shlex.join(['rrs', *sys.argv[1:]])}"
    try:
        experiments.evaluate(
            [example for examples in loaded.values() for example in examples],
            out,
            lm=lm,
            methods=options.listed(methods),
            variants=variants or (),
            sources={found[0].benchmark: {"source": source, "options": reading} for source, found in loaded.items()},
            **{name: flags[name] for name in _PASSED},
            **cycle,
        )
    except KeyboardInterrupt:
        print(plain(f"rrs: interrupted. {resume}"), file=sys.stderr)
        raise typer.Exit(130) from None
    except Exception as error:
        if not isinstance(error, InputError):
            error.add_note(f"- {resume}")
        raise
    show([out], as_json=as_json)
    if errors := [result.error for result in Run(out).results() if result.status == "error"]:
        raise RRSError(f"{len(errors)} results are errors, such as: {errors[0]} - {resume}")
