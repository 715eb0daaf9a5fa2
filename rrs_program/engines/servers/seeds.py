"""Which SGLang servers ignore a request's seed."""

SEEDS_IGNORED = (
    "ignores seeds, as SGLang does before 1.0 unless it starts with "
    "--enable-deterministic-inference --attention-backend triton."
)


def ignores_seeds(sglang_version: str | None, deterministic: bool | None) -> bool:
    return str(sglang_version).startswith("0.") and not deterministic
