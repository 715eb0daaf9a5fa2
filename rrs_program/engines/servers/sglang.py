"""SGLang's native `/generate`, with token ids, so that every request extends a prefix in its radix cache."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson
from dspy import lm15
from packaging.version import Version

from rrs_program.engines.base import TAIL, Completion, Engine, Job, Logprobs, steady
from rrs_program.engines.constraint import Constraint
from rrs_program.engines.servers.http import Server, refusal
from rrs_program.engines.servers.identity import Identity
from rrs_program.engines.servers.legs import can_be_split, in_legs
from rrs_program.engines.servers.names import hub_id, same_model
from rrs_program.engines.servers.neutral import NEUTRAL
from rrs_program.engines.servers.scaling import would_scale
from rrs_program.engines.servers.seeds import SEEDS_IGNORED, ignores_seeds, needs_seeds, random_seed
from rrs_program.engines.servers.structural_tag import structural_tag
from rrs_program.engines.templates.template import Template, pack, unpack
from rrs_program.errors import EngineError

logger = logging.getLogger(__name__)

_INTERVAL = 512
"""The tokens between two events of a stream that nobody reads."""
# By default each event holds everything so far. So a long job goes in legs, which keeps its cost linear.
_LIVE_LEG, _QUIET_LEG = 1024, 64 * _INTERVAL
# The router drops `stream_interval`. There a job is not streamed, and a loop is noticed between its legs.
_UNSTREAMED_LEG = 2048
_HAS_INTERVALS = Version("0.5.23")
# SGLang refuses prompts within a few tokens of its context length.
_MARGIN = 8
_NEVER = -100.0
_COLD, _HOT = 0.5, 2.0
_BEYOND_ROUNDING = 0.3


class SGLangEngine(Engine):
    name = "sglang"
    template: Template
    repeats_logprobs = True
    bars_tokens = True

    def __init__(
        self,
        model: str | None,
        url: str,
        *,
        api_key: str | None = None,
        timeout: float = 3600.0,
        chat_template: str | None = None,
        tokenizer: str | None = None,
        **template_options: Any,
    ):
        self.server = Server.at_root(url, api_key, timeout)
        self._scales: bool | None = None
        self._finding_out = asyncio.Lock()
        for page in ("/model_info", "/get_model_info"):
            if "model_path" in (served := self.server.describe(page)):
                break
        else:
            raise EngineError(f"{url} is not an SGLang server with a model; for other servers use the litellm engine")
        self.identity = Identity(
            self.server, page, lambda now: [hub_id(now.get("model_path", ""))], hub_id(served["model_path"])
        )
        self.model, source = _identify(model, served, tokenizer)
        self.template = Template.load(tokenizer or source, chat_template, **template_options)
        if served.get("has_image_understanding"):
            self.sees_images = self.server.url, self.model

        info = self.server.describe("/get_server_info") or self.server.describe("/server_info")
        self.routed = "router_manager" in info or "version" not in info
        workers = self._workers(api_key) if "router_manager" in info else [info]
        self._has_grammars = not any(worker.get("grammar_backend") == "none" for worker in workers)
        self._throttles = not self.routed and Version(info["version"]) >= _HAS_INTERVALS
        self._seedless = any(ignores_seeds(w.get("version"), w.get("enable_deterministic_inference")) for w in workers)
        self._needs_seeds = not workers or any(map(needs_seeds, workers))
        self._neutral = NEUTRAL["sglang"] if served.get("preferred_sampling_params") else {}
        self._incremental = any(worker.get("incremental_streaming_output") for worker in workers)
        limits = [w.get(name) for w in workers for name in ("max_req_input_len", "context_length")]
        limits += [steady(w.get("max_total_num_tokens") or 0) for w in workers]
        self.context = min((limit - _MARGIN for limit in limits if limit), default=None)
        self.capacity = sum((w.get("max_total_num_tokens") or 0) * (w.get("dp_size") or 1) for w in workers) or None
        for flag in ("disable_radix_cache", "strip_thinking_cache", "enable_deterministic_inference"):
            if any(worker.get(flag) for worker in workers):
                logger.warning("The server runs with --%s, so phases may not reuse its cache.", flag.replace("_", "-"))

    def _workers(self, api_key: str | None) -> list[dict[str, Any]]:
        """The router knows neither context length nor capacity. One worker speaks for all, if it can be reached."""
        workers = [worker for worker in self.server.describe("/workers").get("workers", []) if worker["is_healthy"]]
        for worker in workers[:2]:
            with suppress(EngineError):
                return [Server(worker["url"], api_key, 3).describe("/get_server_info", timeout=3)] * len(workers)
        return []

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        if self._seedless and given.get("seed") is not None:
            logger.warning("This server %s", SEEDS_IGNORED)
        return super().defaults(given)

    def honours(self, constraint: Constraint) -> bool:
        return self._has_grammars

    async def scales_logprobs(self) -> bool:
        """Found out once, by the likeliest token after one word, at two temperatures."""
        async with self._finding_out:
            if self._scales is None:
                ids = unpack(self.template.encode("A"))
                cold, hot = await asyncio.gather(self._likeliest(ids, _COLD), self._likeliest(ids, _HOT))
                self._scales = abs(cold - hot) > _BEYOND_ROUNDING
        return self._scales

    async def _likeliest(self, ids: list[int], temperature: float) -> float:
        sampling = {"max_new_tokens": 1, "temperature": temperature, "top_p": 0.001}
        scores = (await self._score(ids, sampling, "")).get("output_token_logprobs")
        return scores[0][0] or 0.0 if scores else 0.0

    async def _rescored(self, job: Job, done: Completion) -> Logprobs:
        """A prompt's log-probabilities are never scaled. The server computes only its last tokens again."""
        ids = unpack(job.ids + done.ids)
        count = min(TAIL, len(unpack(done.ids)))
        if not count:
            return ()
        meta = await self._score(ids, {"max_new_tokens": 0}, job.route, logprob_start_len=len(ids) - count - 1)
        return self._logprobs(meta.get("input_token_logprobs") or [])

    async def _score(self, ids: list[int], sampling: dict[str, Any], route: str, **further: Any) -> dict[str, Any]:
        body = {"input_ids": ids, "sampling_params": sampling, "return_logprob": True, **further}
        headers = self._routing(body, route)
        async with self.server.request("/generate", orjson.dumps(body), headers) as response:
            return dict(_event(await response.read())["meta_info"])

    def _routing(self, body: dict[str, Any], route: str) -> dict[str, str]:
        """The headers that keep a path on one worker. It adds to the body too."""
        if not (self.routed and route):
            return {}
        # The router's `manual` policy reads the header. Its `cache_aware` policy reads `text`, which a worker
        # ignores beside ids. Left to match ids, it would move a critique whose draft dwarfs the first prompt.
        body["text"] = route
        return {"X-SMG-Routing-Key": route}

    def _logprobs(self, scored: list[list[Any]]) -> Logprobs:
        texts = self.template.pieces([token for _, token, *_ in scored])
        return tuple((text, score[0]) for text, score in zip(texts, scored, strict=True) if score[0] is not None)

    async def generate(self, job: Job) -> AsyncGenerator[Completion, None]:
        scaled = job.logprobs and would_scale(job.temperature) and await self.scales_logprobs()
        async with aclosing(self._generate(replace(job, logprobs=False) if scaled else job)) as parts:
            async for part in parts:
                if part.finish_reason and scaled and job.needs_logprobs:
                    part = replace(part, logprobs=await self._rescored(job, part))
                yield part

    def _generate(self, job: Job) -> AsyncGenerator[Completion, None]:
        if job.seed is None and self._needs_seeds:  # Only then, as seeded sampling is slower on a GPU.
            job = replace(job, seed=random_seed())
        stream = job.live or self._throttles
        if (self._incremental and stream) or not can_be_split(job):
            size = job.max_tokens
        elif stream:
            size = _LIVE_LEG if job.live else _QUIET_LEG
        else:
            size = _UNSTREAMED_LEG
        return in_legs(job, size, lambda job, ids, tokens: self._leg(job, ids, tokens, stream), self.template)

    async def _leg(self, job: Job, ids: bytes, tokens: int, stream: bool) -> AsyncGenerator[Completion, None]:
        sampling = {
            "max_new_tokens": tokens,
            "temperature": job.temperature,
            "top_p": job.top_p,
            "top_k": job.top_k,
            "stop": job.stop or None,
            "sampling_seed": job.seed,
            "skip_special_tokens": False,
            "stream_interval": (job.interval if job.live else _INTERVAL) if self._throttles else None,
            **_grammar(job.constraint),
        } | job.extra
        if job.barred:
            sampling["logit_bias"] = job.extra.get("logit_bias", {}) | dict.fromkeys(map(str, job.barred), _NEVER)
        body: dict[str, Any] = {
            "input_ids": unpack(ids),
            "sampling_params": self._neutral | {name: value for name, value in sampling.items() if value is not None},
            "stream": stream,
        }
        if job.logprobs:  # With a `logprob_start_len`, the server would compute the cached prompt again.
            body["return_logprob"] = True
        headers = self._routing(body, job.route)

        text, completion = "", Completion()
        output: list[int] = []
        scored: list[list[Any]] = []
        adds = self._incremental and stream
        async with self.server.request("/generate", orjson.dumps(body), headers) as response:
            async for event in self._events(response):
                text = text + event["text"] if adds else event["text"]
                output = output + event["output_ids"] if adds else event["output_ids"]
                scores = event["meta_info"].get("output_token_logprobs") or []
                scored = (scored + scores if adds else scores)[-TAIL:]
                completion = completion_from(text, output, event["meta_info"])
                if not completion.finish_reason:
                    yield completion
        if not completion.finish_reason:
            raise lm15.TransportError(f"the server at {self.server.url} broke off its reply")
        yield replace(completion, logprobs=self._logprobs(scored))

    async def _events(self, response: Any) -> AsyncGenerator[dict[str, Any], None]:
        if response.content_type != "text/event-stream":
            yield _event(await response.read())
            return
        rest = b""
        async for data in response.content.iter_any():
            lines, _, rest = (rest + data).rpartition(b"\n")
            if not self._incremental:  # A cumulative event makes those before it needless.
                lines = lines[lines.rfind(b"\ndata: {") + 1 :]
            for line in lines.split(b"\n"):
                if line.startswith(b"data:") and not line.endswith(b"[DONE]"):
                    yield _event(line[5:])


