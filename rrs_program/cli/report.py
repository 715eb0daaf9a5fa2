"""`rrs report`: the comparison, printed and as a page."""

import json
from pathlib import Path

from rrs_program.cli.terminal import out, plain


def show(folders: list[Path], *, as_json: bool = False, markdown: bool = False) -> None:
    from rrs_program.evaluation.store import Run
    from rrs_program.evaluation.summary import summarise

    for folder in folders:
        summary = summarise(Run(folder))
        if as_json:
            print(json.dumps(summary.to_dict()))
        else:
            out.print(plain(repr(summary)))
