"""Tasks that come with RRS. Each is one file that a user could have written, and may copy.

A file has a `Signature`, a `metric`, a `verifier` if the answer can be checked without the gold one, and `fields`,
which turns a row of its data into an example's. `COLUMNS` are those that the row must have. With `RUNS_CODE`, the
metric and the verifier take `sandbox=`.
"""

from functools import cache, partial
from importlib import import_module
from types import ModuleType

from rrs_program.tasks.own import OwnTask

KINDS = ("bbh", "word_sorting", "dyck_languages", "game24", "humaneval", "cruxeval_input", "cruxeval_output")


def file_of(kind: str) -> ModuleType:
    return import_module(f"{__name__}.{kind}")


@cache
def builtin_task(kind: str, sandbox: bool = True) -> OwnTask:
    file = file_of(kind)
    metric, verifier, runs_code = file.metric, getattr(file, "verifier", None), getattr(file, "RUNS_CODE", False)
    if runs_code:
        metric, verifier = partial(metric, sandbox=sandbox), verifier and partial(verifier, sandbox=sandbox)
    return OwnTask(file.Signature, metric, verifier, kind, runs_code=runs_code)
