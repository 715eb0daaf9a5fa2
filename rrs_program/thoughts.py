"""Where a model's thinking ends. A thought or a reply may also show the tags, as in code."""

import re

from rrs_program.markup import with_quoting

THINK, END_THINK = "<think>", "</think>"
_TAGS = re.compile(f"{THINK}|{END_THINK}")
_DATA = re.compile(r"""\A\s*+(?:\{\s*+"|\[\s*+[{"])|<tool_call>\s*+[{\[]""")
"""Where JSON begins. Its strings may hold anything but the start of a line."""
_QUOTES = ("`", "'", '"')


def end_of_thought(text: str, is_opened: bool) -> int | None:
    """The place of the closing tag. Unless the thought `is_opened`, a template may have opened it unseen."""
    data = None if is_opened else _DATA.search(text)
    shown: tuple[int | None, bool] | None = None  # Of an opening tag: its block, and whether it begins a line.
    for tag, block, in_span in with_quoting(_TAGS, text):
        before = text[tag.start() - 1 : tag.start()]
        after = text[tag.end() : tag.end() + 200]
        begins_line = before in ("", "\n")
        if tag[0] == THINK:
            shown = block, begins_line
            continue
        if shown and block is not None and block == shown[0]:
            shown = None
            continue
        if before in _QUOTES and after.startswith(before):
            continue
        if is_opened:
            return tag.start()
        if shown and (shown[1] or not begins_line):
            shown = None
            continue
        in_data = data and data.start() < tag.start() and not begins_line
        in_block = block is not None and not after.startswith("\n\n")  # A thought may leave a block open.
        if not (in_data or in_block or (in_span and "`" in after.partition("\n")[0])):
            return tag.start()
    return None
