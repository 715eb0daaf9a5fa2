"""Find the code blocks of a manual page, and run them at a small scale.

As a program, this imports the heavy libraries once, and then runs each page that it is sent in a forked process.
"""

import csv
import gc
import json
import os
import re
import shlex
import subprocess
import sys
import traceback
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import rrs_program  # noqa: F401  (switches the libraries' calls home off, before any of them is imported)
from experiments.servers import MODEL

ROOT = Path(__file__).parents[1]
FENCE = re.compile(
    r"^(?:<!-- not run: (?P<reason>[^\n]+) -->\n)? *```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.M | re.S
)

# These three tables are all that differs between the manual and what is run.
REPLACED = {
    r"http://127\.0\.0\.1:3000[01]": "{url}",
    r"HuggingFaceTB/SmolLM3-3B": MODEL,
    r", thinking=False": "",
    r"\bbudget=\d+": "budget=16",
    r"\blimit=\d\b": "limit=2",
    r"\blimit=\d\d+": "limit=6",
    r"\bmax_trials=\d+": "max_trials=4, limit=6",
    r"\bminutes=\d+": "max_trials=12, limit=6, optimizer='library'",  # test_compile.py runs a real proposer.
    r"\btune_instructions=True": "tune_instructions=True, max_trials=4",
    r"\bmax_tokens=\d+": "max_tokens=16",
}
APPENDED = {  # The last of a repeated flag counts.
    "solve": "--budget 16",
    "eval": "--budget 16 --limit 2 --samples 1",
    "judge": "--limit 1 --max-tokens 8",
}
RATED = {"coherence": "4", "completeness": "3"}  # Written into a sheet before it is imported, as a rater would.

SLOW_TO_IMPORT = (
    *("dspy", "litellm", "mlflow.pyfunc", "mlflow.store.tracking.sqlalchemy_store", "matplotlib.figure", "scipy.stats"),
    *("transformers.models.auto.tokenization_auto", "transformers.models.llama.modeling_llama", "rrs_program.cli"),
)


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    code: str
    reason: str | None
    """Why it cannot run in the tests."""


def blocks(page):
    text = page.read_text()
    return [
        Block(text.count("\n", 0, found.start("code")) + 1, found["language"], found["code"], found["reason"])
        for found in FENCE.finditer(text)
    ]


def commands(code):
    """The commands of a shell block. A here-document stays with its command."""
    found = re.finditer(r"^[^\n]*<<'END'\n.*?^END$|^[^\n]+", code.replace("\\\n", " "), re.M | re.S)
    return [command[0].strip() for command in found if not command[0].lstrip().startswith("#")]


def run_page(page, url):
    names = {"__name__": "__main__"}
    for block in blocks(page):
        if block.reason:
            continue
        code = block.code
        for pattern, replacement in REPLACED.items():
            code = re.sub(pattern, replacement.format(url=url), code)
        if block.language == "python":
            exec(compile("\n" * (block.line - 1) + code, str(page), "exec"), names)
        elif block.language == "sh":
            for command in commands(code):
                print(f"$ {command}", flush=True)
                run_command(command)


def run_command(command):
    if re.match(r"cat > [\w.]+ <<'END'\n", command):
        subprocess.run(command, shell=True, check=True)
        return
    program, *words = shlex.split(command, comments=True)
    assert program == "rrs", f"only `rrs` and `cat` are run: put <!-- not run: REASON --> above {command!r}"
    if words[:2] == ["ratings", "import"]:
        rate(Path(words[3]))
    sys.argv = [program, *words, *APPENDED.get(words[0], "").split()]
    try:
        import_module("rrs_program.cli").main()
    except SystemExit as ended:
        assert not ended.code, f"{command!r} ended with status {ended.code}"


def rate(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    marks = [next((mark for name, mark in RATED.items() if name in column.lower()), None) for column in header]
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [header, *([mark or cell for mark, cell in zip(marks, row, strict=True)] for row in rows)]
        )


def allow_only(url):
    """Keep Python's sockets from any host but the test server. The list holds what was refused."""
    host, port = url.removeprefix("http://").rstrip("/").split(":")
    refused = []

    def check(event, arguments):
        if event == "socket.getaddrinfo":
            allowed = arguments[0] in (host, host.encode())
        elif event == "socket.connect":
            allowed = not isinstance(arguments[1], tuple) or arguments[1][:2] == (host, int(port))
        else:
            return
        if not allowed:
            refused.append(arguments)
            raise OSError(f"an example tried to reach {arguments}")

    sys.addaudithook(check)
    return refused


def serve(url):
    """Read `[page, folder]` from each line, run the page there with its output in `log`, and print its exit status."""
    refused = allow_only(url)
    for name in SLOW_TO_IMPORT:
        import_module(name)
    gc.freeze()
    for line in sys.stdin:
        page, folder = json.loads(line)
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        status = 1
        try:
            os.chdir(folder)
            log = os.open("log", os.O_WRONLY | os.O_CREAT)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(log, 1)
            os.dup2(log, 2)
            run_page(Path(page), url)
            assert not refused, f"an example tried to reach {refused}"
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)


if __name__ == "__main__":
    serve(sys.argv[1])
