"""Ollama, through `/api/generate` in raw mode."""

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import date
from typing import Any

from packaging.version import Version

from rrs_program.engines.base import Completion, Job
from rrs_program.engines.servers.http import Server
from rrs_program.engines.servers.identity import Identity
from rrs_program.engines.servers.names import choose
from rrs_program.engines.servers.providers import CONTEXT, UNCUT
from rrs_program.engines.servers.text_server import Piece, TextServerEngine
from rrs_program.engines.templates.served_template import ServedTokenizer
from rrs_program.engines.templates.template import Template
from rrs_program.errors import EngineError, InputError

_OLDEST, _MARGIN = "0.13.0", 4


class OllamaEngine(TextServerEngine):
    name = "ollama"
    reports_stops = False
    slots = 1  # Its default. It does not say what OLLAMA_NUM_PARALLEL is.

    def __init__(
        self,
        model: str | None,
        url: str,
        *,
        api_key: str | None = None,
        timeout: float = 3600.0,
        chat_template: str | None = None,
        tokenizer: str | None = None,
        num_ctx: int | None = None,
        **template_options: Any,
    ):
        self.server = Server.at_root(url, api_key, timeout)
        if not (version := self.server.describe("/api/version").get("version", "").partition("-")[0]):
            raise EngineError(f"{url} is not an Ollama server")
        if Version("0") < Version(version) < Version(_OLDEST):  # A build from source calls itself 0.0.0.
            raise EngineError(f"Ollama {version} may cut a prompt without saying so: upgrade to {_OLDEST} or later")
        listed = _builds(self.server.describe("/api/tags"))
        self.model = choose(model and re.sub("^ollama(_chat)?/", "", model), list(listed))
        self.identity = Identity(self.server, "/api/tags", lambda now: [*_builds(now).values()], listed[self.model])
        shown = self.server.describe("/api/show", body={"model": self.model})
        info, parameters = shown.get("model_info") or {}, re.findall(r"(?m)^(\w+) +(.*)$", shown.get("parameters", ""))
        longest = info.get(f"{info.get('general.architecture')}.context_length") or CONTEXT
        if num_ctx is not None and not 32 <= num_ctx <= longest:
            raise InputError(f"num_ctx must be from 32 to {longest} for {self.model}, not {num_ctx}")
        self._options = {"num_ctx": min(num_ctx or int(dict(parameters).get("num_ctx", CONTEXT)), longest)}
        self.context = self._options["num_ctx"] - _MARGIN
        self._stops = [json.loads(value) for name, value in parameters if name == "stop"]  # Ours would replace them.
        self.adds_bos = info.get("tokenizer.ggml.add_bos_token")
        if "vision" in shown.get("capabilities", ()):
            self.sees_images = self.server.url, self.model
        if tokenizer:
            self.template = Template.load(tokenizer, chat_template, **template_options)
        else:
            source = chat_template or self._as_jinja("thinking" in shown.get("capabilities", ()))
            served = ServedTokenizer(self.model, source, hints=shown.get("template", ""))
            self.template = Template(served, **template_options)

    def _as_jinja(self, thinks: bool) -> str:
        """Ollama's templates are Go's, or are built in. So it renders a few chats, which show what stands where."""
        if not thinks:
            return self._layout({})
        on, off = self._layout({"think": True}), self._layout({"think": False})
        return f"{{% if enable_thinking is false %}}{off}{{% else %}}{on}{{% endif %}}"

    def _layout(self, switch: dict[str, bool]) -> str:
        first, after_user, after_reply, last = self._around(["user", "assistant", "user"], switch)
        before_system, after_system, _ = self._around(["system", "user"], switch)
        return (
            f"{{% if messages[0].role == 'system' %}}{before_system}{{% else %}}{first}{{% endif %}}"
            f"{{% for message in messages %}}{{{{ message.content }}}}{{% if loop.last %}}{last}"
            f"{{% elif message.role == 'system' %}}{after_system}{{% elif message.role == 'user' %}}{after_user}"
            f"{{% else %}}{after_reply}{{% endif %}}{{% endfor %}}"
        )

    def _around(self, roles: list[str], switch: dict[str, bool]) -> list[str]:
        """The text before, between and after messages in these roles, as Jinja."""
        messages = [{"role": role, "content": "RRS-MESSAGE"} for role in roles]
        body = {"model": self.model, "messages": messages, "stream": False, "_debug_render_only": True} | switch
        reply = self.server.describe("/api/chat", self.server.timeout, body | {"options": self._options})
        parts = reply.get("_debug_info", {}).get("rendered_template", "").split("RRS-MESSAGE")
        if len(parts) != len(roles) + 1:
            raise EngineError(
                f"Ollama does not show the chat template of {self.model}: "
                "name its Hugging Face model with --tokenizer, or tokenizer="
            )
        today = date.today().isoformat()  # A run must be able to fix it.
        literals = ((json.dumps(text, ensure_ascii=False) for text in part.split(today)) for part in parts)
        return ["{{ " + " ~ strftime_now('%Y-%m-%d') ~ ".join(texts) + " }}" for texts in literals]

    async def pieces(self, job: Job, prompt: str) -> AsyncGenerator[Piece, None]:
        options = self.sampling(job) | {"num_predict": job.max_tokens, "stop": [*self._stops, *job.stop]}
        # With `think`, Ollama would take the marks of thinking out of the text.
        body = {"model": self.model, "prompt": prompt, "raw": True, "think": False, "logprobs": job.logprobs} | UNCUT
        if job.constraint:
            body["format"] = json.loads(job.constraint.schema)
        read, written = len(self.template.encode(prompt)) // 4, 0  # Only the last event has the server's counts.
        async with aclosing(self.server.events("/api/generate", body | {"options": options | self._options})) as events:
            async for event in events:
                written = event.get("eval_count", written + 1)
                counts = Completion(
                    prompt_tokens=event.get("prompt_eval_count", read),
                    completion_tokens=written,
                    finish_reason=event.get("done_reason") if event.get("done_reason") in ("stop", "length") else None,
                )
                yield Piece(event["response"], event.get("logprobs", ()), counts)


def _builds(tags: dict[str, Any]) -> dict[str, str]:
    """By name. `ollama pull` may put other weights under it."""
    return {card["name"]: f"{card['name']} ({card['digest'][:12]})" for card in tags.get("models", [])}
