"""The engines by name."""

import threading
from typing import Any
from weakref import WeakValueDictionary

from rrs_program.engines.base import Engine
from rrs_program.errors import EngineError, InputError, require

DEFAULT_MODEL = "deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B"
NAMES = ("sglang", "llama.cpp", "ollama", "local", "litellm", "litellm-chat")
PRECISIONS = ("int8", "bfloat16", "float16", "float32")

_open: WeakValueDictionary[str, Engine] = WeakValueDictionary()
_opening = threading.Lock()


def recognise(url: str, api_key: str | None) -> str:
    """The engine for whatever listens there."""
    from rrs_program.engines.servers.http import Server

    server = Server.at_root(url, api_key, 30)
    if any("model_path" in server.describe(path) for path in ("/get_model_info", "/model_info")):
        return "sglang"
    cards = server.describe("/v1/models").get("data") or server.describe("/models").get("data") or []
    if any(card.get("owned_by") == "llamacpp" for card in cards):
        return "llama.cpp"
    if server.describe("/api/version").get("version") and "models" in server.describe("/api/tags"):
        return "ollama"
    if not cards:
        raise EngineError(f"{url} lists no model, as SGLang, vLLM, llama.cpp and Ollama would: check the address")
    return "litellm"


def provider_in(model: str | None) -> str | None:
    """The `openai` of `openai/gpt-5`. The `Qwen` of `Qwen/Qwen3-4B` is not one of litellm's providers."""
    import litellm

    prefix, slash, _ = (model or "").partition("/")
    return prefix if slash and prefix in litellm.provider_list else None


def open_engine(
    engine: str, model: str | None, url: str | None, precision: str | None = None, **options: Any
) -> Engine:
    if precision is not None and precision not in PRECISIONS:
        raise InputError(f"there is no precision {precision!r}: choose from {', '.join(PRECISIONS)}")
    if precision is not None and engine != "local" and engine in NAMES:
        raise InputError("only the local engine takes a precision: a server's is set when it starts")
    if engine == "ollama":
        from rrs_program.engines.servers.ollama import OllamaEngine

        return OllamaEngine(model, url or "http://127.0.0.1:11434", **options)
    if engine == "llama.cpp":
        from rrs_program.engines.servers.llama_cpp import LlamaCppEngine

        return LlamaCppEngine(model, url or "http://127.0.0.1:8080", **options)
    if engine == "sglang":
        from rrs_program.engines.servers.sglang import SGLangEngine

        if not url:
            raise InputError("the sglang engine needs the server's URL; `rrs serve` starts one")
        return SGLangEngine(model, url, **options)
    if engine == "local":
        if url or options.get("tokenizer"):
            raise InputError("the local engine runs in this process, and takes no URL and no other tokenizer")
        require("local", "torch", "accelerate", "llguidance")
        from rrs_program.engines.local import LocalEngine

        template = {name: options.get(name) for name in ("chat_template", "thinking", "template_args")}
        return LocalEngine(model or DEFAULT_MODEL, precision=precision, **template)
    if engine in ("litellm", "litellm-chat"):
        from rrs_program.engines.servers.litellm import LiteLLMEngine

        return LiteLLMEngine(model, url, chat=engine == "litellm-chat", **options)
    raise InputError(f"there is no engine {engine!r}: choose from {', '.join(NAMES)}")


def reopen(**options: Any) -> Engine:
    """Open a saved engine, once for all the predictors that were saved with it."""
    key = repr(sorted(options.items()))
    with _opening:
        engine = _open[key] = _open.get(key) or open_engine(**options)
    return engine
