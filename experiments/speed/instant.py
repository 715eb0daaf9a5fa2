"""A scripted server that answers at once, for measuring the client. Nothing it says is a result.

Run as a process, with a port and the length of its drafts. It streams the cumulative events that SGLang would.
"""

import random
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache

import orjson
from aiohttp import web

from experiments.servers import MODEL, free_port, tokenizer_of


@contextmanager
def instant_server(draft_tokens):
    port = free_port()
    process = subprocess.Popen([sys.executable, "-m", "experiments.speed.instant", str(port), str(draft_tokens)])
    try:
        while process.poll() is None:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        else:
            raise RuntimeError("the scripted server did not start")
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def serve(port, draft_tokens):
    tokenizer, dice = tokenizer_of(MODEL), random.Random(0)
    words = [
        word[1:]
        for word in sorted(tokenizer.get_vocab())
        if word[0] == "Ġ" and word[1:].isascii() and word[1:].isalpha() and len(word) < 6
    ]

    def prose(tokens):
        return "".join(
            f" {dice.choice(words)}{'.' + chr(10) if n % 20 == 19 else ''}" for n in range(tokens * 10 // 11)
        )

    texts = {
        "draft": prose(draft_tokens) + "\\boxed{5}",
        "critique": prose(draft_tokens // 16),
        "answer": prose(draft_tokens // 8) + "\\boxed{5}",
    }

    @cache
    def events(phase, interval):
        ids = [*tokenizer.encode(texts[phase], verbose=False), tokenizer.eos_token_id]
        lines = []
        for count in [*range(interval, len(ids), interval), len(ids)]:
            finish = {"type": "stop", "matched": ids[-1]} if count == len(ids) else None
            meta = {"finish_reason": finish, "prompt_tokens": 60, "completion_tokens": count, "cached_tokens": 0}
            text = tokenizer.decode(ids[:count], skip_special_tokens=True)
            lines.append(
                b"data: " + orjson.dumps({"text": text, "output_ids": ids[:count], "meta_info": meta}) + b"\n\n"
            )
        return b"".join(lines) + b"data: [DONE]\n\n"

    async def generate(request):
        body = orjson.loads(await request.read())
        if not body.get("stream"):  # RRS asks whether the temperature scales log-probabilities.
            return web.json_response({"meta_info": {}})
        sampling = body["sampling_params"]
        phase = {"[REVISE]": "critique", "\n[CRITIQUE]": "answer"}.get(sampling.get("stop", [""])[0], "draft")
        return web.Response(body=events(phase, sampling.get("stream_interval", 1)), content_type="text/event-stream")

    async def chat(request):
        system = orjson.loads(await request.read())["messages"][0]["content"]
        phase = next(name for name in reversed(texts) if f"`{name}`" in system)
        message = {"role": "assistant", "content": f"<{phase}>{texts[phase]}</{phase}>"}
        usage = {"prompt_tokens": 60, "completion_tokens": draft_tokens, "total_tokens": 60 + draft_tokens}
        reply = {
            "id": "x",
            "model": "m",
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": usage,
        }
        return web.Response(body=orjson.dumps(reply), content_type="application/json")

    async def info(request):
        return web.json_response({"model_path": MODEL, "version": "1.0.1", "context_length": 32768})

    app = web.Application(client_max_size=1 << 26)
    app.add_routes([web.post("/generate", generate), web.post("/v1/chat/completions", chat), web.get("/{page}", info)])
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None, backlog=2048)


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
