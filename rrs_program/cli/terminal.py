"""Consoles on which users' and models' text stays text."""

import logging
import re
import sys

from rich.console import Console

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Spell out the control characters that a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


class Warnings(logging.Handler):
    """Prints above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"{record.levelname.capitalize()}: {plain(record.getMessage())}", file=sys.stderr)
