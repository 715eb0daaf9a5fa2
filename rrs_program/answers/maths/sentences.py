"""A reply as plain sentences, and the values in them."""

import re

WINDOW = 1200
"""The characters that are read closely."""
ANNOUNCEMENT = re.compile(
    r"(?im)\b(?P<opens>(?<![a-z,] ))?"
    r"(?:(?P<final>final )?answer(?P<plural>s)?(?: to (?:the|this) (?:problem|question))?|"
    r"(?:correct|right) (?:option|choice))[*_ ]{0,4}+"
    r"(?:(?:is|are|should be|must be|would be|will be)\b[*_ ]{0,4}+:?|"
    r"(?(opens)(?:[-=]>|—|(?:--?|–)(?=\s))|(?!))|[:：=→⇒])"  # Inside a sentence, a dash only starts an aside.
    r"|^[#*_ ]{0,8}+(?P<heading>final answer|answer)[*_ ]{0,4}+$|^####(?= {0,2}-?\$?\d[\d,.]{0,30} {0,4}$)"
)

# Quotation bars, rules, fences, headings, tags, emoji and invisible characters.
_DECORATION = re.compile(
    r"(?m)^(?:> ?)++|^ {0,3}+(?:-{3,}+|\*{3,}+|_{3,}+|={3,}+|```[a-z]++) *+$|`|^#{1,3} (?=[*$]{0,3}\d)|\\(?=\*)|[“”]|"
    "</?(?:b|strong|em)>|[\u2600-\u27bf\u2b50\U0001f300-\U0001faff\ufe0f\u200b-\u200d\u2060\ufeff]"
)
_SIGN_OFF = re.compile(
    r"(?i)(?:(?<=[.!?*] )|(?<=\n))[*_ ]{0,3}+(?:if you(?:'d|’d| would)? (?:have|need|want|like)|would you like|"
    r"do you (?:want|need|have)|(?:does|did) (?:that|this) (?:make sense|help)|(?:I )?hope (?:this|that|it)|feel free|"
    r"(?:please )?let me know|is there anything|happy to|want me to)\b(?:(?!answer(?: is|:))[^.!?\n])*+\W*+$"
)

# Each span of LaTeX is swapped for one private-use character, so that its dots and words end no sentence.
_MATH = re.compile(
    r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$(?!\d[\d,.]* [a-z]{2})((?:\\.|[^$\n\\])+)\$(?!\d)", re.DOTALL
)
SPAN = "\ue000-\uefff"
NUMERIC = re.compile(rf"[\d{SPAN}]")
"""A digit, or a span of LaTeX."""
BULLET = re.compile(r"\n *(?:\d{1,2}[.)]|[-*•]) +")
_SENTENCE_END = re.compile(r"(?<=[.?。])\s+|(?<=[a-z]!)\s+|(?<![:,\s])(?<!\bis)(?<!\bare)[ \t]*\n\s*")

_OPERATORS = {"plus": "+", "minus": "-", "times": "×", "multiplied by": "×", "divided by": "/"}
_OPERAND = rf"(?=[\d{SPAN}π√]|sqrt|pi\b)"
_IN_SYMBOLS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"(?<![\w){SPAN}])[–‐‑‒]{_OPERAND}|\bnegative (?=\d)", "-"),
        (r"<sup>([-−\w]{1,9})</sup>", r"^{\1}"),
        (r"(?<=[\w)]) \*\* (?=[\d(-])", "**"),
        # "60 over 3 days" and "12 out of 30 students" are no fractions.
        (r"(?<=\d) (?:over|out of) (?=\d+\**(?:\.(?!\d)|$))", "/"),
        (rf"(?<=[\d)π]) ({'|'.join(_OPERATORS)}) {_OPERAND}", lambda match: f" {_OPERATORS[match[1]]} "),
        (r"(?<=\d) root (?=\d)", "√"),
        (r"(?<=[\d)]) (squared|cubed)\b(?! [a-z]{2})", lambda match: "^2" if match[1] == "squared" else "^3"),
    ]
]
_FUNCTION = r"(?:math\.|np\.)?(?:(?:arc)?(?:sin|cos|tan|cot)h?|log\d*+|ln|exp|sqrt)(?=[(^²_]| (?:[\dθπ]|[b-z]\b))"
# Letters side by side are a product after a number or an operator: 2xy, and + ab + 1.
_PRODUCT = r"(?:(?<=[\d*^+=])(?!st|nd|rd|th)[a-z]{2,3}(?![a-z])|(?<=[-+=] )[a-z]{2}(?= [-+=]|\^|\.?$))"
_TERM = (
    rf"(?:\\[a-zA-Z]+|{_FUNCTION}|(?:sqrt|pi|[a-zA-Z])(?![a-zA-Z'’])|{_PRODUCT}|\.(?=\d)|"
    r"(?<=[\w)])(?:[,:](?=[\d(-])|\*\*?(?=[\w(\\√-]))|"
    rf"[\d{SPAN}α-ω√∛∞⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ⁿ¼-¾⅐-⅞°%$€£¥₹^_/⁄÷+−=≈×·⋅<>≤≥±(){{}}\[\]!-])++"
)
VALUE = re.compile(
    rf"(?<![\w'’\\-])(?!(?:a|I) [a-z]{{2}}|[-(]\s){_TERM}(?![a-zA-Z])"
    rf"(?:(?:,? (?:and|or) |,? | \* )(?!(?:a|I) [a-z]{{2}}|\([a-z]{{2}}){_TERM}(?![a-zA-Z]))*"
    r"(?: (?:hundred|thousand|million|billion|trillion|percent)\b)?"
)


def undecorated(reply: str) -> str:
    """Without ornament, nor the offers of help with which a chat model signs off."""
    reply = re.sub("[\u00a0\u2009\u202f]", " ", _DECORATION.sub("", reply)).rstrip()
    for _ in range(3):
        if sign_off := _SIGN_OFF.search(reply, max(0, len(reply) - 300)):
            reply = reply[: sign_off.start()].rstrip()
    return reply


def read(window: str) -> tuple[list[str], list[str]]:
    """The sentences of `window`, and the spans of LaTeX that were lifted out of them."""
    spans: list[str] = []

    def lift(match: re.Match[str]) -> str:
        span = match[match.lastindex or 0].strip()
        spans.append(span.rstrip(".,"))
        return chr(0xE000 + len(spans) - 1) + ("." if span.endswith(".") else "")

    text = BULLET.sub("\n", _MATH.sub(lift, re.sub(f"[{SPAN}]", "", window)))
    sentences = [_in_symbols(" ".join(sentence.split())) for sentence in _SENTENCE_END.split(text)]
    return [sentence for sentence in sentences if sentence.strip("*:_ ")], spans


def restore(text: str, spans: list[str]) -> str:
    return re.sub(f"[{SPAN}]", lambda match: spans[ord(match[0]) - 0xE000], text).strip()


def _in_symbols(sentence: str) -> str:
    for pattern, replacement in _IN_SYMBOLS:
        sentence = pattern.sub(replacement, sentence)  # type: ignore[call-overload]
    return sentence
