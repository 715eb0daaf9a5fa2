"""Loading a model's tokenizer. That takes about a second, so engines of the same model share one."""

import copy
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from rrs_program.errors import EngineError


class Loaded(NamedTuple):
    tokenizer: Any
    adds_bos: bool
    """The config's `add_bos_token`. transformers 5 passes over it, and servers still obey it."""


def load_tokenizer(name: str, chat_template: str | None = None) -> Loaded:
    shared, adds_bos = _load(name, _files_in(Path(name)))
    tokenizer = copy.copy(shared)  # The vocabulary is shared, and the chat template is this engine's own.
    tokenizer.chat_template = chat_template or shared.chat_template
    return Loaded(tokenizer, adds_bos)


def _files_in(folder: Path) -> frozenset[tuple[Path, int, int]]:
    """What tells a folder from its earlier self. A model on the Hub has no folder."""
    files = set()
    for path in folder.absolute().glob("*"):
        if path.is_file():
            status = path.stat()
            files.add((path, status.st_size, status.st_mtime_ns))
    return frozenset(files)


@lru_cache(maxsize=8)
def _load(name: str, files: frozenset[tuple[Path, int, int]]) -> Loaded:
    from transformers import AutoTokenizer, PreTrainedTokenizerFast
    from transformers.models.auto.tokenization_auto import get_tokenizer_config

    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise EngineError(
            f"cannot load the model {name!r}: it is neither a model's folder nor a Hugging Face model that can be "
            f"reached from here ({str(error).strip().splitlines()[0]})"
        ) from error
    if type(tokenizer) is not PreTrainedTokenizerFast:  # That class takes the file as it is.
        _obey_tokenizer_file(tokenizer, name)
    return Loaded(tokenizer, bool(get_tokenizer_config(name).get("add_bos_token")))


def _obey_tokenizer_file(tokenizer: Any, name: str) -> None:
    """transformers 5 rebuilds a tokenizer from the class that its config names, which for some models is the wrong one.

    Their `tokenizer.json` is right, and SGLang goes back to it too.
    """
    from tokenizers import Tokenizer
    from transformers.utils import cached_file

    path = cached_file(name, "tokenizer.json", _raise_exceptions_for_missing_entries=False)
    if path and (backend := getattr(tokenizer, "backend_tokenizer", None)):
        published = Tokenizer.from_file(path)
        if published.pre_tokenizer and type(published.pre_tokenizer) is not type(backend.pre_tokenizer):
            for part in ("pre_tokenizer", "decoder", "normalizer"):
                setattr(backend, part, getattr(published, part))
