"""The flags that bring the user's own task: a signature, a metric, a verifier."""

import inspect
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Annotated, Any

from typer import Option

from rrs_program.errors import InputError

Signature = Annotated[
    str | None,
    Option(metavar="TEXT", help='Your task, as "question, tables -> sql" or FILE:NAME. Columns fill its fields.'),
]


@dataclass
class TaskFlags:
    signature: Signature = None
    metric: Annotated[
        str | None, Option(metavar="FILE:NAME", help="metric(example, prediction). Default: compare by value.")
    ] = None
    verifier: Annotated[
        str | None, Option(metavar="FILE:NAME", help="verifier(inputs, prediction): a check without the gold answer.")
    ] = None
    metric_timeout: Annotated[float, Option(min=0.01, metavar="S", help="When a metric counts as hung.")] = 120

    def options(self) -> dict[str, Any]:
        """The keyword arguments that were given, loaded."""
        given = {"signature": signature(self.signature), "metric_timeout": self.metric_timeout}
        for name, reference in (("metric", self.metric), ("verifier", self.verifier)):
            given[name] = reference and named(reference, f"--{name}")
            if reference and not callable(given[name]):
                raise InputError(f"--{name} {reference} is a {type(given[name]).__name__}, not a function")
        return {name: value for name, value in given.items() if value is not None}


def signature(text: str | None) -> Any:
    if text is None:
        return None
    import dspy

    found = text if "->" in text else named(text, '--signature, unless it is like "question -> answer",')
    if not isinstance(found, str) and not (isinstance(found, type) and issubclass(found, dspy.Signature)):
        raise InputError(f"--signature {text} is a {type(found).__name__}, not a dspy.Signature")
    try:
        return dspy.ensure_signature(found)
    except (ValueError, SyntaxError, TypeError) as error:
        raise InputError(f"cannot read the signature {found!r}: {error}") from None


def instance(reference: str, flag: str = "--program") -> Any:
    """The program that is named, or one made of the class that is named."""
    if not isinstance(found := named(reference, flag), type):
        return found
    try:
        return found()
    except Exception as error:
        raise InputError(f"{found.__name__}() raised {type(error).__name__}: {error}; name an instance") from error


def require_signature(program: Any) -> None:
    """Without one, a program is given `problem` alone."""
    forward = getattr(type(program), "forward", None) or type(program).aforward
    try:
        inspect.signature(forward).bind(program, problem="")
    except TypeError:
        inputs = ", ".join(list(inspect.signature(forward).parameters)[1:])
        raise InputError(f'say what the program takes and gives, as in --signature "{inputs} -> answer"') from None


def named(reference: str, flag: str) -> Any:
    """What `FILE:NAME` or `package.module:NAME` names. The file is run, as an import would run it."""
    where, _, name = reference.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"{flag} takes FILE:NAME, as in task.py:my_name, not {reference!r}")
    path = Path(where).expanduser()
    is_file = path.suffix == ".py" or len(path.parts) > 1
    if is_file and not path.is_file():
        raise InputError(f"{where}: no such file")
    try:
        module = _imported(path.resolve()) if is_file else _package(where)
    except Exception as error:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(path.resolve())]
        at = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"{where} cannot be imported{at}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise InputError(f"{where} has no {name}; it defines {', '.join(own) or 'nothing'}")
    return getattr(module, name)


def _package(name: str) -> ModuleType:
    sys.path.append(str(Path.cwd()))
    return import_module(name)


@cache
def _imported(path: Path) -> ModuleType:
    """Once, so that a metric and a signature from one file share its classes. It can import the files beside it."""
    import cloudpickle

    sys.path.append(str(path.parent))
    loader = SourceFileLoader(f"rrs_user_{path.stem}", str(path))
    module = sys.modules[loader.name] = ModuleType(loader.name)
    module.__file__ = str(path)
    loader.exec_module(module)
    cloudpickle.register_pickle_by_value(module)  # No other process could import it by this name.
    return module
