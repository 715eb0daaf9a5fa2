"""The `rrs` command as it runs where torch is not installed.

With `--forking`, it imports the slow libraries once, and then runs each command that it is sent in a child process.
"""

import gc
import json
import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder

import rrs_program  # noqa: F401  (switches the libraries' calls home off, before any of them is imported)

QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error", "MLFLOW_LOGGING_LEVEL": "ERROR"}
"""As the command sets them, before it imports these libraries."""
SLOW_TO_IMPORT = (
    *("dspy", "litellm", "mlflow.dspy", "mlflow.store.tracking.sqlalchemy_store", "matplotlib.figure", "scipy.stats"),
    *("transformers.models.auto.tokenization_auto", "aiohttp"),
)


class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name == "torch" else super().find_spec(name, path, target)


def fork_for_each_order():
    """Returns in each child, which then has the order's arguments, streams, folder and environment."""
    os.environ.update(QUIET)
    for name in SLOW_TO_IMPORT:
        import_module(name)
    gc.freeze()
    for line in sys.stdin:
        child = os.fork()
        if not child:
            become(**json.loads(line))
            return
        _, status = os.waitpid(child, 0)
        os.write(1, b"%d\n" % os.waitstatus_to_exitcode(status))
    sys.exit()


def become(words, streams, cwd, env):
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = words


if __name__ == "__main__":
    sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
    if sys.argv[1:] == ["--forking"]:
        fork_for_each_order()
    import_module("rrs_program.cli").main()
