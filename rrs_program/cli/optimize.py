"""`rrs optimize`: compile the wording."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from rrs_program.cli.model_options import AsJson, CycleFlags, ModelFlags, RunFlags, Variant, VoteOn, listed
from rrs_program.cli.source_options import Limit, Source, SourceFlags
from rrs_program.cli.task_options import TaskFlags
from rrs_program.cli.terminal import if_stopped, plain


@dataclass
class _SearchFlags:
    """Each is the `compile_wording` argument of the same name."""

    optimizer: Annotated[str, Option(metavar="NAME", help="halving, library, gepa, mipro, copro or none.")] = "halving"
    variant: Variant = None
    minutes: Annotated[
        float | None, Option(metavar="N", help="The time for all of it. Default: 60 for halving and library.")
    ] = None
    max_trials: Annotated[
        int | None,
        Option(metavar="N", help="A limit on wordings times problems."),
    ] = None
    token_price: Annotated[float, Option(min=0, metavar="X", help="For 1,000 tokens; a right answer earns 1.")] = 0.0
    tune_draft: Annotated[bool, Option("--tune-draft", help="Tune the draft's wording too.")] = False
    tune_instructions: Annotated[
        bool, Option("--tune-instructions", help="Look for advice to put after your signature's instructions.")
    ] = False
    tune_strategy: Annotated[
        bool, Option("--tune-strategy", help="First choose the evidence and the threshold of confidence.")
    ] = False
    auto: Annotated[bool, Option("--auto", help="Start from the strategy of RRSModule.auto.")] = False
    drafts: Annotated[Path | None, Option(metavar="DIR", help="Take the drafts from this run of rrs eval.")] = None
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="In MLflow's prompt registry. Default: the file's.")
    ] = None
    alias: Annotated[str, Option(metavar="NAME", help="For the winner in the registry.")] = "best"


def optimize(
    *,
    source: Source,
    out: Annotated[Path, Option(metavar="FILE", help="The variant to write, as JSON.")],
    search: _SearchFlags,
    proposer_model: Annotated[
        str | None, Option(metavar="NAME", help="The proposer: any litellm model. Default: --model.")
    ] = None,
    proposer_url: Annotated[str | None, Option(metavar="URL", help="The proposer's server, if it is your own.")] = None,
    limit: Limit = None,
    task: TaskFlags,
    models: ModelFlags,
    cycle: CycleFlags,
    vote_on: VoteOn = None,
    run: RunFlags,
    reading: SourceFlags,
    as_json: AsJson = False,
) -> None:
    """Search for a wording that suits a model and its problems."""
    options = asdict(search) | asdict(run) | cycle.options()
    if vote_on:
        options["vote_on"] = listed(vote_on)

    from rrs_program.engines.connect import connect
    from rrs_program.evaluation.data.examples import Asking, gather, require_gold
    from rrs_program.evaluation.data.problems import load_problems
    from rrs_program.optimize.compile import check_installed, compile_wording

    check_installed(search.optimizer, run.track)
    own = task.options()
    problems = load_problems(source, signature=own.get("signature"), limit=limit, **reading.options())
    require_gold(gather(problems, None, Asking(own.get("signature"), own.get("metric"))))  # Before a model is loaded.
    proposer = None
    if proposer_model or proposer_url:
        proposer = connect(proposer_model, url=proposer_url, engine="litellm-chat", temperature=1.0, top_p=None)
    lms = models.connect()
    with if_stopped(f"The drafts are kept, and so is the best wording so far, if any, in {out}."):
        compiled = compile_wording(problems, out, proposer=proposer, **lms | options | own)
    print(json.dumps(compiled.to_dict()) if as_json else plain(f"Wrote {out}.\n{compiled}"))
