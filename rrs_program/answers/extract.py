r"""Find the final answer of a reply, without knowing the gold answer.

    >>> extract_answer(r"<think>perhaps \boxed{3}</think> It is $\boxed{4}$.")
    '4'

This runs on every phase's output, so each function takes time linear in the text, whatever the text.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from rrs_program.answers.fences import fenced_blocks, program_among
from rrs_program.answers.maths.corrections import corrected_answer
from rrs_program.answers.maths.prose import is_finished, stated_answer
from rrs_program.answers.objects import answer_in_object
from rrs_program.engines.templates.dialects import ANY_CLOSING, ANY_OPENING

_BRACES = re.compile(r"(\\\\?(?:boxed|fbox|framebox)\s*+\{)|\\[\\{}]|[{}]")
_BRACELESS_BOX = re.compile(r"\\boxed ++(-?\d++(?:\.\d++)?)")
_MARKUP = re.compile(r"<[|｜][\w▁]{1,30}[|｜]>|</s>|</?answer>")

# What may stand between two boxes of one answer, and what shows that the second replaces or restates the first.
_LONGEST_GAP = 80
_LISTS = re.compile(r"\b(?:and|or)\b|(?<!\\)[,;]|\n *+(?:[-*•]|\d[.)]) ")
_ONLY_SPACE = re.compile(r"(?:[ $]|\\q?quad|\\[(),; ])*+")
_NEW_THOUGHT = re.compile(
    r"(?i)(?<!\d)[.!?](?!\d)|\\approx|\b(?:no|not|wait|but|actually|instead|rather|sorry|oops|mean|should|so|thus|hence|"
    r"therefore|then|which|giv\w+|get|final|answer|correct\w*|wrong|now|approximately|equivalently|simplif\w+)\b"
)
_DELIMITERS = r"(?:[\s$*]|\\[()\[\]])*+"
_NAMED = re.compile(rf"(?<![\w\\}}])((?:[a-zA-Z]|\\[a-z]+)(?:_\w|_\{{\w+\}})?){_DELIMITERS}(?:=|\bis){_DELIMITERS}$")


class _Box(NamedTuple):
    start: int
    end: int
    content: str


def after_thinking(text: str) -> str:
    """The reply that follows the thinking: all of an untagged text, and nothing when the thinking never ends."""
    masked = _without_shown_marks(text)
    end = len(text)
    closings = [(0, 0), *(closing.span() for closing in ANY_CLOSING.finditer(masked))]
    closed_at, start = closings.pop()
    # The model may have closed its thinking a second time, after its reply.
    while len(closings) > 1 and not text[start:end].strip():
        if ANY_OPENING.search(masked[closings[-1][1] : closed_at]):
            break
        end = closed_at
        closed_at, start = closings.pop()
    return "" if ANY_OPENING.search(masked[start:end]) else text[start:end]


def _without_shown_marks(text: str) -> str:
    """Blanks for the code that shows thinking marks: as a pair, or in a string."""
    pieces = []
    at = 0
    for block in fenced_blocks(text):
        code = text[block.inner]
        opening = ANY_OPENING.search(code)
        closing = ANY_CLOSING.search(code)
        first = min((mark.start() for mark in (opening, closing) if mark), default=None)
        is_pair = opening and closing and opening.start() < closing.start()
        if first is not None and (is_pair or code[first - 1 : first] in ("'", '"')):
            pieces += [text[at : block.inner.start], " " * len(code)]
            at = block.inner.stop
    return "".join([*pieces, text[at:]])


def last_box(text: str) -> str | None:
    r"""The content of the last complete `\boxed{}` that holds something."""
    boxes = _boxes(text)
    return boxes[-1].content if boxes else None


def all_boxes(text: str) -> list[str]:
    return [box.content for box in _boxes(text)]


def extract_answer(text: str, *, cut_off: bool = False, prose: bool = True) -> str | None:
    """The last box after the thinking, or else an answer stated in words. A stray number is no answer.

    Pass `cut_off` when the text is known to have hit a token limit: its last sentence is then no conclusion.
    Without `prose` only a box counts, and not one that the words after it take back.
    """
    answer = _answer(text, cut_off, prose)
    if answer is None and len(parts := ANY_CLOSING.split(text)) > 2 and not ANY_OPENING.search(parts[-2] + parts[-1]):
        return _answer(parts[-2], cut_off, prose)  # Only a sign-off follows a second closing.
    return answer


def _answer(text: str, cut_off: bool, prose: bool) -> str | None:
    reply = _MARKUP.sub("", after_thinking(text)).rstrip()
    reply = _BRACELESS_BOX.sub(r"\\boxed{\1}", reply)
    if boxes := _boxes(reply):
        if corrected := corrected_answer(boxes[-1].content, reply[boxes[-1].end :]):
            return corrected if prose else None
        return _joined(reply, boxes)
    *thoughts, rest = ANY_CLOSING.split(text)
    if prose and (member := answer_in_object(reply)):
        return stated_answer(member) or member
    answer = stated_answer(reply, cut_off=cut_off, written_up=bool(thoughts)) if prose else None
    if answer and "\\boxed" not in answer:  # A box that is empty, or was never closed, states nothing.
        return answer
    # Reasoning models announce the answer as they stop thinking. That stands when the write-up is then cut short.
    if thoughts and not ANY_OPENING.search(rest) and (cut_off or not is_finished(reply)):
        ending = thoughts[-1][-400:]
        start = ending.lower().rfind("final answer")
        if start >= 0 and (boxes := _boxes(ending[start:])):
            return _joined(ending[start:], boxes)
    return None


def extract_code(text: str, language: str = "python", *, last_block: bool = False) -> str | None:
    """The last program after the thinking. Sample output, a command or an example of its use is no program.

    With `last_block` it is the last complete fenced block, whatever that holds, as in LiveCodeBench.
    """
    blocks = list(fenced_blocks(after_thinking(text)))
    program = (blocks[-1].code if last_block else program_among(blocks, language)) if blocks else ""
    return program if program.strip() else None


def _boxes(text: str) -> list[_Box]:
    """The complete boxes, in order. Of nested boxes only the innermost counts."""
    boxes: list[_Box] = []
    open_braces: list[re.Match[str]] = []
    # Braces before the first box cannot matter, and a draft's answer comes last.
    for token in _BRACES.finditer(text, max(0, text.find("box") - len(r"\\frame"))):
        if token[1] or token[0] == "{":
            open_braces.append(token)
        elif token[0] == "}" and open_braces:
            opening = open_braces.pop()
            if opening[1] and not (boxes and boxes[-1].start > opening.start()):
                boxes.append(_Box(opening.start(), token.end(), text[opening.end() : token.start()].strip()))
    return [box for box in boxes if box.content]


def _joined(text: str, boxes: list[_Box]) -> str:
    """The last box, with those just before it that belong to the same answer."""
    parts = [boxes[-1]]
    for later, earlier in pairwise(reversed(boxes)):
        gap = text[earlier.end : later.start]
        if len(gap) > _LONGEST_GAP or _NEW_THOUGHT.search(gap):
            break
        listed = _LISTS.search(gap) or _names_another(gap, _name(text, earlier))
        if not listed and not _ONLY_SPACE.fullmatch(gap):
            break
        if listed or earlier.content != later.content:
            parts.append(earlier)
    parts.reverse()
    names = [_name(text, box) for box in parts]
    if len(parts) > 1 and all(names) and not any("=" in box.content for box in parts):
        return ", ".join(f"{name}={box.content}" for name, box in zip(names, parts, strict=True))
    return ", ".join(box.content for box in parts)


def _name(text: str, box: _Box) -> str | None:
    named = _NAMED.search(text, max(0, box.start - 40), box.start)
    return named[1] if named else None


def _names_another(gap: str, name: str | None) -> bool:
    """Whether all that stands between two boxes is the second's own name, as in one formula under another."""
    named = _NAMED.search(gap)
    return bool(name and named and named[1] != name and re.fullmatch(_DELIMITERS, gap[: named.start()]))
