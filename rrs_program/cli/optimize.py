"""`rrs optimize`: compile the wording."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from rrs_program.cli import model_options as options
from rrs_program.cli import source_options
from rrs_program.cli.terminal import plain
from rrs_program.errors import InputError

_PASSED = (
    *("optimizer", "variant", "max_trials", "token_price", "tune_draft", "drafts", "concurrency"),
    *("tolerance", "sandbox", "track", "name", "alias", "experiment"),
)


def optimize(
    source: source_options.Source,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The variant to write, as JSON.")],
    optimizer: Annotated[str, typer.Option("--optimizer", metavar="NAME", help="gepa, mipro or copro.")] = "gepa",
    reflection_model: Annotated[
        str | None,
        typer.Option("--reflection-model", metavar="NAME", help="The proposer: any litellm model. Default: --model."),
    ] = None,
    reflection_url: Annotated[
        str | None, typer.Option("--reflection-url", metavar="URL", help="The proposer's server, if it is your own.")
    ] = None,
    max_trials: Annotated[
        int | None,
        typer.Option(
            "--max-trials",
            metavar="N",
            help="The budget, in wordings times problems. Default: 12 a validation problem.",
        ),
    ] = None,
    token_price: Annotated[
        float, typer.Option("--token-price", min=0, metavar="X", help="For 1,000 tokens; a right answer earns 1.")
    ] = 0.0,
    tune_draft: Annotated[bool, typer.Option("--tune-draft", help="Tune the draft's wording too.")] = False,
    drafts: Annotated[
        Path | None, typer.Option("--drafts", metavar="DIR", help="Take the drafts from this run of rrs eval.")
    ] = None,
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
    variant: options.Variant = None,
    forks: options.Forks = None,
    rounds: options.Rounds = None,
    shares: options.Shares = None,
    placement: options.Placement = None,
    reopen_thinking: options.Reopen = None,
    temperature: options.Temperature = 0.6,
    top_p: options.TopP = 0.95,
    timeout: options.Timeout = 3600,
    concurrency: options.Concurrency = None,
    tolerance: options.Tolerance = None,
    sandbox: options.Sandbox = True,
    track: options.Track = True,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="In MLflow's prompt registry. Default: the file's.")
    ] = None,
    alias: Annotated[str, typer.Option("--alias", metavar="NAME", help="For the winner in the registry.")] = "best",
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
    """Tune the wording of critique and revision for a model and its problems."""
    flags = dict(locals())
    cycle = options.cycle_options(flags)

    from rrs_program.engines.connect import connect
    from rrs_program.evaluation.data.problems import load_problems
    from rrs_program.optimize.compile import check_installed, compile_wording

    check_installed(optimizer, track)
    problems = load_problems(source, limit=limit, **source_options.reading(flags))
    proposer = None
    if reflection_model or reflection_url:
        proposer = connect(reflection_model, url=reflection_url, engine="litellm-chat", temperature=1.0, top_p=None)
    lm = options.connected(flags)
    kept = f"The drafts are kept, and so is the best wording so far, if any, in {out}."
    try:
        passed = {key: flags[key] for key in _PASSED}
        compiled = compile_wording(problems, out, lm=lm, reflection_lm=proposer, **passed, **cycle)
    except KeyboardInterrupt:
        print(plain(f"rrs: interrupted. {kept}"), file=sys.stderr)
        raise typer.Exit(130) from None
    except Exception as error:
        if not isinstance(error, InputError):
            error.add_note(f"- {kept}")
        raise
    print(json.dumps(compiled.to_dict()) if as_json else plain(f"Wrote {out}.\n{compiled}"))
