"""The fenced blocks of a reply, and which of them is its program."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rrs_program.answers.snippets import only_illustrates

_FENCE = re.compile(
    r"(?P<indent>[ \t]*+)(?:(?P<prose>(?:[^`]++|`[^`]++`(?!`))*+)(?=```)|(?=~~~))(?P<ticks>`{3,}+|~{3,}+) *+"
    r"(?:(?P<language>[\w+#-]++)(?::\S++| \w++=[^`]*+| ?\{[^`]*+)?)?[ \t]*+"
)
_ALIASES = {"py": "python", "py3": "python", "python3": "python", "c++": "cpp", "js": "javascript", "sh": "bash"}
_SESSION = re.compile(r"\s*+(?:>>> |Traceback \(|\$ |(?:python3?|pip3?|echo) (?!=))")
_PYTHON = re.compile(r"(?m)^[ \t]*+(?:def |class |import |from \S+ import )|\b(?:print|input)\(|\bstdout\b")


class Block(NamedTuple):
    language: str
    code: str


def fenced_blocks(reply: str) -> Iterator[Block]:
    """The complete ones."""
    opening: re.Match[str] | None = None
    lines: list[str] = []
    for line in reply.replace("\r\n", "\n").split("\n"):
        fence = _FENCE.fullmatch(line)
        if opening is None:
            opening, lines = fence, []
        elif not fence or not fence["ticks"].startswith(opening["ticks"]):
            lines.append(line.removeprefix(opening["indent"]))
        elif fence["language"]:
            # The block before was never closed.
            opening, lines = fence, []
        else:
            if fence["prose"]:
                lines.append((fence["indent"] + fence["prose"]).removeprefix(opening["indent"]))
            yield Block(_usual(opening["language"] or ""), "\n".join(lines))
            opening = None


def program_among(blocks: Sequence[Block], language: str) -> str:
    """The last that is in the language and does not merely illustrate the one before. Failing that, the last of all."""
    language, program = _usual(language), None
    for block in blocks:
        if not block.code.strip() or (language == "python" and _SESSION.match(block.code)):
            continue
        bare = not block.language and (_PYTHON.search(block.code) if language == "python" else program is None)
        if (block.language == language or bare) and not (
            program and language == "python" and only_illustrates(block.code, program)
        ):
            program = block.code
    return blocks[-1].code if program is None else program


def _usual(language: str) -> str:
    return _ALIASES.get(language.lower(), language.lower())
