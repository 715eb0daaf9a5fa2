"""The rules that a model picks by reading a request.

Asked to list them, a small model obeys the request instead, or finds none. So each question is a closed one. A passage
hints at a rule, the model fills in its arguments, and those count only if they stand in that passage.
"""

import ast
import re
from typing import Any

from rrs_program.errors import InputError
from rrs_program.rules.evidence import Source
from rrs_program.rules.hints import SEPARATOR, Hint
from rrs_program.rules.rule import Rule
from rrs_program.rules.spelling import LIBRARY

EXAMPLES = (
    ("Keep it under 50 words.", "max_words(49)"),
    ("never use the words hot or cup, and be brief.", 'excludes("hot", "cup")'),
    ("Include the keywords 'pie' and 'jam'.", 'includes("pie", "jam")'),
    ('word "leaf" should appear at least twice.', 'includes("leaf", times=2)'),
    ("Finish with: See you soon!", 'ends_with("See you soon!")'),
    ("Answer in 4 bullet points, such as: * One.", "bullets(4)"),
    ("Write exactly three paragraphs.", "paragraphs(3)"),
    ("Give two toasts, separated by ****.", 'paragraphs(2, separator="****")'),
)
_OPTIONS = {"includes": "times", "paragraphs": "separator"}
_IN_WORDS = {2: "twice", 3: "thrice"}
_MOST_WORDS = 4
"""In a phrase that a text must have or avoid."""


def read_pick(reply: str, hint: Hint) -> Rule | None:
    """Without the arguments that the passage does not bear out."""
    try:
        call = ast.parse(reply.strip().strip("`").partition("\n")[0], mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if not isinstance(call, ast.Call) or getattr(call.func, "id", "") != hint.name:
        return None
    arguments = [node.value for node in call.args if isinstance(node, ast.Constant)]
    options = {str(named.arg): named.value.value for named in call.keywords if isinstance(named.value, ast.Constant)}
    arguments = [value for value in arguments if _is_stated(value, hint)]
    options = {
        name: value for name, value in options.items() if name == _OPTIONS.get(hint.name) and _is_stated(value, hint)
    }
    if hint.name == "paragraphs" and (separator := SEPARATOR.search(hint.passage)):
        options.setdefault("separator", separator[0])
    if hint.name == "ends_with":
        arguments = [_with_its_stop(str(ending), hint.passage) for ending in arguments]
    try:
        rule: Rule = LIBRARY[hint.name](*arguments, **options)
    except InputError:
        return None
    return rule


def _with_its_stop(ending: str, passage: str) -> str:
    """A model leaves out the full stop of an ending that stands in no quotation marks."""
    whole = re.search(rf"{re.escape(ending)}(?<=\w)[.!?]", passage, re.I)
    return whole[0] if whole else ending


def _is_stated(value: Any, hint: Hint) -> bool:
    passage = hint.passage.lower()
    if isinstance(value, str):
        is_too_long = hint.name in ("includes", "excludes") and len(value.split()) > _MOST_WORDS
        is_idle_mark = hint.name in ("includes", "excludes") and not any(map(str.isalnum, value))
        return bool(value.strip()) and value.lower() in passage and not is_too_long and not is_idle_mark
    if type(value) is not int:
        return False
    if value in _IN_WORDS and _IN_WORDS[value] in passage:
        return True
    steps = (-1, 0, 1) if hint.name.startswith(("max_", "min_")) else (0,)  # "Under 50" is at most 49.
    return any(Source(passage).has(value + step) for step in steps)
