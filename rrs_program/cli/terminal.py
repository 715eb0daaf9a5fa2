"""Consoles on which users' and models' text stays text."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console

from rrs_program.errors import InputError

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Spell out the control characters that a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str, console: Console = out) -> None:
    """Print a message unbroken, so that a path or a command in it can be copied."""
    console.print(plain(text), soft_wrap=True)


@contextmanager
def if_stopped(advice: str) -> Iterator[None]:
    """Add `advice` to the message of an interrupt or a failure. A refused input has started nothing, and gets none."""
    try:
        yield
    except KeyboardInterrupt:
        print(plain(f"rrs: interrupted. {advice}"), file=sys.stderr)
        raise typer.Exit(130) from None
    except Exception as error:
        if not isinstance(error, InputError):
            error.add_note(f"- {advice}")
        raise


class Warnings(logging.Handler):
    """Prints above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"{record.levelname.capitalize()}: {plain(record.getMessage())}", file=sys.stderr)
