"""The engines by name."""

import threading
from typing import Any
from weakref import WeakValueDictionary

from rrs_program.engines.base import Engine
from rrs_program.errors import InputError, require

DEFAULT_MODEL = "deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B"
NAMES = ("sglang", "local", "litellm", "litellm-chat")
PRECISIONS = ("int8", "bfloat16", "float16", "float32")

_open: WeakValueDictionary[str, Engine] = WeakValueDictionary()
_opening = threading.Lock()


def open_engine(
    engine: str, model: str | None, url: str | None, precision: str | None = None, **options: Any
) -> Engine:
    if precision is not None and precision not in PRECISIONS:
        raise InputError(f"there is no precision {precision!r}: choose from {', '.join(PRECISIONS)}")
    if precision is not None and engine != "local" and engine in NAMES:
        raise InputError("only the local engine takes a precision: a server's is set when it starts")
    if engine == "sglang":
        from rrs_program.engines.sglang import SGLangEngine

        if not url:
            raise InputError("the sglang engine needs the server's URL; `rrs serve` starts one")
        return SGLangEngine(model, url, **options)
    if engine == "local":
        if url:
            raise InputError("the local engine runs in this process and takes no URL")
        require("local", "torch", "accelerate")
        from rrs_program.engines.local import LocalEngine

        template = {name: options.get(name) for name in ("chat_template", "thinking", "template_args")}
        return LocalEngine(model or DEFAULT_MODEL, precision=precision, **template)
    if engine in ("litellm", "litellm-chat"):
        from rrs_program.engines.litellm import LiteLLMEngine

        return LiteLLMEngine(model, url, chat=engine == "litellm-chat", **options)
    raise InputError(f"there is no engine {engine!r}: choose from {', '.join(NAMES)}")


def reopen(**options: Any) -> Engine:
    """Open a saved engine, once for all the predictors that were saved with it."""
    key = repr(sorted(options.items()))
    with _opening:
        engine = _open[key] = _open.get(key) or open_engine(**options)
    return engine
