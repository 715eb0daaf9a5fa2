"""Which of a server's models the user means. One model goes by many names."""

import re
from collections.abc import Sequence

from rrs_program.errors import EngineError

_PRECISION = re.compile(r"(?<=[-_.:])(?:i?q\d(?:_[a-z0-9]+)*|b?fp?16|f32|mxfp4)\b")
_PACKAGING = re.compile(rf"([-_.:](gguf|latest|ud|{_PRECISION.pattern}))+$")


def hub_id(path: str) -> str:
    """The id of a model in Hugging Face's cache; any other path as it is."""
    cached = re.search(r"models--([^/]+?)--([^/]+)/snapshots/", path)
    return f"{cached[1]}/{cached[2]}" if cached else path


def same_model(one: str, other: str) -> bool:
    """`Qwen/Qwen3-8B`, `qwen3:8b` and `/models/Qwen3-8B-Q4_K_M.gguf` are the same. Two owners' models are not."""
    names = [hub_id(name).lower().replace("\\", "/").rstrip("/") for name in (one, other)]
    if all(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and "gguf" not in name for name in names):
        return names[0] == names[1]
    precisions = {found[0] for name in names if (found := _PRECISION.search(name))}
    first, second = (re.sub(r"[-_: ]", "", _PACKAGING.sub("", name.rpartition("/")[2])) for name in names)
    return first == second and len(precisions) < 2


def choose(wanted: str | None, listed: Sequence[str], *, first: bool = False) -> str:
    """With no name, the only model; or the `first`, where the others are only its adapters and aliases."""
    if not listed:
        raise EngineError("the server lists no model")
    if not wanted:
        found = list(listed[:1] if first else listed)
    else:
        exact = [name for name in listed if wanted.lower() in (name.lower(), name.lower().removesuffix(":latest"))]
        found = exact[:1] or [name for name in listed if same_model(wanted, name)]
    if not found:
        raise EngineError(f"the server runs {_some(listed)}, not {wanted}")
    if len(found) > 1:
        raise EngineError(f"the server has {_some(found)}: name the model that you want")
    return found[0]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
