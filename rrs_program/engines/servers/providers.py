"""What hosted models and chat endpoints demand of a request, whether `connect` or the user made the LM."""

import re
from functools import cache, cached_property
from typing import Any

from dspy.clients.model_metadata import model_info

CONTEXT = 16384
"""Asked of Ollama, unless the user or the Modelfile says otherwise. A model's full context may not fit in memory."""
UNCUT = {"truncate": False, "shift": False}
"""By default Ollama drops the start of a prompt that is too long, and says so only in its log."""

THINKING = "litellm_thinking"
"""Holds litellm's `thinking` for an LM of `connect`, on which DSPy refuses an option of that name."""
_CLAUDE_LEAST = 1024
"""The smallest thinking budget that Claude takes."""
_CLAUDE_EFFORTS = {"minimal": 1024, "low": 1024, "medium": 2048, "high": 4096}
"""The thinking budgets that litellm makes of them."""
_OLDER_CLAUDE = re.compile(r"claude-(3|(sonnet|opus)-4(-0|[-@]2025))")
_MAKERS = ("openai", "azure", "gemini")
_ALWAYS_REASONS = "gpt-oss"
"""Its maker serves it nowhere, and some of its hosts are not in litellm's table."""


class Provider:
    """The rules for one model, named as `provider/name`."""

    def __init__(self, model: str):
        self.model = model
        provider, _, name = model.partition("/") if "/" in model else ("", "", model)
        self.is_claude = "claude" in name.lower() and provider != "hosted_vllm"
        self.is_ollama = provider in ("ollama", "ollama_chat")
        provider = provider or ("anthropic" if self.is_claude else "openai")
        self.listed = {} if provider == "hosted_vllm" or self.is_ollama else model_info(provider, name)
        """Its entry in litellm's table."""
        self._maker: Provider | None = None
        """The same model as its maker serves it, if another host sells it."""
        is_hosted = provider != "hosted_vllm" and not self.is_ollama
        if is_hosted and provider not in _MAKERS:
            self._maker = _as_its_maker_serves_it(name)
        if self._maker:
            self.listed = self._maker.listed | self.listed
        reasons = bool(self.listed.get("supports_reasoning")) and bool(provider in _MAKERS or self._maker)
        self.hides_thinking = reasons or (is_hosted and _ALWAYS_REASONS in name.lower())
        self.least_tokens = 16 if self.hides_thinking else 1
        """The smallest `max_tokens` that it takes."""

    def takes(self, options: dict[str, Any]) -> bool:
        """As far as litellm knows. It knows a model's ways only under its maker's name."""
        import litellm

        provider, _, name = self.model.partition("/") if "/" in self.model else ("openai", "", self.model)
        if provider == "hosted_vllm":
            return True
        try:
            litellm.get_optional_params(model=name, custom_llm_provider=provider, drop_params=False, **options)
        except litellm.UnsupportedParamsError:
            return False
        return self._maker is None or self._maker.takes(options)

    @cached_property
    def _takes_effort(self) -> bool:
        return self.model.partition("/")[0] in (*_MAKERS, self.model) or self.takes({"reasoning_effort": "low"})

    def rules_out(self, name: str, options: dict[str, Any]) -> bool:
        """Whether Claude refuses a sampling option beside these. litellm does not know."""
        rival = name == "top_p" or options.get("top_p") is not None
        return self.is_claude and (_thinks(options) or (rival and not _OLDER_CLAUDE.search(self.model)))

    def changes(self, options: dict[str, Any], *, brief: bool, forced: bool) -> dict[str, Any]:
        """For a request of a cycle. A `brief` one should not think unless the user asked; a `forced` one, never."""
        if self.is_ollama:
            return {"num_ctx": options.get("num_ctx") or CONTEXT, "extra_body": options.get("extra_body", {}) | UNCUT}
        if self.is_claude:
            one_of_two = {"temperature": None} if self.rules_out("temperature", options) else {}
            return one_of_two | self._claudes_thinking(options, forced)
        chosen = any(options.get(name) for name in ("reasoning_effort", "reasoning"))
        if self.hides_thinking and not _switch(options) and (forced or (brief and not chosen)):
            is_off = self.listed.get("default_reasoning_effort") == "none" and not chosen
            if is_off or not self._takes_effort:
                return {}
            levels = (level for level in ("none", "minimal") if self.listed.get(f"supports_{level}_reasoning_effort"))
            return {"reasoning_effort": next(levels, "low")}
        return {}

    def _claudes_thinking(self, options: dict[str, Any], forced: bool) -> dict[str, Any]:
        """Claude refuses a `max_tokens` at or below its thinking budget. A quarter is kept for the reply."""
        if not _thinks(options):
            return {}
        room = options["max_tokens"] * 3 // 4
        if forced or room < _CLAUDE_LEAST:
            return {"thinking": None, "reasoning_effort": None}
        wanted = _switch(options).get("budget_tokens")
        if wanted is None and not self.listed.get("supports_adaptive_thinking"):
            wanted = _CLAUDE_EFFORTS.get(options.get("reasoning_effort", ""), room + 1)
        if wanted is None or wanted <= room:
            return {}
        return {"thinking": {"type": "enabled", "budget_tokens": room}, "reasoning_effort": None}


provider_of = cache(Provider)


def _as_its_maker_serves_it(name: str) -> Provider | None:
    """For a name such as `openai/gpt-5:nitro`, `openai.gpt-5` or `gemini-2.5-pro`."""
    bare = re.split(r"/|\bopenai\.", name)[-1].partition(":")[0]
    maker = provider_of(f"{'gemini' if bare.startswith('gemini') else 'openai'}/{bare}")
    return maker if "litellm_provider" in maker.listed else None


def _thinks(options: dict[str, Any]) -> bool:
    is_on = _switch(options).get("type") in ("enabled", "adaptive")
    return is_on or options.get("reasoning_effort") not in (None, "none")


def _switch(options: dict[str, Any]) -> dict[str, Any]:
    return options.get(THINKING) or options.get("thinking") or {}
