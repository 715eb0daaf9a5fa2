r"""Find the final answer of a reply, without knowing the gold answer.

    >>> extract_answer(r"<think>perhaps \boxed{3}</think> It is $\boxed{4}$.")
    '4'

This runs on every phase's output, so each function takes time linear in the text, whatever the text.
"""

import re
from typing import NamedTuple

_THINKING_OPENS = re.compile(r"<think(?:ing)?>|<\|begin_of_thought\|>|\[THINK\]")
_THINKING_CLOSES = re.compile(r"</think(?:ing)?>|<\|end_of_thought\|>|\[/THINK\]")
_BRACES = re.compile(r"(\\(?:boxed|fbox|framebox)\s*+\{)|\\[\\{}]|[{}]")
_FENCE = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)([^`]*+)")


class _Box(NamedTuple):
    start: int
    end: int
    content: str


def after_thinking(text: str) -> str:
    """The reply that follows the thinking: all of an untagged text, and nothing when the thinking never ends."""
    reply = _THINKING_CLOSES.split(text)[-1]
    return "" if _THINKING_OPENS.search(reply) else reply


def last_box(text: str) -> str | None:
    r"""The content of the last complete `\boxed{}` that holds something."""
    boxes = _boxes(text)
    return boxes[-1].content if boxes else None


def extract_answer(text: str) -> str | None:
    """The last box after the thinking, or else an answer stated in words. A stray number is no answer."""
    reply = after_thinking(text)
    stated = re.findall(r"(?i)final answer(?: is|:)[*: ]*([^\n]{1,200})", reply)
    return last_box(reply) or (stated[-1].strip(" .*$") or None if stated else None)


def extract_code(text: str) -> str | None:
    """The last complete fenced block after the thinking."""
    program = None
    opening: re.Match[str] | None = None
    block: list[str] = []
    for line in after_thinking(text).replace("\r\n", "\n").split("\n"):
        fence = _FENCE.fullmatch(line)
        if opening is None:
            opening, block = fence, []
        elif fence and fence[2].startswith(opening[2]) and not fence[3].strip():
            program, opening = "\n".join(block), None
        else:
            block.append(line.removeprefix(opening[1]))
    return program if program and program.strip() else None


def _boxes(text: str) -> list[_Box]:
    """The complete boxes, in order. Of nested boxes only the innermost counts."""
    boxes: list[_Box] = []
    open_braces: list[re.Match[str]] = []
    for token in _BRACES.finditer(text):
        if token[1] or token[0] == "{":
            open_braces.append(token)
        elif token[0] == "}" and open_braces:
            opening = open_braces.pop()
            if opening[1] and not (boxes and boxes[-1].start > opening.start()):
                boxes.append(_Box(opening.start(), token.end(), text[opening.end() : token.start()].strip()))
    return [box for box in boxes if box.content]
