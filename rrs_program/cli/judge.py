"""`rrs judge`: have a model rate a run's reasoning."""

import json
import logging
from dataclasses import asdict
from typing import Annotated, Any

from typer import Option

from rrs_program.cli import model_options as options
from rrs_program.cli.terminal import err, out, plain, say
from rrs_program.errors import InputError, RRSError, require
from rrs_program.progress import ProgressBar


def judge(
    folder: options.Folder,
    model: Annotated[
        str | None, Option(metavar="NAME", help="The judge; for litellm, provider/name. Default: the server's.")
    ] = None,
    url: options.Url = None,
    engine: options.EngineName = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Only the first N problems of each benchmark.")
    ] = None,
    concurrency: Annotated[int, Option(min=1, metavar="N", help="Requests at once.")] = 8,
    max_tokens: Annotated[int, Option(min=1, metavar="N", help="For one verdict, with the judge's thinking.")] = 4096,
    context: Annotated[
        int | None, Option(min=1, metavar="N", help="The judge's context in tokens, if its server does not say.")
    ] = None,
    temperature: Annotated[
        float | None, Option(min=0, max=2, metavar="T", help="Default: 0, if the model takes one.")
    ] = None,
    timeout: options.Timeout = 3600.0,
    again: Annotated[
        bool, Option("--again", help="Ask again where the verdict was unreadable or the text too long.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Have a model rate the reasoning, the critiques and the corrected errors, blind to the method."""
    require("eval", "scipy")
    from rrs_program.evaluation.runs import Run

    run = Run(folder)
    if not (model or url):
        raise InputError("name the judge: give --model, --url or both")

    from rrs_program.engines.connect import connect
    from rrs_program.evaluation.study.figures import judge_tables
    from rrs_program.evaluation.study.judge import Judge
    from rrs_program.evaluation.study.judging import judge_run
    from rrs_program.report.cells import Table
    from rrs_program.report.text import print_tables

    # Verdicts that were cut off are counted, so a warning for each would only bury the count.
    logging.getLogger("dspy.clients.lm").addFilter(lambda record: "truncated" not in record.getMessage())
    # Some providers refuse a temperature and a top-p together.
    sampling: dict[str, Any] = {"top_p": None} | ({} if temperature is None else {"temperature": temperature})
    lm = connect(model, url=url, engine=engine, timeout=timeout, **sampling)
    if temperature is None and lm.kwargs.get("temperature") is not None:
        lm = lm.copy(temperature=0.0)
    rater = Judge(lm, max_tokens=max_tokens, context=context)
    with ProgressBar(transient=True) as progress:
        bar = progress.add_task("Judging", total=None)
        tally = judge_run(
            run,
            rater,
            limit=limit,
            concurrency=concurrency,
            again=again,
            watch=lambda tally: progress.update(bar, total=tally.to_ask, completed=tally.asked),
        )

    tables = judge_tables(run, rater.name)
    counts = {
        "questions": tally.questions,
        "asked": tally.asked,
        "readable": tally.statuses["ok"],
        "unreadable": tally.statuses["unreadable"],
        "too_long": tally.statuses["too_long"],
        "unjudged": tally.unjudged,
    }
    if as_json:
        print(json.dumps({"judge": rater.name, "model_labelled": True, **counts, "tables": list(map(asdict, tables))}))
    else:
        summary = "{questions:,} distinct questions, {asked:,} asked now: {readable:,} readable verdicts, "
        say((summary + "{unreadable:,} unreadable, {too_long:,} too long for the judge.").format(**counts))
        print_tables(map(Table.of_study, tables), out)
    if counts["unreadable"] > counts["readable"]:
        advice = f"Most verdicts are unreadable; {folder / 'judgements.jsonl'} has the replies. If they are cut off, "
        err.print(plain(advice + "raise --max-tokens and give --again; if not, use a stronger judge."))
    if tally.errors:
        raise RRSError(
            f"{tally.unjudged:,} questions have no verdict; run this again to retry them: {tally.errors[-1]}"
        )