def _grammar(constraint: Constraint | None) -> dict[str, str]:
    if constraint is None:
        return {}
    if constraint.slots:
        return {"structural_tag": structural_tag(constraint.slots)}
    return {"regex": constraint.pattern} if constraint.pattern else {"json_schema": constraint.schema}


def _event(data: bytes) -> dict[str, Any]:
    try:
        event = orjson.loads(data)
    except ValueError as error:
        raise lm15.ServerError(f"the server's reply is not JSON: {data[:200]!r}") from error
    if "meta_info" not in event:
        failure = event.get("error", event)
        status = failure.get("code", 400) if isinstance(failure, dict) else 500
        raise refusal(status if isinstance(status, int) else 500, str(failure))
    return dict(event)


def completion_from(text: str, ids: list[int], meta: dict[str, Any]) -> Completion:
    finish = meta["finish_reason"] or {}
    if finish.get("type") == "abort":
        raise refusal(finish.get("status_code") or 503, f"request aborted: {finish.get('message')}")
    matched = finish.get("matched")
    return Completion(
        text=text,
        ids=pack(ids)[:-4] if isinstance(matched, int) else pack(ids),
        prompt_tokens=meta["prompt_tokens"],
        cached_tokens=meta.get("cached_tokens"),
        completion_tokens=meta["completion_tokens"],
        finish_reason=finish.get("type"),
        stopped_on=matched if isinstance(matched, str) else "",
    )


def _identify(model: str | None, served: dict[str, Any], own_tokenizer: str | None) -> tuple[str, str]:
    """The model's name, and where to load its tokenizer from."""
    path = served["model_path"]
    tokenizer = served.get("tokenizer_path") or path
    name = hub_id(path)
    if model is None:
        source = tokenizer if Path(tokenizer).is_dir() else hub_id(tokenizer)
        if source.startswith(("/", ".")) and not Path(source).is_dir() and not own_tokenizer:
            raise EngineError(f"the server's model is its own folder {path}: name the model, for its tokenizer")
        return name, source
    on_hub = not name.startswith(("/", "."))
    named = model.lower() in (name.lower(), path.lower(), str(served.get("served_model_name")).lower())
    if named or (on_hub and not Path(model).is_dir() and same_model(model, name)):
        return name, next((where for where in (tokenizer, model) if Path(where).is_dir()), hub_id(tokenizer))
    if on_hub and not Path(model).is_dir():
        raise EngineError(f"the server runs {name}, not {model}")
    return model, model
