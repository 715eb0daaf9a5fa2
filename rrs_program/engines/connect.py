"""Make a `dspy.LM` that can continue a transcript."""

from typing import Any

import dspy

from rrs_program.engines.bridge import AsyncBridge, SyncBridge
from rrs_program.engines.registry import open_engine


def connect(
    model: str | None = None,
    *,
    url: str | None = None,
    engine: str | None = None,
    api_key: str | None = None,
    timeout: float = 3600.0,
    chat_template: str | None = None,
    **lm_options: Any,
) -> dspy.LM:
    """Connect to a model, for `RRSModule` and for the other predictors of a program.

        dspy.configure(lm=connect(url="http://127.0.0.1:30000"))

    Args:
        model: A Hugging Face id or a folder; for `litellm`, also `provider/name`. With a URL the server is asked.
        url: The server.
        engine: `sglang` (the default with a URL), `local` (without), `litellm` or `litellm-chat`.
        api_key: By default `RRS_API_KEY`, or the provider's own variable, from the environment. It is never saved.
        timeout: The seconds that a server may stay silent during a request.
        chat_template: Jinja source that replaces the model's own template.
        lm_options: For `dspy.LM`. The defaults are `temperature=0.6`, `top_p=0.95`, `cache=False`, `num_retries=4`.
            With `seed`, each request of a cycle gets a seed derived from it.
    """
    options: dict[str, Any] = {
        "engine": engine or ("sglang" if url else "local"),
        "model": model,
        "url": url,
        "api_key": api_key,
        "timeout": timeout,
        "chat_template": chat_template,
    }
    opened = open_engine(**options)
    # DSPy's cache would hand back one sample as many, so it is off unless asked for.
    defaults: dict[str, Any] = {"temperature": 0.6, "top_p": 0.95, "cache": False, "num_retries": 4}
    return dspy.LM(
        f"{opened.name}/{opened.model.lstrip('/')}",
        model_type="chat",
        engine=SyncBridge(options, opened),
        async_engine=AsyncBridge(options, opened),
        **defaults | lm_options,
    )
