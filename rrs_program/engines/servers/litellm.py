"""Other servers and hosted models, through litellm: raw completions where they exist, else chat turns."""

import json
import logging
import os
import re
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dspy import lm15
from dspy.clients._http import retry_after_seconds
from dspy.clients.engines import AsyncLiteLLMEngine
from dspy.clients.engines.litellm_errors import litellm_errors

from rrs_program.engines.base import FILTERED, TAIL, ChatEngine, Completion, Job, Logprobs
from rrs_program.engines.constraint import Constraint
from rrs_program.engines.servers.http import TOO_LONG, Server
from rrs_program.engines.servers.identity import Identity, of_cards
from rrs_program.engines.servers.names import choose, hub_id
from rrs_program.engines.servers.neutral import NEUTRAL
from rrs_program.engines.servers.providers import CONTEXT, THINKING, UNCUT, provider_of
from rrs_program.engines.servers.scaling import may_be_scaled
from rrs_program.engines.servers.seeds import needs_seeds, random_seed
from rrs_program.engines.templates import dialects
from rrs_program.engines.templates.template import SWITCHES, TEMPLATE_ARGS, Template
from rrs_program.errors import EngineError, InputError
from rrs_program.transcript import split_thought

logger = logging.getLogger(__name__)

# Providers whose servers take a prompt as it stands at /v1/completions.
_RAW = ("hosted_vllm", "openai", "text-completion-openai", "llamafile", "lm_studio")
_SAMPLING = ("temperature", "top_p")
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
        tokenizer: str | None = None,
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
        self._owner, source, route = "", "", provider
        self._needs_seeds = False
        if url and provider in _RAW:
            url = Server(url, api_key, timeout).url
            url = url if urlsplit(url).path else url + "/v1"
            name, source = self._find(name, Server(url, api_key, timeout))
            root = Server.at_root(url, api_key, timeout)
            if self._owner in ("sglang", "local"):  # Its router says `local`.
                self._needs_seeds = needs_seeds(root.describe("/get_server_info"))
            if ":" in name and root.describe("/api/version").get("version"):
                url, route = root.url, "ollama_chat"  # Its `/v1` cuts prompts, and takes no setting against that.
        if url and route in _RAW:
            known, source = None, tokenizer or source
            if not chat or self._args or thinking is not None:
                load = Template.load if tokenizer else _template
                known = load(source, chat_template, thinking=thinking, template_args=self._args)
            self.template = None if chat else known
            self._args = known.args if known else self._unchecked(source, thinking)
            self._chat_options = {TEMPLATE_ARGS: self._args} if self._args else {}
        elif self._args:
            raise InputError(f"{provider} takes no template arguments: they need a server of your own, by its URL")
        elif thinking is not None:
            if route != "ollama_chat":
                raise InputError(f"{provider} has no thinking switch that RRS can set: try its `reasoning_effort`")
            self._args = self._chat_options = {"think": thinking}
        self._client["api_base"] = url
        self._client = {key: value for key, value in self._client.items() if value}
        self._name, self.model = name, f"{provider}/{name}"
        self.provider = provider_of(f"{route}/{name}")
        self._chat = AsyncLiteLLMEngine(wire_model=self.provider.model, **self._client)
        # Elsewhere `max_completion_tokens` may be ignored. litellm renames `max_tokens` for those that refuse it.
        self._says_max_tokens = route not in _RAW or self._owner not in ("", "vllm", "sglang", "openai", "system")
        self._neutral = NEUTRAL.get("ollama" if self.provider.is_ollama else self._owner, {})
        self._takes_seed = self.provider.takes({"seed": 1})

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """Only those that the model takes."""
        import litellm

        options = {name: given[name] for name in ("reasoning_effort", *_SAMPLING) if given.get(name) is not None}
        for name in () if given.get("drop_params") or litellm.drop_params else options.keys() & _SAMPLING:
            together = {key: options[key] for key in options.keys() & {name, "reasoning_effort"}}
            if not self.provider.takes(together):
                raise InputError(f"{self.model} does not take {name}={options[name]}: leave it out")
        if given.get("seed") is not None and not self._takes_seed:
            logger.warning("%s takes no seed, so its replies cannot be repeated.", self.model)
        return {
            name: value
            for name, value in super().defaults(given).items()
            if self.provider.takes(options | {name: value}) and not self.provider.rules_out(name, given)
        }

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
        listed = {card["id"]: card for card in cards}
        card: dict[str, Any]
        if name and name not in listed and (not cards or Path(name).is_dir()):
            card = {**cards[0], "root": name} if cards else {"id": name}
        else:
            card = listed[choose(name, list(listed), first=True)]
        context = card.get("max_model_len") or (card.get("meta") or {}).get("n_ctx")
        self.context = context and context - 16  # Its count may differ from ours.
        self._owner = card.get("owned_by", "")
        source = card.get("root") or card["id"]
        if cards and self._owner in ("", "vllm", "sglang", "llamacpp"):  # These answer whatever model is asked for.
            self.identity = Identity(server, "/models", of_cards, of_cards({"data": [listed[card["id"]]]})[0])
        # What the server calls its model may mean nothing here, and then the user's name for it is the better guess.
        unknown = not Path(source).is_dir() and not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)
        return card["id"], name if name and (unknown or hub_id(source) == name) else source

    def honours(self, constraint: Constraint) -> bool:
        return self._owner == "vllm" and self.template is not None and not constraint.slots

    async def generate(self, job: Job) -> AsyncGenerator[Completion, None]:
        import litellm

        assert self.template is not None
        done = Completion()
        extra = self._neutral | {"skip_special_tokens": False}
        if job.top_k:
            extra["top_k"] = job.top_k
        if is_vllm := self._owner == "vllm":  # Whether it would add a BOS varies with its version of transformers.
            extra["add_special_tokens"] = False
        leg = _LEG
        if job.constraint:
            extra["structured_outputs"] = _structured_outputs(job.constraint)
            leg = job.max_tokens  # A second leg would start the grammar afresh.
        prompt = self.template.for_text_server(job.text, False if is_vllm else None)
        while not done.finish_reason:
            left = job.max_tokens - done.completion_tokens
            with _plain_errors(), litellm_errors(model=self.model):
                reply = await litellm.atext_completion(
                    model=f"text-completion-openai/{self._name}",
                    prompt=prompt + done.text,
                    max_tokens=min(left, leg),
                    temperature=job.temperature,
                    top_p=job.top_p,
                    stop=list(job.stop) or None,
                    seed=self._seed(job.seed),
                    logprobs=1 if job.logprobs else None,
                    max_retries=0,
                    extra_body=extra | job.extra,
                    **{"api_key": "none"} | self._client,
                )
            choice, usage = reply.choices[0], reply.usage
            if is_aborted(sent := json.loads(reply._hidden_params["original_response"])):
                raise lm15.ServerError(ABORTED)
            if not done.completion_tokens:
                cached = getattr(usage.prompt_tokens_details, "cached_tokens", None)
                done = Completion(prompt_tokens=usage.prompt_tokens, cached_tokens=cached)
            finish = choice.finish_reason if choice.finish_reason in ("length", FILTERED) else "stop"
            goes_on = finish == "length" and left > usage.completion_tokens >= leg
            scores = None if may_be_scaled(sent, job.temperature) else sent["choices"][0].get("logprobs")
            done = replace(
                done,
                text=done.text + (choice.text or ""),
                completion_tokens=done.completion_tokens + usage.completion_tokens,
                finish_reason=None if goes_on else finish,
                logprobs=(done.logprobs + _logprobs(scores or {}))[-TAIL:],
                served_by="" if self.identity else sent.get("model") or "",
            )
            yield done

    def _seed(self, given: int | None) -> int | None:
        if given is None and self._needs_seeds:
            return random_seed()
        return given if self._takes_seed else None

    def _adapted(self, config: lm15.Config) -> lm15.Config:
        extensions = (given := config.extensions or {}) | self._chat_options
        body = dict(given.get("extra_body") or {})
        chosen = body.keys() | given.keys() | ({"top_k"} if config.top_k else set())
        extensions |= {name: value for name, value in self._neutral.items() if name not in chosen}
        if TEMPLATE_ARGS in self._chat_options:
            extensions[TEMPLATE_ARGS] = body.pop(TEMPLATE_ARGS, {}) | given.get(TEMPLATE_ARGS, {}) | self._args
            extensions["extra_body"] = body
        if THINKING in extensions:
            extensions["thinking"] = extensions.pop(THINKING)
        if self.provider.is_ollama:
            extensions = {"num_ctx": CONTEXT} | extensions | {"extra_body": body | UNCUT}
        if self.provider.is_claude and self.provider.listed.get("supports_prompt_caching"):
            extensions.setdefault("cache_control_injection_points", [{"location": "message", "index": -1}])
        if self._says_max_tokens and config.max_tokens:
            extensions["max_tokens"], config = config.max_tokens, replace(config, max_tokens=None)
        return replace(config, extensions=extensions or None, seed=self._seed(config.seed))

    async def chat(self, request: lm15.Request, emit: Callable[[Any], None] | None) -> lm15.Response:
        with _plain_errors():
            response = await self._chat.complete(replace(request, config=self._adapted(request.config)))
        if is_aborted(response.provider_data):
            raise lm15.ServerError(ABORTED)
        thought = "".join(part.text for part in response.message.parts if part.type == "thinking")
        reply = "".join(part.text for part in response.message.parts if part.type == "text")
        finished = response.finish_reason not in ("length", FILTERED)
        others = [part for part in response.message.parts if part.type not in ("text", "thinking")]
        if not thought:
            given, opens = reply, not finished and bool(self.template and self.template.opens_thought)
            thought, reply, _ = split_thought(dialects.of_reply(reply).from_model(reply), opens)
            if not thought and not emit and (reply == given or dialects.of_reply(given) is dialects.PLAIN):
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


@contextmanager
def _plain_errors() -> Iterator[None]:
    """What litellm and DSPy leave unread in a server's refusal."""
    try:
        yield
    except lm15.LM15Error as error:
        # llama.cpp reports a full context as its own fault, and litellm takes Ollama's report for a lost connection.
        if isinstance(error, lm15.ServerError | lm15.TransportError) and TOO_LONG.search(error.message):
            raise lm15.ContextLengthError(error.message) from error
        headers = getattr(error.__cause__, "litellm_response_headers", None)
        if headers and error.retry_after is None:
            error.retry_after = retry_after_seconds(headers.get("retry-after"))
        raise


def _structured_outputs(constraint: Constraint) -> dict[str, Any]:
    """As vLLM takes a constraint."""
    return {"regex": constraint.pattern} if constraint.pattern else {"json": json.loads(constraint.schema)}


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
