"""What SGLang servers make of a request's seed, and of a request that has none."""

import secrets
from typing import Any

SEEDS_IGNORED = (
    "ignores seeds, as SGLang does before 1.0 unless it starts with "
    "--enable-deterministic-inference --attention-backend triton."
)


def ignores_seeds(sglang_version: str | None, deterministic: bool | None) -> bool:
    return str(sglang_version).startswith("0.") and not deterministic


def needs_seeds(info: dict[str, Any]) -> bool:
    """In deterministic mode, all requests without a seed get the same one. A server that does not say may be in it."""
    return bool(info.get("enable_deterministic_inference", "version" not in info))


def random_seed() -> int:
    return secrets.randbits(31)
