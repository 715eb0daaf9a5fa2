"""Run a model's Python in the sandbox, as a notebook would, and say what came of it."""

import ast
from functools import cache
from typing import NamedTuple

from rrs_program.errors import RRSError
from rrs_program.transcript import excerpt

SECONDS, OUTPUT = 10.0, 1 << 20


class Outcome(NamedTuple):
    ran: bool
    """Whether it ended well, and printed something."""
    text: str


def require_sandbox() -> None:
    """Raise `RRSError` unless generated code can be confined here. Call it before spending tokens."""
    from rrs_program.sandbox.process import cannot_run, execute  # It needs POSIX.

    # Before Linux 5.14 the limit on processes counts all of the user's, and then no thread can start.
    probe = "import threading; threading.Thread(target=print, args=[input()]).start()"
    done = execute(probe, "ready", None, sandbox=True, timeout=30, output=OUTPUT)
    if done.stdout.strip() != "ready":
        *_, cause = ["it printed nothing", *done.stderr.splitlines()]
        raise cannot_run(f"a correct program fails in the sandbox ({done.stopped or cause})")


@cache
def why_unavailable() -> str:
    """Why no program can run on this machine, and what to do about it. Empty if one can."""
    try:
        require_sandbox()
    except ImportError:
        return "the sandbox needs Linux and bubblewrap"
    except RRSError as error:
        cause = str(error).removeprefix("cannot run generated code: ").partition("; mend")[0]
        return f"{cause}; the sandbox needs Linux and a working bubblewrap (apt install bubblewrap)"
    return ""


def interpret(code: str) -> Outcome:
    """Raises `RRSError` if there is no sandbox: a model's code is never run without one."""
    from rrs_program.sandbox.process import OR_UNCONFINED, execute  # It needs POSIX.

    try:
        done = execute(_showing_its_result(code), "", None, sandbox=True, timeout=SECONDS, output=OUTPUT)
    except RRSError as error:
        raise RRSError(str(error).replace(OR_UNCONFINED, ", or do without Python as evidence or tool")) from error
    if done.stopped:
        limit = f"{SECONDS:g} s" if done.stopped == "time_limit" else f"{OUTPUT >> 20} MiB of output"
        return Outcome(False, f"The program was stopped after {limit}.")
    if done.exit_status:
        cause = excerpt(done.stderr.strip(), 600) or f"exit status {done.exit_status}"
        return Outcome(False, f"The program failed:\n{cause}")
    return Outcome(bool(done.stdout.strip()), done.stdout.strip() or "The program printed nothing.")


def _showing_its_result(code: str) -> str:
    """Models often end on a bare value or an assignment, and expect to see it."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code  # The interpreter explains the fault.
    match tree.body[-1:]:
        case [ast.Expr(value=value) as last]:
            before = "\n".join(code.split("\n")[: last.lineno - 1])
            if last.col_offset == 0 and "stdout" not in ast.unparse(value):  # `write` returns a count.
                return f"{before}\nif (_ := ({ast.get_source_segment(code, value)})) is not None: print(_)"
        case [ast.Assign(targets=[ast.Name(id=name)])] if "print" not in code:
            return f"{code}\nprint({name})"
    return code
