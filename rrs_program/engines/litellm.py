"""Other servers and hosted models, through litellm: raw completions where they exist, else chat turns."""

import json
import logging
import os
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dspy import lm15
from dspy.clients.engines import AsyncLiteLLMEngine
from dspy.clients.engines.litellm_errors import litellm_errors

from rrs_program.engines.base import TAIL, ChatEngine, Completion, Job, Logprobs
from rrs_program.engines.http import Server
from rrs_program.engines.template import SWITCHES, TEMPLATE_ARGS, Template
from rrs_program.errors import EngineError, InputError
from rrs_program.transcript import split_thought

logger = logging.getLogger(__name__)

# Providers whose servers take a prompt as it stands at /v1/completions.
_RAW = ("hosted_vllm", "openai", "text-completion-openai", "llamafile", "lm_studio")
_LEG = 2048  # Tokens a request, so that a loop is noticed early.
ABORTED = "the server aborted the request"


def is_aborted(reply: dict[str, Any] | None) -> bool:
    """SGLang and vLLM can end a reply as `abort` with status 200, which litellm passes on as `stop`."""
    choice = ((reply or {}).get("choices") or [{}])[0]
    native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
    return "abort" in (choice.get("finish_reason"), native)


class LiteLLMEngine(ChatEngine):
    name = "litellm"
    takes_ids = reports_stops = False

    def __init__(
        self,
        model: str | None,
        url: str | None,
        *,
        chat: bool = False,
        api_key: str | None = None,
        timeout: float = 3600.0,
        chat_template: str | None = None,
        thinking: bool | None = None,
        template_args: dict[str, Any] | None = None,
    ):
        import litellm

        litellm.suppress_debug_info = True
        provider, _, name = (model or "").partition("/")
        if provider not in litellm.provider_list:
            if not url:
                raise InputError(f"the litellm engine needs a server's URL, or a model as provider/name, not {model!r}")
            provider, name = "hosted_vllm", model or ""
        if url:  # RRS_API_KEY is for the user's own server, and must not go to a hosted provider.
            api_key = api_key or os.environ.get("RRS_API_KEY") or os.environ.get(f"{provider.upper()}_API_KEY")
        self._client: dict[str, Any] = {"timeout": timeout, "api_key": api_key}
        self.template, self._args = None, dict(template_args or {})
        self._chat_options: dict[str, Any] = {}
        if url and provider in _RAW:
            url = Server(url, api_key, timeout).url
            url = url if urlsplit(url).path else url + "/v1"
            name, source = self._find(name, Server(url, api_key, timeout))
            known = None
            if not chat or self._args or thinking is not None:
                known = _template(source, chat_template, thinking=thinking, template_args=self._args)
            self.template = None if chat else known
            self._args = known.args if known else self._unchecked(source, thinking)
            self._chat_options = {TEMPLATE_ARGS: self._args} if self._args else {}
        elif self._args:
            raise InputError(f"{provider} takes no template arguments: they need a server of your own, by its URL")
        elif thinking is not None:
            if provider != "ollama_chat":
                raise InputError(f"{provider} has no thinking switch that RRS can set: try its `reasoning_effort`")
            self._args = self._chat_options = {"think": thinking}
        self._client["api_base"] = url
        self._client = {key: value for key, value in self._client.items() if value}
        self._name, self.model = name, f"{provider}/{name}"
        self._chat = AsyncLiteLLMEngine(wire_model=self.model, **self._client)

    @property
    def template_args(self) -> dict[str, Any]:
        return self._args

    def _unchecked(self, source: str, thinking: bool | None) -> dict[str, Any]:
        """The arguments for a template that only the server has. A server passes over those that it does not know."""
        if thinking is not None:
            raise InputError(
                f"the chat template of {source} was not found, so its thinking switch is unknown: "
                f"name the variable yourself, as in template_args={{{SWITCHES[0]!r}: {thinking}}}"
            )
        return self._args

    def _find(self, name: str, server: Server) -> tuple[str, str]:
        """The model's name on the server, and where its tokenizer may be."""
        cards = server.describe("/models").get("data") or []
        if not cards and not name:
            raise EngineError(f"the server at {server.url} lists no model: name one")
        # A server may list the folder in Hugging Face's cache that a model's id stands for.
        folder = f"models--{name.replace('/', '--')}/"
        card = next((card for card in cards if not name or name == card["id"] or folder in card["id"]), None)
        if card is None:
            if cards and not Path(name).is_dir():
                raise EngineError(f"the server runs {', '.join(card['id'] for card in cards[:5])}, not {name}")
            card = {**cards[0], "root": name} if cards else {"id": name}
        self.context = card.get("max_model_len") and card["max_model_len"] - 16  # Its count may differ from ours.
        return card["id"], name if folder in card["id"] else card.get("root") or card["id"]

    async def generate(self, job: Job) -> AsyncGenerator[Completion, None]:
        import litellm

        assert self.template is not None
        done = Completion()
        while not done.finish_reason:
            left = job.max_tokens - done.completion_tokens
            with litellm_errors(model=self.model):
                reply = await litellm.atext_completion(
                    model=f"text-completion-openai/{self._name}",
                    prompt=self.template.for_text_server(job.text) + done.text,
                    max_tokens=min(left, _LEG),
                    temperature=job.temperature,
                    top_p=job.top_p,
                    stop=list(job.stop) or None,
                    seed=job.seed,
                    logprobs=1 if job.logprobs else None,
                    max_retries=0,
                    extra_body={"skip_special_tokens": False} | ({"top_k": job.top_k} if job.top_k else {}) | job.extra,
                    **{"api_key": "none"} | self._client,
                )
            choice, usage = reply.choices[0], reply.usage
            if is_aborted(sent := json.loads(reply._hidden_params["original_response"])):
                raise lm15.ServerError(ABORTED)
            if not done.completion_tokens:
                cached = getattr(usage.prompt_tokens_details, "cached_tokens", None)
                done = Completion(prompt_tokens=usage.prompt_tokens, cached_tokens=cached)
            cut = choice.finish_reason == "length"
            done = replace(
                done,
                text=done.text + (choice.text or ""),
                completion_tokens=done.completion_tokens + usage.completion_tokens,
                finish_reason="stop" if not cut else None if left > usage.completion_tokens >= _LEG else "length",
                logprobs=(done.logprobs + _logprobs(sent["choices"][0].get("logprobs") or {}))[-TAIL:],
            )
            yield done

    async def chat(self, request: lm15.Request, emit: Callable[[Any], None] | None) -> lm15.Response:
        if self._chat_options:
            extensions = (given := request.config.extensions or {}) | self._chat_options
            if TEMPLATE_ARGS in self._chat_options:
                body = dict(given.get("extra_body") or {})
                extensions[TEMPLATE_ARGS] = body.pop(TEMPLATE_ARGS, {}) | given.get(TEMPLATE_ARGS, {}) | self._args
                extensions["extra_body"] = body
            request = replace(request, config=replace(request.config, extensions=extensions))
        response = await self._chat.complete(request)
        if is_aborted(response.provider_data):
            raise lm15.ServerError(ABORTED)
        thought = "".join(part.text for part in response.message.parts if part.type == "thinking")
        reply = "".join(part.text for part in response.message.parts if part.type == "text")
        finished = response.finish_reason != "length"
        others = [part for part in response.message.parts if part.type not in ("text", "thinking")]
        if not thought:
            thought, reply, _ = split_thought(
                reply, not finished and bool(self.template and self.template.opens_thought)
            )
            if not thought and not emit:
                return response
        elif reply and not emit:
            return response  # As it came, with any signature that the provider wants back.
        reply = (reply or (thought if finished and not others else "")).lstrip()
        if emit:
            # Held until now: without a parser, only the closing tag shows that text was thinking.
            emit(lm15.ThinkingDelta(thought, part_index=0))
            emit(lm15.TextDelta(reply, part_index=1))
        parts = [lm15.ThinkingPart(thought), lm15.TextPart(reply), *others]
        return replace(response, message=lm15.Message.assistant(parts))


def _logprobs(given: dict[str, Any]) -> Logprobs:
    """llama.cpp gives a completion's in the shape of a chat's."""
    if given.get("content"):
        pairs = [(token["token"], token["logprob"]) for token in given["content"]]
    else:
        pairs = list(zip(given.get("tokens") or (), given.get("token_logprobs") or (), strict=False))
    return tuple(pair for pair in pairs if pair[1] is not None)


def _template(source: str, chat_template: str | None, **options: Any) -> Template | None:
    try:
        return Template.load(source, chat_template, **options)
    except EngineError:
        logger.warning("No chat template was found for %s, so the phases go as chat turns.", source)
        return None
