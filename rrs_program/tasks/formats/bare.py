"""One output that is prose or SQL, as the whole reply.

Asked to reason and then to put a letter or a query between tags, a small model writes it with no tags. Forced to write
it again, it spends the tokens twice and drops parts of it.
"""

import re

from rrs_program.answers.fences import fenced_blocks
from rrs_program.tasks.formats import tags
from rrs_program.tasks.formats.base import Span, Values
from rrs_program.tasks.formats.tagged import Tagged, Texts
from rrs_program.tasks.outputs import Output, Text
from rrs_program.transcript import BREAK

_SQL = re.compile(
    r"(?i)\s*(?:--|\(*(?:select|with \S+ ?(?:as|\()|with recursive|insert|update|delete|create|alter|drop)\b)"
)
_REMARK = re.compile(
    r"\n[ \t]*+\n\**+(?!(?i:select|from|where|group|order|with|insert|update|delete|create|alter|drop|union|having)\b)"
    r"[A-Z][a-z]++(?::|,? [a-z]++[ ,])"
)
"""A sentence after a blank line."""
_REPLIES = ("response", "reply")
_PROSE = (
    *_REPLIES,
    *("ad", "announcement", "article", "bio", "blurb", "caption", "description", "essay", "explanation", "haiku"),
    *("letter", "lyrics", "message", "paragraph", "paraphrase", "poem", "post", "report", "rewrite", "song"),
    *("speech", "story", "summary", "translation", "tweet"),
)
"""The last word of such an output's name."""


def bare_format(output: Output) -> "Bare | None":
    if not isinstance(output, Text) or output.kind is not str or output.is_optional:
        return None
    words = output.name.lower().split("_")
    if words[-1] in _PROSE:
        return Bare(output)
    if "sql" in words[-2:] and words[-1] in ("sql", "query", "statement"):
        return BareSql(output)
    return None


class Bare(Tagged):
    def __init__(self, output: Output):
        super().__init__([output])
        self.output = output

    @property
    def request_after_legend(self) -> str:
        name, about = self.output.name, self.output.description
        if about:
            return f"Reply with nothing but the {name.replace('_', ' ')}: {about}."
        if name in _REPLIES:
            return ""
        return f"Reply with nothing but the {name.replace('_', ' ')}."

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        if cut_off and not self._has_tags(reply):
            return None
        return self._typed(self._texts(reply))

    def sound_parts(self, reply: str) -> dict[str, str]:
        return super().sound_parts(reply) if self._has_tags(reply) else {}

    def unfinished(self, reply: str) -> str | None:
        return super().unfinished(reply) if self._has_tags(reply) else reply

    def span(self, reply: str, name: str) -> Span | None:
        return super().span(reply, name) or Span(0, len(reply), is_closed=False)

    def write(self, values: Values) -> str:
        text = self.output.spell(values[self.output.name])
        return text if self.read(text) == {self.output.name: text} else super().write(values)

    def _has_tags(self, reply: str) -> bool:
        return bool(tags.texts_in(reply, self.outputs))

    def _texts(self, reply: str) -> Texts:
        reply = reply.replace(BREAK, "")
        return tags.texts_in(reply, self.outputs) or {self.output.name: reply}


class BareSql(Bare):
    """A model puts it in a code fence, and may say something about it."""

    @property
    def request_after_legend(self) -> str:
        about = f": {self.output.description}" if self.output.description else ""
        return f"Reply with nothing but the SQL{about}."

    def span(self, reply: str, name: str) -> Span | None:
        return Tagged.span(self, reply, name)

    def _texts(self, reply: str) -> Texts:
        reply = reply.replace(BREAK, "")
        if self._has_tags(reply):
            return super()._texts(reply)
        queries = [block.code for block in fenced_blocks(reply) if _SQL.match(block.code)]
        if queries:
            return {self.output.name: queries[-1]}
        if not _SQL.match(reply):
            return {}
        remark = _REMARK.search(reply)
        return {self.output.name: reply[: remark.start()] if remark else reply}
