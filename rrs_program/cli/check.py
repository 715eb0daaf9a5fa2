"""`rrs check`: what a server will do for RRS."""

import json
from dataclasses import asdict

from rrs_program.cli.model_options import AsJson, ServerFlags
from rrs_program.cli.terminal import say
from rrs_program.errors import InputError

_MARKS = {True: "ok", False: "NO", None: "?"}


def check(server: ServerFlags, as_json: AsJson = False) -> None:
    """Find out what a server will do for RRS, and how to mend what it will not."""
    if not (server.url or server.model or server.engine):
        raise InputError("name the server with --url")

    from rrs_program import background
    from rrs_program.engines.connect import connect
    from rrs_program.serving.check import Check

    async def run(check: Check) -> None:
        findings = []
        async for finding in check.findings():
            findings.append(asdict(finding))
            if not as_json:
                say(f"{_MARKS[finding.ok]:3}{finding.name:10}{finding.found}. {finding.mend}".rstrip())
        if as_json:
            print(json.dumps(findings))

    background.run(run(Check(connect(**server.arguments()))))
