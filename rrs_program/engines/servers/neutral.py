"""Sampling options that do nothing. A server fills in those that a request leaves out, unseen by a run's record."""

from typing import Any

_PYTHON_SERVERS = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
_GGUF_SERVERS = {"top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0}
NEUTRAL: dict[str, dict[str, Any]] = {
    "vllm": _PYTHON_SERVERS,
    "sglang": _PYTHON_SERVERS,
    "llamacpp": _GGUF_SERVERS,
    "ollama": _GGUF_SERVERS,
}
"""By the server's name for itself. The first two would take the model's own, and the others have narrow defaults."""
