"""A scripted server, for faults and for replies that the small model cannot give. It speaks SGLang and OpenAI.

    with Scripted(lambda ask: "\\boxed{4}") as server:
        lm = connect(url=server.url)

The script gives all that the model would write. The server applies stop strings and token limits as SGLang does.
It may instead give an HTTP status, an aiohttp response, or for chat a dict that is the message.
"""

import asyncio
import inspect
import json
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web

from experiments.servers import MODEL, tokenizer_of

MARKERS = {"[CRITIQUE]": "critique", "[REVISE]": "revise"}
LEADS = ("\\boxed{", "\\boxed", "In short,", "incorrect):", "```python\n", "Write nothing else.")


@dataclass
class Ask:
    """A request, as the script sees it."""

    prompt: str
    body: dict
    path: str
    headers: dict = field(default_factory=dict)
    output_ids: list = field(default_factory=list)

    @property
    def sampling(self):
        return self.body.get("sampling_params", self.body)

    @property
    def phase(self):
        at, marker = max((self.prompt.rfind(marker), marker) for marker in MARKERS)
        return MARKERS[marker] if at >= 0 else "initial"

    @property
    def forced(self):
        return self.prompt.endswith(LEADS) or "Final answer:\n<" in self.prompt[-40:]

    @property
    def cue(self):
        """The text from the last marker on."""
        return self.prompt[max(0, *(self.prompt.rfind(marker) for marker in MARKERS)) :]

    def rest_of(self, text):
        """What is left to write of `text`, if the prompt already ends in its beginning."""
        start = self.prompt.rfind(text[:20])
        return text[len(self.prompt) - start :] if start >= 0 and text.startswith(self.prompt[start:]) else text


def by_phase(initial="\\boxed{1}", critique="It is wrong.", revise="\\boxed{2}", forced="7}"):
    """A script from one reply a phase. A list is dealt out in order; a function gets the request."""
    replies = {"initial": initial, "critique": critique, "revise": revise, "forced": forced}
    replies = {phase: list(reply) if isinstance(reply, list) else reply for phase, reply in replies.items()}

    def script(ask):
        reply = replies["forced" if ask.forced else ask.phase]
        reply = reply.pop(0) if isinstance(reply, list) else reply
        reply = reply(ask) if callable(reply) else reply
        first = (ask.sampling.get("regex") or "").removeprefix("\\")[:1]  # A value's pattern starts with { or >.
        return first + reply.removeprefix(first) if isinstance(reply, str) else reply

    return script


