"""The paper's layout: the prompt is the very tokens that the model saw and wrote."""

from base64 import b64decode, b64encode
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Any, Self

from dspy import lm15

from rrs_program.engines.base import Completion, Engine
from rrs_program.engines.bridge import EXTENSION
from rrs_program.engines.prompts.turns import CLOSE, OPEN, Prompt, in_the_open, text_of
from rrs_program.engines.templates.dialects import PLAIN
from rrs_program.engines.templates.template import Template, Turn, pack, unpack
from rrs_program.errors import ContextError
from rrs_program.transcript import BREAK, END_THINK, THINK, Message, Transcript, evolve, split_thought


@dataclass(frozen=True, repr=False, kw_only=True)
class RawPrompt(Prompt):
    """Its `turns` are only the opening."""

    engine: Engine
    template: Template
    text: str = ""
    ids: bytes = b""
    """The same as packed token ids, for engines that take them."""
    opening: int = 0
    """The characters of `text` that come before the first reply."""
    can_prefill = True
    thinking_allowance = 0
    _may_be_thinking = False

    @classmethod
    def open(cls, engine: Engine, template: Template, turns: list[Turn], route: str, late: bool) -> Self:
        """A model that comes `late` has no draft of its own to show that it thinks, so its template must tell."""
        text = template.open(turns)
        if engine.context and not late and template.outgrows(text, engine.context):
            raise ContextError(
                f"the problem is too long: its prompt has {len(text):,} characters, "
                f"and the model's context holds {engine.context:,} tokens"
            )
        opens = text.rstrip().endswith(THINK)
        thinks = opens or (late and template.can_think)
        empty = cls(engine=engine, template=template, turns=tuple(turns), route=route, opening=len(text), thinks=thinks)
        return empty._plus(text, opens)

    @property
    def replies_at_once(self) -> bool:
        return not self.in_thought

    @property
    def hides_stops(self) -> bool:
        return (self.thinks or self.template.can_think) and not self.engine.reports_stops

    @property
    def shows_stops(self) -> bool:
        return self.engine.reports_stops

    @property
    def can_be_probed(self) -> bool:
        return self.template.can_think

    def forcing(self, lead: str, demand: str, stop: tuple[str, ...]) -> tuple[Self, tuple[str, ...]]:
        return self._plus(f"{self._close or self._start}\n\n{lead}")._afresh(), stop

    def forced(self, lead: str, close: str) -> tuple[str, str]:
        return lead + self.written, "" if self.cut_off else close

    def resumed(self) -> Self:
        return self

    def saying(self, text: str) -> Self:
        written = self.written + text
        return evolve(self._plus(text, split_thought(written, self.began_in_thought)[2]), written=written)

    def begun(self, text: str) -> Self:
        return self.saying(f"{CLOSE}\n\n{text}" if self.in_thought else self._start + text)

    def shortened(self, completion: Completion, characters: int) -> Completion:
        text, ids, decode = completion.text[:characters], unpack(completion.ids), self.template.decode
        own = self.template.dialect.to_model(text)
        keep = bisect_right(range(1, len(ids) + 1), len(own), key=lambda n: len(decode(ids[:n])))
        kept = pack(ids[:keep]) + self.template.encode(own[len(decode(ids[:keep])) :])
        return evolve(
            completion,
            text=text,
            ids=kept if self.engine.takes_ids else b"",
            completion_tokens=min(completion.completion_tokens, len(kept) // 4 + 1),
            stopped_on="",
            logprobs=(),
        )

    def rewound(self, text: str, kept: int) -> Self | None:
        start = self.text.rfind(text, self.opening)
        if start < 0:
            return None
        head = self.text[: start + kept]
        if not self.ids:
            return evolve(self, text="", length=0)._plus(head)._anew(0)
        # The tokens stay the model's own, up to the last that ends before the cut.
        dropped = len(self.template.dialect.to_model(self.text[len(head) :]).replace(BREAK, ""))
        ids, decode = unpack(self.ids), self.template.decode
        count = bisect_left(range(len(ids)), dropped, key=lambda n: len(decode(ids[len(ids) - n :])))
        while decode(ids[len(ids) - count :]).startswith("\ufffd") and count < len(ids):  # Half a character.
            count += 1
        tail = decode(ids[len(ids) - count :])
        own = pack(ids[: len(ids) - count])
        whole = own + self.template.encode(tail[: len(tail) - dropped])
        return evolve(self, text=head, ids=whole, length=len(whole) // 4)._anew(len(own) // 4)

    def _anew(self, reusable: int) -> Self:
        return evolve(self, added="", stopped_on="", in_thought=False, cut_off=True, reusable=reusable)

    def content(self) -> bytes:
        return self.ids or self.text.encode()

    def request(self) -> tuple[list[Turn], dict[str, Any]]:
        """The turns are for DSPy's history and traces; the engine continues what is in the extension."""
        so_far = self.text[self.opening :]
        raw = {"text": "" if self.ids else self.text, "ids": b64encode(self.ids).decode(), "route": self.route}
        return [*self.turns, *([Turn("assistant", so_far)] if so_far else [])], {EXTENSION: raw}

    def completion(self, response: lm15.Response, stop: tuple[str, ...]) -> Completion:
        data, usage = response.provider_data, response.usage
        ids, text, dialect = b64decode(data["ids"]), text_of(response, "text"), self.template.dialect
        completion = Completion(
            text=self.template.read(text, ids),
            ids=ids,
            prompt_tokens=usage.input_tokens,
            cached_tokens=usage.cache_read_tokens,
            completion_tokens=usage.output_tokens,
            finish_reason=data["finish_reason"],
            stopped_on=dialect.from_model(data["stopped_on"]),
            logprobs=tuple(map(tuple, data.get("logprobs", ()))),  # DSPy's cache may hold an older reply.
        )
        if dialect is PLAIN or completion.finish_reason == "stop" or (settled := dialect.settled(text)) == text:
            return completion
        # Cut off inside a mark of several tokens, which nothing that RRS adds could follow.
        whole = self.shortened(completion, len(self.template.read(settled, ids)))
        return evolve(whole, completion_tokens=completion.completion_tokens)

    def _cued(self, cue: Message, transcript: Transcript) -> Self:
        reopen = self.thinks and transcript.reopen_thinking
        body = f" {self.template.quote(cue.text)}" if cue.text else ""
        system = [turn for turn in self.turns[:1] if turn.role == "system"]
        inline = transcript.inline and not self.template.dialect.skips  # A reply in a channel cannot think again.
        if not inline and (glue := self.template.glue(*system)):
            # An empty thought is how these templates themselves switch thinking off.
            thought = OPEN if reopen else f"{OPEN}{CLOSE}\n\n" if self.thinks else glue.no_thought
            return self._plus(f"{self._close}{glue.before}{cue.marker}{body}{glue.after}{thought}", reopen)
        wrote_marker = self.stopped_on.strip() == cue.marker and not self.in_thought
        start = "" if wrote_marker else f"{self._close}\n\n{cue.marker}"
        return self._plus(f"{start}{body}\n\n{OPEN if reopen else ''}", reopen)

    def _quoting(self, reply: Message) -> Self:
        thinking, text = self.template.quote(reply.thinking), self.template.quote(reply.text)
        if self.in_thought:
            return self._plus(f"{thinking}{CLOSE}\n\n{text.lstrip()}")
        return self._plus(self._start + in_the_open(thinking, text))

    def _recalling(self, reply: Message) -> Self:
        opens_thought = reply.thinking and not self.in_thought
        return (self._plus(OPEN, in_thought=True) if opens_thought else self)._quoting(reply)

    def _appended(self, completion: Completion) -> Self:
        ids = self.ids + completion.ids
        return evolve(
            self,
            text=self.text + completion.text + completion.stopped_on,
            written=self.written + completion.text,
            ids=ids,
            length=len(ids) // 4 or completion.prompt_tokens + completion.completion_tokens,
            stopped_on=completion.stopped_on,
        )

    @property
    def _close(self) -> str:
        return CLOSE if self.in_thought else ""

    @property
    def _start(self) -> str:
        """What a reply that RRS begins must have before it, if the model's turn is still empty."""
        dialect = self.template.dialect
        glue = dialect.skips and self.template.glue()
        return THINK + END_THINK if glue and self.text.endswith(glue.after) else ""

    def _plus(self, text: str, in_thought: bool = False) -> Self:
        ids = self.template.encode(text)
        return evolve(
            self,
            text=self.text + text,
            added=self.added + text,
            ids=self.ids + ids if self.engine.takes_ids else b"",
            length=self.length + len(ids) // 4,
            in_thought=in_thought,
            stopped_on="",
        )
