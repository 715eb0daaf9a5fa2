"""The script that runs one program on one test. It is handed to a bare interpreter, so it imports nothing of RRS.

It reads its job from one descriptor and reports on another: `READY` once the limits hold, then a call's result.
The expected output never comes here, so the program has nowhere to find it.
"""

import json
import linecache
import os
import resource
import site
import sys
import threading
import traceback
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

READY = b"ready\n"
OUT_OF_MEMORY = 86  # An exit status.
FILENAME = "program.py"
# LiveCodeBench's programs use these, and the names in them, unimported. Later ones win, so `pow` is the built-in.
MODULES = (
    "string re datetime collections heapq bisect copy math random statistics itertools functools operator io sys "
    "json builtins typing"
)


def confine(job: dict[str, Any]) -> None:
    for name, wanted in job["limits"].items():
        kind = getattr(resource, name)
        ceiling = resource.getrlimit(kind)[1]
        value = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (value, value))
    if sys.platform == "linux":
        # The limit is for each process. Should several together exhaust the machine, they are the first to go.
        with open("/proc/self/oom_score_adj", "w") as score:  # noqa: PTH123  (pathlib would slow every start)
            score.write("1000")
    if user := job["user"]:
        for stream in (0, 1, 2):
            os.fchmod(stream, 0o666)  # Opening /dev/stdin checks the pipe's permissions again.
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)


def prepared_module(name: str) -> ModuleType:
    module = ModuleType(name)
    for source in MODULES.split():
        exec(f"from {source} import *", vars(module))
    vars(module).update({source: import_module(source) for source in MODULES.split()}, __file__=FILENAME)
    return module


def crash(error: BaseException) -> NoReturn:
    if isinstance(error, MemoryError):
        os._exit(OUT_OF_MEMORY)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if frame.filename == FILENAME][-6:]
    os.write(2, "".join(report.format(chain=False)).encode(errors="replace"))
    os._exit(1)


def jsonable(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else {"not JSON": repr(value)}


def call(names: dict[str, Any], function: str, arguments: list[Any]) -> str:
    if hasattr(names.get("Solution"), function):
        target = getattr(names["Solution"](), function)
    elif function in names:
        target = names[function]
    else:
        raise NameError(f"the program defines neither Solution.{function} nor {function}")
    return json.dumps(target(*arguments), default=jsonable, ensure_ascii=False)


def run(job: dict[str, Any], channel: int) -> None:
    program, function = job["program"], job["function"]
    sys.path += job["packages"]
    sys.argv = [FILENAME]
    sys.setrecursionlimit(50_000)
    sys.set_int_max_str_digits(0)
    site.setquit()
    linecache.cache[FILENAME] = (len(program), None, program.splitlines(keepends=True), FILENAME)
    # A solution's own demonstration under `if __name__ == "__main__"` is no part of a call.
    module = prepared_module("solution" if function else "__main__")
    sys.modules[module.__name__] = module
    arguments = [json.loads(line) for line in sys.stdin if line.strip()] if function else []
    threading.excepthook = lambda failure: crash(failure.exc_value) if isinstance(failure.exc_value, Exception) else 0
    confine(job)
    os.write(channel, READY)
    try:
        exec(compile(program, FILENAME, "exec"), vars(module))
        if function:
            result = call(vars(module), function, arguments)
            with os.fdopen(channel, "wb") as stream:
                stream.write(result.encode(errors="backslashreplace"))
    except Exception as error:
        crash(error)


def main() -> None:
    source, channel = map(int, sys.argv[1:])
    with os.fdopen(source, "rb") as stream:
        job = json.load(stream)
    # This process is the sandbox's first, whose end ends all the others. It stays out of the program's hands.
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(status if status >= 0 else 128 - status)
    run(job, channel)


if __name__ == "__main__":
    main()
