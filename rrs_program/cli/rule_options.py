"""Read the values of `--rule`."""

import re
from collections.abc import Sequence
from typing import Any

from rrs_program.cli.task_options import named

_CALL = re.compile(r"(?s)(?:rules\.)?\w+\(.*")
_FUNCTION = re.compile(r"(?:.+\.py|[\w.]+):\w+")


def read_rules(texts: Sequence[str]) -> list[Any]:
    """Each is a call of the library, a function as FILE:NAME, `auto`, or else a sentence."""
    from rrs_program.rules.book import AUTO, Rulebook
    from rrs_program.rules.spelling import read_rule

    rules: list[Any] = []
    for text in map(str.strip, texts):
        if text.lower() == AUTO:
            rules.append(AUTO)
        elif _CALL.fullmatch(text):
            rules.append(read_rule(text))
        elif _FUNCTION.fullmatch(text):
            found = named(text, "--rule")
            rules += found if isinstance(found, list | tuple) else [found]
        elif text.isascii() and text.isidentifier():  # One word is no sentence.
            rules.append(read_rule(f"{text}()"))
        else:
            rules.append(text)
    Rulebook.of(rules)
    return rules
