"""Where markers, cues and forced answers go: into one raw token stream, or into chat turns."""

from base64 import b64decode, b64encode
from bisect import bisect_right
from dataclasses import replace
from typing import Any

from dspy import lm15
from dspy.utils.exceptions import LMServerError

from rrs_program.engines.base import Completion, Engine
from rrs_program.engines.bridge import EXTENSION
from rrs_program.engines.litellm import ABORTED, is_aborted
from rrs_program.engines.repetition import is_looping
from rrs_program.engines.template import Template, quote
from rrs_program.settings import Settings
from rrs_program.transcript import END_THINK, THINK, Transcript, Turn, pack, split_thought, unpack

_CLOSE = f"\n{END_THINK}"
_OPEN = f"{THINK}\n"


class RawLayout:
    """The paper's layout: the transcript is the very tokens that the model saw and wrote."""

    def __init__(self, template: Template, engine: Engine):
        self.template, self.takes_ids = template, engine.takes_ids

    def open(self, turns: list[Turn], route: str) -> tuple[Transcript, str]:
        text = self.template.open(turns)
        thinks = text.rstrip().endswith(THINK)
        return self.insert(Transcript(tuple(turns), route, opening=len(text), thinks=thinks), text, thinks)

    def insert(self, transcript: Transcript, text: str, in_thought: bool) -> tuple[Transcript, str]:
        ids = self.template.encode(text)
        return replace(
            transcript,
            text=transcript.text + text,
            ids=transcript.ids + ids if self.takes_ids else b"",
            length=transcript.length + len(ids) // 4,
            in_thought=in_thought,
            stopped_on="",
        ), text

    def cue(self, transcript: Transcript, marker: str, body: str, settings: Settings) -> tuple[Transcript, str]:
        close = _CLOSE if transcript.in_thought else ""
        reopen = transcript.thinks and settings.reopen_thinking
        body = f" {self.template.quote(body)}" if body else ""
        system = [turn for turn in transcript.turns[:1] if turn.role == "system"]
        if settings.placement == "turn" and (glue := self.template.glue(*system)):
            before, after, no_thought = glue
            # An empty thought is how these templates themselves switch thinking off.
            thought = _OPEN if reopen else f"{_OPEN}{_CLOSE}\n\n" if transcript.thinks else no_thought
            return self.insert(transcript, f"{close}{before}{marker}{body}{after}{thought}", reopen)
        start = "" if transcript.stopped_on.strip() == marker and not close else f"{close}\n\n{marker}"
        return self.insert(transcript, f"{start}{body}\n\n{_OPEN if reopen else ''}", reopen)

    def force(self, transcript: Transcript, lead: str, request: str) -> tuple[Transcript, str]:
        return self.insert(transcript, f"{_CLOSE if transcript.in_thought else ''}\n\n{lead}", False)

    def resume(self, transcript: Transcript) -> tuple[Transcript, str]:
        return transcript, ""

    def messages(self, transcript: Transcript) -> tuple[list[Turn], dict[str, Any]]:
        """The turns are for DSPy's history and traces; the engine continues what is in the extension."""
        so_far = transcript.text[transcript.opening :]
        raw = {
            "text": "" if self.takes_ids else transcript.text,
            "ids": b64encode(transcript.ids).decode(),
            "route": transcript.route,
        }
        return [*transcript.turns, *([Turn("assistant", so_far)] if so_far else [])], {EXTENSION: raw}

    def completion(self, response: lm15.Response, transcript: Transcript, stop: tuple[str, ...]) -> Completion:
        data, usage = response.provider_data, response.usage
        ids = b64decode(data["ids"])
        return Completion(
            text=self.template.mark_quoted_tags(_text(response, "text"), ids),
            ids=ids,
            prompt_tokens=usage.input_tokens,
            cached_tokens=usage.cache_read_tokens,
            completion_tokens=usage.output_tokens,
            finish_reason=data["finish_reason"],
            stopped_on=data["stopped_on"],
        )

    def append(self, transcript: Transcript, completion: Completion) -> Transcript:
        ids = transcript.ids + completion.ids
        return replace(
            transcript,
            text=transcript.text + completion.text + completion.stopped_on,
            ids=ids,
            length=len(ids) // 4 if self.takes_ids else completion.prompt_tokens + completion.completion_tokens,
            stopped_on=completion.stopped_on,
        )

    def shorten(self, completion: Completion, characters: int) -> Completion:
        """The completion as if it had been stopped after so many characters."""
        text = completion.text[:characters]
        ids = unpack(completion.ids)
        keep = bisect_right(range(1, len(ids) + 1), characters, key=lambda n: len(self.template.decode(ids[:n])))
        kept = pack(ids[:keep]) + self.template.encode(text[len(self.template.decode(ids[:keep])) :])
        tokens = min(completion.completion_tokens, len(kept) // 4 + 1)
        return replace(
            completion,
            text=text,
            ids=kept if self.takes_ids else b"",
            completion_tokens=tokens,
            finish_reason="stop",
            stopped_on="",
        )


class ChatLayout:
    """For chat endpoints. Every cue is a user's turn, so no request ends on an assistant's message."""

    def open(self, turns: list[Turn], route: str) -> tuple[Transcript, str]:
        transcript = Transcript((), route)
        for role, text in turns:
            transcript = self._say(transcript, role, quote(text))
        return transcript, turns[-1].text

    def cue(self, transcript: Transcript, marker: str, body: str, settings: Settings) -> tuple[Transcript, str]:
        return self._ask(transcript, f"{marker} {quote(body)}".strip())

    def force(self, transcript: Transcript, lead: str, request: str) -> tuple[Transcript, str]:
        return self._ask(transcript, f"Stop here, and think no further. {request} Write nothing else.")

    def resume(self, transcript: Transcript) -> tuple[Transcript, str]:
        return self._ask(transcript, "Go on from where you were cut off.")

    def messages(self, transcript: Transcript) -> tuple[list[Turn], dict[str, Any]]:
        return list(transcript.turns), {}

    def completion(self, response: lm15.Response, transcript: Transcript, stop: tuple[str, ...]) -> Completion:
        if is_aborted(response.provider_data):  # From a plain `dspy.LM`, whose retries are past.
            raise LMServerError(ABORTED)
        thought, reply = _text(response, "thinking"), _text(response, "text")
        if thought and reply.strip() in ("", thought.strip()):
            text = f"{_OPEN}{quote(thought)}"
        else:
            text = f"{_OPEN}{quote(thought)}{_CLOSE}\n\n{reply}" if thought else reply
        finish = "stop" if response.finish_reason != "length" else "loop" if is_looping(text) else "length"
        for marker in stop:  # Not every provider takes stop strings.
            if (at := text.find(marker, len(text) - len(split_thought(text)[1]))) >= 0:
                text, finish = text[:at], "stop"
        usage = response.usage
        return Completion(
            text=text,
            prompt_tokens=usage.input_tokens or transcript.length,
            cached_tokens=usage.cache_read_tokens,
            completion_tokens=usage.output_tokens or _estimate(text),
            finish_reason=finish,
        )

    def append(self, transcript: Transcript, completion: Completion) -> Transcript:
        thought, reply, _ = split_thought(completion.text)
        # Templates strip tagged thinking from earlier turns, and the critic must see it.
        text = f"My thinking:\n{thought.strip()}\n\nMy reply:\n{reply.strip()}" if thought.strip() else reply
        grown = self._say(transcript, "assistant", quote(text) if text.strip() else "(no reply)")
        return replace(grown, length=completion.prompt_tokens + completion.completion_tokens)

    def _ask(self, transcript: Transcript, text: str) -> tuple[Transcript, str]:
        return self._say(transcript, "user", text), text

    def _say(self, transcript: Transcript, role: str, text: str) -> Transcript:
        turns = (*transcript.turns, Turn(role, text))
        return replace(transcript, turns=turns, length=transcript.length + _estimate(text) + 8, in_thought=False)


def _text(response: lm15.Response, kind: str) -> str:
    return "".join(part.text for part in response.message.parts if part.type == kind)


def _estimate(text: str) -> int:
    """Tokens, where no tokenizer is at hand."""
    return (len(text) + 3) // 4