class Scripted:
    def __init__(self, script=None, *, model=MODEL, context=32768, api_key=None, version="1.0.1"):
        self.script = script or by_phase()
        self.model, self.context, self.api_key, self.version = str(model), context, api_key, version
        self.tokenizer = tokenizer_of(self.model)
        self.capacity = 8 * context
        self.logprob = lambda ask, token: -0.125
        """Of a token, given as its text."""
        self.is_sglang, self.card = True, {}
        """The card has more fields for the model's entry in `/v1/models`."""
        self.about_model = {}
        """More fields for SGLang's `/get_model_info`."""
        self.about = {}
        """More fields for its `/get_server_info`."""
        self.asks = []
        self.dropped = 0
        """Requests whose client went away."""
        self.port = 0

    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self.loop).result()
        return self

    def __exit__(self, *_):
        if not self.loop.is_closed():
            asyncio.run_coroutine_threadsafe(self.runner.cleanup(), self.loop).result()
            self.loop.call_soon_threadsafe(self.loop.stop)
            self.thread.join()
            self.loop.close()

    def phase(self, name, forced=False):
        return [ask for ask in self.asks if ask.phase == name and ask.forced == forced]

    async def _start(self):
        app = web.Application(client_max_size=1 << 26)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self.runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", self.port, backlog=1024).start()
        self.port = self.runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    async def _handle(self, request):
        if self.api_key and request.headers.get("Authorization") != f"Bearer {self.api_key}":
            return web.json_response({"error": "Unauthorized"}, status=401)
        pages = {
            "/get_model_info": {"model_path": self.model, "tokenizer_path": self.model} | self.about_model,
            "/get_server_info": {
                "version": self.version,
                "context_length": self.context,
                "max_total_num_tokens": self.capacity,
            }
            | self.about,
            "/v1/models": {"data": [{"id": self.model, "max_model_len": self.context} | self.card]},
        }
        pages = pages if self.is_sglang else {"/v1/models": pages["/v1/models"]}
        if request.method == "GET":
            return web.json_response(pages.get(request.path, {}), status=200 if request.path in pages else 404)
        body = await request.json()
        if "messages" in body:
            prompt = "\n".join(_content(message) for message in body["messages"])
        elif "input_ids" in body:
            prompt = self.tokenizer.decode(body["input_ids"])
        else:
            prompt = body.get("prompt") or body.get("text") or str(body["contents"])
        ask = Ask(prompt, body, request.path, dict(request.headers))
        if prompt == "A" and ask.sampling.get("top_p") == 0.001:  # RRS asks whether log-probabilities are scaled.
            return web.json_response({"meta_info": {"output_token_logprobs": [[-1.0, 0, None]]}})
        size = len(body.get("input_ids") or self._encode(prompt))
        limit = ask.sampling.get("max_new_tokens", body.get("max_tokens") or body.get("max_completion_tokens"))
        if size + (limit or 0) > self.context:
            return _failure(400, "Requested token count exceeds the model's maximum context length.")
        self.asks.append(ask)
        try:
            reply = self.script(ask)
            reply = await reply if inspect.isawaitable(reply) else reply
            if isinstance(reply, int):
                return _failure(reply, "scripted failure")
            if isinstance(reply, web.StreamResponse):
                return reply
            if request.path == "/generate":
                return await self._generate(request, ask, size, *self._write(ask, reply, limit))
            return self._openai(ask, size, reply, limit)
        except (asyncio.CancelledError, ConnectionError):
            self.dropped += 1
            raise

    def _encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _write(self, ask, reply, limit):
        """The text, its ids, and why it ended. A reply may be given as ids."""
        ids = reply if isinstance(reply, list) else None
        text = self.tokenizer.decode(ids) if ids else reply
        stop = min((stop for stop in ask.sampling.get("stop") or () if stop in text), key=text.find, default=None)
        if stop:
            text = text[: text.find(stop)]
            ids = self._encode(text + stop)
        else:
            ids = [*(ids or self._encode(text)), self.tokenizer.eos_token_id]
        finish = {"type": "stop", "matched": stop or self.tokenizer.eos_token_id}
        if limit is not None and len(ids) > limit:
            ids, finish = ids[:limit], {"type": "length"}
            text = self.tokenizer.decode(ids)
        ask.output_ids = ids
        return text, ids, finish

    def _scored(self, ask, ids):
        return [(text := self.tokenizer.decode([token]), self.logprob(ask, text), token) for token in ids]

    async def _generate(self, request, ask, size, text, ids, finish):
        def event(text, ids, finish):
            meta = {"finish_reason": finish, "prompt_tokens": size, "completion_tokens": len(ids), "cached_tokens": 0}
            if ask.body.get("return_logprob") and finish:
                meta["output_token_logprobs"] = [[score, token, None] for _, score, token in self._scored(ask, ids)]
            return {"text": text, "output_ids": ids, "meta_info": meta}

        if not ask.body.get("stream"):
            return web.json_response(event(text, ids, finish))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        interval = ask.sampling.get("stream_interval", 1)
        for count in range(interval, len(ids) - 4, interval):
            await response.write(_sse(event(self.tokenizer.decode(ids[:count]), ids[:count], None)))
            await asyncio.sleep(0.002)
        await response.write(_sse(event(text, ids, finish)) + b"data: [DONE]\n\n")
        return response

    def _openai(self, ask, size, reply, limit):
        if isinstance(reply, dict):
            message, finish, count = dict(reply), reply.get("finish_reason", "stop"), min(limit or 9, 9)
            message.pop("finish_reason", None)
        else:
            text, ids, ending = self._write(ask, reply, limit)
            message, finish, count = {"content": text}, ending["type"], len(ids)
        said = {"message": {"role": "assistant", **message}} if "messages" in ask.body else {"text": message["content"]}
        scored = self._scored(ask, ask.output_ids) if ask.body.get("logprobs") else []
        if scored and "messages" in ask.body:
            tokens = [{"token": text, "logprob": score, "bytes": None, "top_logprobs": []} for text, score, _ in scored]
            said["logprobs"] = {"content": tokens}
        elif scored:
            tokens, scores, _ = zip(*scored, strict=True)
            said["logprobs"] = {"tokens": tokens, "token_logprobs": scores, "top_logprobs": None, "text_offset": None}
        return web.json_response(
            {
                "id": "scripted",
                "object": "chat.completion" if "messages" in ask.body else "text_completion",
                "created": 0,
                "model": self.model,
                "choices": [{"index": 0, "finish_reason": finish, "logprobs": None, **said}],
                "usage": {"prompt_tokens": size, "completion_tokens": count, "total_tokens": size + count},
            }
        )


def _content(message):
    content = message["content"] or ""
    return content if isinstance(content, str) else "".join(part.get("text", "<image>") for part in content)


def _sse(event):
    return b"data: " + json.dumps(event).encode() + b"\n\n"


def _failure(status, message):
    return web.json_response({"error": {"message": message}}, status=status)


def plain_lm(server, **options):
    import dspy

    return dspy.LM("hosted_vllm/m", api_base=f"{server.url}/v1", api_key="none", **{"cache": False} | options)


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
