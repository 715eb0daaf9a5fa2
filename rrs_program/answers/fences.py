"""The fenced blocks of a reply, and which of them is its program."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_FENCE = re.compile(r"(?P<indent>[ \t]*+)(?P<prose>[^`]*+)(?P<ticks>`{3,}+) *+(?P<language>[\w+#-]*+)[ \t]*+")
_ALIASES = {"py": "python", "py3": "python", "python3": "python", "c++": "cpp", "js": "javascript", "sh": "bash"}
_SESSION = re.compile(r"\s*+(?:>>> |\$ |(?:python3?|pip3?|echo) (?!=))")
_PYTHON = re.compile(r"(?m)^[ \t]*+(?:def |class |import |from \S+ import )|\b(?:print|input)\(|\bstdout\b")
_DEFINED = re.compile(r"(?m)^(?:async )?(?:def|class) (\w+)")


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
        elif not fence or len(fence["ticks"]) < len(opening["ticks"]):
            lines.append(line.removeprefix(opening["indent"]))
        elif fence["language"]:
            # The block before was never closed.
            opening, lines = fence, []
        else:
            if fence["prose"]:
                lines.append((fence["indent"] + fence["prose"]).removeprefix(opening["indent"]))
            yield Block(_usual(opening["language"]), "\n".join(lines))
            opening = None


def program_among(blocks: Sequence[Block], language: str) -> str:
    """The last that is in the language and does not merely use the one before. Failing that, the last of all."""
    language, program, defined = _usual(language), None, set[str]()
    for block in blocks:
        if not block.code.strip() or (language == "python" and _SESSION.match(block.code)):
            continue
        bare = not block.language and (_PYTHON.search(block.code) if language == "python" else program is None)
        if block.language == language or bare:
            own = set(_DEFINED.findall(block.code))
            if defined.isdisjoint(_borrowed(block.code)) or own & defined:
                program, defined = block.code, own
    return blocks[-1].code if program is None else program


def _borrowed(code: str) -> set[str]:
    """The functions that it calls, but for those of the standard library."""
    imports = re.findall(r"(?m)^[ \t]*+from (\w+)\S* import (.+)", code)
    standard = " ".join(names for module, names in imports if module in sys.stdlib_module_names)
    calls = re.findall(r"(?:(?<![.\w])|(?<=\bsolution\.))\w++(?=\()", code)
    return set(calls) - set(re.findall(r"\w+", standard))


def _usual(language: str) -> str:
    return _ALIASES.get(language.lower(), language.lower())
