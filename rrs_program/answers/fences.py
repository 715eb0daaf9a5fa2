"""The fenced blocks of a reply, and which of them is its program."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rrs_program.answers.snippets import only_illustrates

_INLINE_CODE = r"`[^`]++`(?!`)|```[^`\s][^`]*+```(?!`)"
_ATTRIBUTES = r":\S++| \w++=[^`]*+| ?\{[^`]*+| [\w/-]++\.\w++"
"""After the language: `:sol.py`, ` title="sol.py"`, `{.numbered}` or ` sol.py`."""
_FENCE = re.compile(
    r"(?P<indent>[ \t]*+)"
    rf"(?:(?P<prose>(?:[^`]++|{_INLINE_CODE})*+)(?=```)|(?=~~~))"
    r"(?P<ticks>`{3,}+|~{3,}+) *+"
    rf"(?:(?P<language>[\w+#-]++)(?:{_ATTRIBUTES})?)?"
    r"[ \t\r]*+"
)
_LINE = re.compile(r"(?m)^.*(?:```|~~~).*")
_ALIASES = {"py": "python", "py3": "python", "python3": "python", "c++": "cpp", "js": "javascript", "sh": "bash"}
_SESSION = re.compile(r"\s*+(?:>>> |Traceback \(|\$ |(?:python3?|pip3?|echo) (?!=))")
_PYTHON = re.compile(r"(?m)^[ \t]*+(?:def |class |import |from \S+ import )|\b(?:print|input)\(|\bstdout\b")


class Block(NamedTuple):
    language: str
    code: str
    """Without the fence's indent."""
    is_closed: bool
    outer: slice
    """Where it stands in the reply, with its fences."""
    inner: slice


def fenced_blocks(reply: str) -> Iterator[Block]:
    """The complete ones."""
    return (block for block in all_blocks(reply) if block.is_closed)


def all_blocks(reply: str) -> Iterator[Block]:
    """Also those that the reply's end, or the next block's opening, has cut off."""
    opening = None
    for line in _LINE.finditer(reply):
        fence = _FENCE.fullmatch(reply, line.start(), line.end())
        if not fence:
            continue
        if opening is None:
            opening = fence
        elif not fence["ticks"].startswith(opening["ticks"]):
            continue
        elif fence["language"]:
            yield _block(reply, opening, fence.start(), fence.start())
            opening = fence
        elif fence["prose"]:  # The last line of code runs into the fence.
            yield _block(reply, opening, fence.start("ticks"), fence.end())
            opening = None
        else:
            yield _block(reply, opening, fence.start(), fence.end())
            opening = None
    if opening and opening.end() < len(reply):
        yield _block(reply, opening, len(reply), len(reply))


def _block(reply: str, opening: re.Match[str], code_end: int, end: int) -> Block:
    inner = slice(opening.end() + 1, code_end)
    lines = reply[inner].replace("\r\n", "\n").removesuffix("\n").split("\n")
    code = "\n".join(line.removeprefix(opening["indent"]) for line in lines)
    language = _usual(opening["language"] or "")
    return Block(language, code, end > code_end, slice(opening.start("ticks"), end), inner)


def program_among(blocks: Sequence[Block], language: str) -> str:
    """The last that is in the language and does not merely illustrate the one before. Failing that, the last of all."""
    language = _usual(language)
    program = None
    for block in blocks:
        if block.code.strip() and _replaces(block, program, language):
            program = block.code
    return program or blocks[-1].code


def _replaces(block: Block, program: str | None, language: str) -> bool:
    if language != "python":
        return block.language == language or (not block.language and program is None)
    is_python = block.language == language or (not block.language and _PYTHON.search(block.code))
    if not is_python or _SESSION.match(block.code):
        return False
    return program is None or not only_illustrates(block.code, program)


def _usual(language: str) -> str:
    return _ALIASES.get(language.lower(), language.lower())
