"""Make a `dspy.LM` that can continue a transcript."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import dspy

from rrs_program.engines.bridge import AsyncBridge, SyncBridge
from rrs_program.engines.keys import keys_hidden
from rrs_program.engines.prices import checked, priced
from rrs_program.engines.registry import open_engine, recognise
from rrs_program.engines.servers.providers import THINKING
from rrs_program.engines.templates.template import TEMPLATE_ARGS
from rrs_program.errors import InputError

logger = logging.getLogger(__name__)


def connect(
    model: str | None = None,
    *,
    url: str | None = None,
    engine: str | None = None,
    api_key: str | None = None,
    timeout: float = 3600.0,
    chat_template: str | None = None,
    tokenizer: str | None = None,
    thinking: bool | dict[str, Any] | None = None,
    template_args: Mapping[str, Any] | None = None,
    precision: str | None = None,
    prices: Sequence[float] | None = None,
    **lm_options: Any,
) -> dspy.LM:
    """Connect to a model, for `RRSModule` and for the other predictors of a program.

        dspy.configure(lm=connect(url="http://127.0.0.1:30000"))

    Args:
        model: A Hugging Face id or a folder; for `litellm`, also `provider/name`. With a URL the server is asked.
        url: The server.
        engine: `sglang`, `llama.cpp`, `ollama`, `local`, `litellm` or `litellm-chat`. By default the one that suits
            the server, or `local` without a URL.
        api_key: By default `RRS_API_KEY`, or the provider's own variable, from the environment. It is never saved.
        timeout: The seconds that a server may stay silent during a request.
        chat_template: Jinja source that replaces the model's own template.
        tokenizer: A Hugging Face id or a folder whose tokenizer and template to use, in place of the server's.
        thinking: Turns a hybrid model's thinking on or off. By default the model's template decides.
            A dict is litellm's parameter of that name, and is passed on.
        template_args: Any other variables of the chat template.
        precision: For `local`: `int8` (on a CPU), `bfloat16`, `float16` or `float32`. By default the checkpoint's own,
            or `float32` on a device that is slow at 16 bits.
        prices: `(input, output)` or `(input, output, cached)`, in US dollars per million tokens, for the costs in a
            result. By default a hosted model has the prices in litellm's table, and any other has none.
        lm_options: For `dspy.LM`. The defaults are `cache=False`, `num_retries=4` and, if the model takes them,
            `temperature=0.6` and `top_p=0.95`. With `seed`, each request of a cycle gets a seed derived from it.
            `num_ctx` is the context that Ollama is asked for.
    """
    prices = checked(prices)  # Before a model takes minutes to load.
    with keys_hidden({"api_key": api_key}):
        engine = engine or (recognise(url, api_key) if url else "local")
    options: dict[str, Any] = {
        "engine": engine,
        "model": model,
        "url": url,
        "api_key": api_key,
        "timeout": timeout,
        "chat_template": chat_template,
    }
    args = dict(template_args or {})
    if not options["engine"].startswith("litellm") or (options["engine"] == "litellm" and url):
        # A chat endpoint's spelling of the same thing. Here the template is rendered before any server sees it.
        body = dict(lm_options.pop("extra_body", None) or {})
        args = (lm_options.pop(TEMPLATE_ARGS, None) or {}) | (body.pop(TEMPLATE_ARGS, None) or {}) | args
        lm_options |= {"extra_body": body} if body else {}
    if isinstance(thinking, dict) and options["engine"].startswith("litellm"):
        lm_options[THINKING], thinking = thinking, None
    if "system" in lm_options:
        raise InputError("the system message belongs to the module: use RRSModule(system=...)")
    if not isinstance(thinking, bool | None):
        raise InputError(f"thinking must be True or False, not {thinking!r}")
    try:
        args = json.loads(json.dumps(args))  # As a run folder or a saved program gives them back.
    except (TypeError, ValueError) as error:
        raise InputError(f"template_args must be JSON values: {error}") from None
    given: dict[str, Any]
    given = {"thinking": thinking, "template_args": args or None, "precision": precision, "tokenizer": tokenizer}
    if options["engine"] == "ollama":
        given["num_ctx"] = lm_options.pop("num_ctx", None)
    elif "num_ctx" in lm_options and not options["engine"].startswith("litellm"):
        raise InputError("only Ollama takes num_ctx: another server's context is set when it starts")
    options |= {name: value for name, value in given.items() if value is not None}
    with keys_hidden(options):
        opened = open_engine(**options)
    if opened.template and opened.template.waits_to_be_asked:
        logger.warning("%s thinks only when asked to: give --thinking, or thinking=True.", opened.model)
    # DSPy's cache would hand back one sample as many, so it is off unless asked for.
    defaults: dict[str, Any] = opened.defaults(lm_options) | {"cache": False, "num_retries": 4}
    lm = dspy.LM(
        f"{opened.name}/{opened.model.lstrip('/')}",
        model_type="chat",
        engine=SyncBridge(options, opened),
        async_engine=AsyncBridge(options, opened),
        **defaults | lm_options,
    )
    return priced(lm, prices)
