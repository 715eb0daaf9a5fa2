"""A variant as MLflow's prompt registry holds it. MLflow shows a prompt as Markdown, and compares it as text.

## critique

> Review the solution above.

## settings

(JSON in a fence)
"""

import json
import re
from typing import Any

import dspy

from rrs_program.errors import InputError
from rrs_program.migrations.defaults import FORMAT_VERSION
from rrs_program.transcript import as_markdown
from rrs_program.variants import Variant, parse_variant, variant_text

_SETTINGS = "settings"
_HEADING = re.compile(r"(?m)^## (\w+) *$")
_ESCAPED = re.compile(r"(?m)\\([\\`*_<>|~&$])|(?<=\])\\(?=[(\[:])|^\\(?=#)|\\(?=://)|(?<=www)\\(?=\.)|(?<=\{)\\(?=\{)")
"""Only what `_quoted` escapes, so that LaTeX which someone has typed keeps its backslashes."""
_SECOND_BRACE = re.compile(r"(?<=\{)\{")
"""MLflow would read {{x}} as a variable."""


def registry_text(module: dspy.Module) -> str:
    variant = Variant.model_validate_json(variant_text(module))
    phases = {name: saved for name, saved in variant if saved}
    sections = {name: _quoted(saved.signature.instructions) for name, saved in phases.items()}
    rest = variant.initial.rrs.settings | {"format_version": FORMAT_VERSION}
    if demos := {name: saved.demos for name, saved in phases.items() if saved.demos}:
        rest["demos"] = demos
    if advice := variant.initial.rrs.advice:
        rest["advice"] = advice.model_dump()
    as_json = _SECOND_BRACE.sub(r"\\u007b", json.dumps(rest, indent=2, ensure_ascii=False))
    sections[_SETTINGS] = f"```json\n{as_json}\n```"
    return "\n\n".join(f"## {name}\n\n{text}" for name, text in sections.items())


def parse_registered(source: str, text: str) -> Variant:
    """Formats 1 and 2 registered the variant's JSON itself."""
    _, *parts = _HEADING.split(text)
    if not parts:
        return parse_variant(source, text)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    if unknown := sections.keys() - {*Variant.model_fields, _SETTINGS}:
        raise InputError(f"{source} is not a wording variant: there is no phase {min(unknown)!r}")
    settings = _settings(source, sections.pop(_SETTINGS, "{}"))
    demos = settings.pop("demos", {})
    state: dict[str, Any] = {
        name: {"signature": {"instructions": _unquoted(quote)}, "demos": demos.get(name, [])}
        for name, quote in sections.items()
    }
    own = {"format_version": settings.pop("format_version", FORMAT_VERSION), "settings": settings}
    own["advice"] = settings.pop("advice", None)
    state.setdefault("initial", {})["rrs"] = own
    return parse_variant(source, json.dumps(state))


def _settings(source: str, section: str) -> dict[str, Any]:
    try:
        return dict(json.loads(section.strip().removeprefix("```json").removesuffix("```")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{source} is not a wording variant: its settings are no JSON object ({error})") from None


def _quoted(wording: str) -> str:
    return "\n".join("> " + _SECOND_BRACE.sub(r"\\{", as_markdown(line)) for line in wording.split("\n"))


def _unquoted(quote: str) -> str:
    """A line that someone has added by hand may lack its mark."""
    lines = [re.sub("^> ?", "", line) for line in quote.strip("\n").split("\n")]
    return _ESCAPED.sub(r"\1", "\n".join(lines))
