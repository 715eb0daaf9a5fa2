"""Wordings as files: DSPy's own save format, holding nothing but wording and settings."""

import json
from pathlib import Path
from typing import Any

import dspy
from pydantic import BaseModel, ValidationError

from rrs_program.errors import InputError
from rrs_program.migrations.defaults import FORMAT_VERSION
from rrs_program.signatures import Advice, wording

REGISTRY = "prompts:/"
_LARGEST = 10 << 20


class _Signature(BaseModel):
    instructions: str


class _Predictor(BaseModel):
    signature: _Signature
    demos: list[dict[str, Any]] = []


class _Own(BaseModel):
    format_version: int = 1
    settings: dict[str, Any] = {}
    advice: Advice | None = None


class _Draft(_Predictor):
    rrs: _Own = _Own()


class Variant(BaseModel):
    """What is read from a variant. Any LM that was saved beside the wording is passed over."""

    initial: _Draft
    critique: _Predictor
    revise: _Predictor
    program: _Predictor | None = None
    repair: _Predictor | None = None
    probe: _Predictor | None = None
    pick: _Predictor | None = None


def parse_variant(source: str | Path, text: str) -> Variant:
    try:
        variant = Variant.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([".".join(map(str, first["loc"])), first["msg"]]).strip()
        raise InputError(f"{source} is not a wording variant ({cause})") from None
    return variant


def variant_text(module: dspy.Module) -> str:
    """The module's wording and placement, and its other settings if not the defaults. `RRSModule.load` reads it too."""
    state: dict[str, Any] = {}
    for name, predictor in module.named_predictors():
        bare = predictor.deepcopy()
        bare.lm, bare.traces, bare.train = None, [], []
        state[name] = bare.dump_state()
        state[name]["signature"]["instructions"] = wording(predictor.signature)
    # How the cues are placed belongs to the wording, whatever the defaults may become.
    kept = {"placement", "reopen_thinking", *module.settings.model_dump(exclude_defaults=True)}
    settings = module.settings.model_dump(mode="json", include=kept)
    state["initial"]["rrs"] = {"format_version": FORMAT_VERSION, "settings": settings}
    if advice := module.initial.setup.advice:
        state["initial"]["rrs"]["advice"] = advice.model_dump()
    state["metadata"] = {"dependency_versions": {}}
    return json.dumps(state, indent=2, ensure_ascii=False)


def wording_of(module: dspy.Module) -> dict[str, str]:
    return {name: wording(predictor.signature) for name, predictor in module.named_predictors()}


def variant_name(source: str | Path) -> str:
    if str(source).startswith(REGISTRY):
        return str(source).removeprefix(REGISTRY)
    return Path(source).stem


def read_file(source: str | Path) -> str:
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"there is no variant file {source}")
    if path.stat().st_size > _LARGEST:
        raise InputError(f"{source} is not a wording variant: it is over {_LARGEST >> 20} MiB")
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise InputError(f"{source} is not a wording variant: it is not JSON in UTF-8") from None
