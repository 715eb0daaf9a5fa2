"""Read the notation of an answer: what can be done to its text without algebra."""

import re
from fractions import Fraction
from unicodedata import normalize

_SPELLINGS = str.maketrans(
    {
        **{"−": "-", "–": "-", "，": ",", "（": "(", "）": ")", "’": "'", "′": "'", "~": " ", "⁄": "/"},
        **{"×": r"\times ", "·": r"\cdot ", "⋅": r"\cdot ", "÷": "/", "±": r"\pm ", "√": r"\sqrt ", "°": r"^\circ "},
        **{"π": r"\pi ", "∞": r"\infty ", "∪": r"\cup ", "∈": r"\in ", "≈": r"\approx ", "∅": r"\emptyset "},
        **{"≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "∛": r"\sqrt[3] "},
        **{"α": r"\alpha ", "β": r"\beta ", "γ": r"\gamma ", "θ": r"\theta ", "λ": r"\lambda ", "ω": r"\omega "},
        **{"μ": r"\mu ", "τ": r"\tau ", "Ω": r"\Omega ", "Å": r"\AA ", "€": "", "£": "", "¥": "", "₹": ""},
    }
)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ⁿ", "0123456789-+n")
_END = r"(?![a-zA-Z])"
_FUNCTIONS = r"(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|sqrt|exp|ln|log|pi"
_ORDINAL = r"(?:\\text\{ *(?:st|nd|rd|th) *\}|(?:st|nd|rd|th)\b)"
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}

# Applied in order. After them, `\text{}` is the only wrapper left, and each symbol has one spelling.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[¼-¾⅐-⅞]", lambda m: r"\frac{{{}}}{{{}}}".format(*normalize("NFKC", m[0]).split("⁄"))),
        (r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ⁿ]+", lambda m: "^{" + m[0].translate(_SUPERSCRIPTS) + "}"),
        (r"\\\\(?:\[\d+\w\w\])?", " ⏎ "),
        (r"(?<=\d)(?:\{,\}|,\\! *|\\[,;! ] *)(?=\d{3}(?!\d))", ""),
        (r"\\?\$|\\[()\[\]]|\\(?:displaystyle|textstyle|limits|!)|^\*\*|\*\*$|`", ""),
        (rf"\\(?:left|right|[bB]igg?[lr]?){_END}\.?|\\[,;: ]|\\q?quad{_END}|\s", " "),
        (r"\\(?:begin|end)\{(?:aligned|align\*?|gathered)\}|&(?= *=)", " "),
        (r"\\[dtc](frac|binom)", r"\\\1"),
        (r"\\mathbf *\{(\([A-J]\))\}", r"\1"),
        (r"\\(?:mathbf|boldsymbol|bm|mathit|underline|boxed) *(?=\{)", ""),
        (r"\\(?:text(?:bf|it|rm|normal|sf|tt)?|mbox|mathrm|operatorname) *\{|\{ *\\rm ", r"\\text{"),
        (rf"\\text\{{ *({_FUNCTIONS}) *\}}", r"\\\1 "),
        (r"\\text\{([eid])\}|\\text\{ *([,;.]?) *\}", r"\1\2"),
        (rf"(?:\\(l|g)eq?(?:slant)?|\\(n)eq){_END}", r"\\\1\2e "),
        (rf"^ *(?:\\sim{_END}|\\text\{{ *(?:approximately|about) *\}}|\\text\{{[A-Za-z ]{{3,}}: *\}})", ""),
        (rf"\\equiv{_END}", "="),
        (r"<=", r"\\le "),
        (r">=", r"\\ge "),
        (rf"\\lt{_END}", "<"),
        (rf"\\gt{_END}", ">"),
        (rf"\\varnothing{_END}|\\\{{ *\\\}}", r"\\emptyset "),
        (r"\^ *\{ *\\circ *\}|\\(?:text)?degree\b", r"^\\circ "),
        (r"\\text\{ *(?:\\?%|percent) *\}|\\?%|\bpercent\b", "%"),
        (r"\+? *(?:\\infty|\binfinity\b|\binf\b)", r"\\infty "),
        # Plain text and Python, as typed outputs and some published gold answers have it.
        (r"\b(?:np|numpy|math)\.(?=[a-z])", ""),
        (r"(?<![\\a-zA-Z])log(2|10)(?=\()", r"\\log_{\1}"),
        (rf"(?<![\\a-zA-Z])({_FUNCTIONS}){_END}", r"\\\1 "),
        (rf"(?<=\d)(?:\^\{{{_ORDINAL}\}}|\^?{_ORDINAL})", ""),
        (r"\*\*", "^"),
        (r"(?<=\d) *x *(?=10 *\^)", r" \\times "),
        (r"(?<![\w.])(\d+\.?\d*|\.\d+)[eE]([-+]?\d+)(?![\w.])", r"\1 \\times 10^{\2}"),
        (r"\^ *([-+]?\d+(?:\.\d+)?)", r"^{\1}"),
        (r"(?<=\d)\.(?!\d|\\|\.)", ""),
        (r"\\frac *(\d|[a-zA-Z])", r"\\frac{\1}"),
        (r"(\\frac *\{(?:[^{}]|\{[^{}]*\})*\}) *(\w|\\[a-z]+)", r"\1{\2}"),
        (r"\\log *_ *(10|\d)", r"\\log_{\1}"),
        (r"(\\sqrt(?:\[3\])?) *(\d+(?:\.\d+)?|[a-zA-Z]|\\pi)", r"\1{\2}"),
        (
            rf"(?<=\d) *(\\text\{{)? *({'|'.join(_SCALES)})\b",
            lambda m: rf" \times 10^{{{_SCALES[m[2]]}}} " + (m[1] or ""),
        ),
        (r"\\text\{ *\}", ""),
        (r" +", " "),
    ]
]

_BRACKET = re.compile(r"(?P<opens>\\\{|\\begin|\\langle|[({\[])|(?P<closes>\\\}|\\end|\\rangle|[)}\]])")
THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_DECIMAL = r"(?:\d+(?:\.\d+)?|\.\d+)"
_SCIENTIFIC = re.compile(rf"(?:({_DECIMAL}) ?(?:\\times|\\cdot|\*) ?)?10 ?\^ ?\{{ ?([-+]?\d{{1,4}}) ?\}}")
_FRACTION = re.compile(rf"(?:(\d+) ?)?\\frac ?\{{(-?\d+)\}} ?\{{(-?\d+)\}}|(?:(\d+) )?({_DECIMAL}) ?/ ?(\d+)")
_REPEATING = re.compile(r"(\d*)\.(\d*) ?\\(?:overline|bar) ?\{(\d+)\}")
_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"


def tidy(text: str) -> str:
    """One spelling for what differs only in typesetting."""
    text = text.strip().translate(_SPELLINGS)
    if r"\begin" not in text:
        # Outside a matrix, a doubled backslash before a command was escaped once too often.
        text = re.sub(r"\\\\(?=[a-z]{2})", r"\\", text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    return ungroup(text.strip(" ⏎").rstrip(" .,;"))


def ungroup(text: str) -> str:
    """Without braces around the whole."""
    text = text.strip()
    while (inner := enclosed(text)) and inner[0] == "{":
        text = inner[1].strip()
    return text


def untext(text: str) -> str:
    r"""Without `\text{}` wrappers."""
    return " ".join(re.sub(r"\\text\{((?:[^{}]|\{[^{}]*\})*)\}", r" \1 ", text).split())


def squeezed(text: str) -> str:
    """Without the spaces that mean nothing. One between two digits means something."""
    return re.sub(r"(?<!\d) | (?!\d)", "", untext(text))


def split(text: str, separator: str) -> list[str]:
    """Split at a pattern, but only outside every bracket. As with `re.split`, a captured separator is kept."""
    pieces, start, depth, seen = [], 0, 0, 0
    for match in re.finditer(separator, text):
        depth += sum(1 if bracket["opens"] else -1 for bracket in _BRACKET.finditer(text, seen, match.start()))
        seen = match.start()
        if depth == 0:
            pieces += [text[start : match.start()], *match.groups()]
            start = match.end()
    return [piece.strip() for piece in [*pieces, text[start:]]]


def enclosed(text: str) -> tuple[str, str, str] | None:
    """The opening bracket, the inside and the closing bracket, when one pair holds the whole text."""
    first = _BRACKET.match(text)
    depth = 0
    for bracket in _BRACKET.finditer(text) if first and first["opens"] else ():
        depth += 1 if bracket["opens"] else -1
        if first and depth == 0:
            return (first[0], text[first.end() : bracket.start()], bracket[0]) if bracket.end() == len(text) else None
    return None


def number(text: str) -> Fraction | None:
    """The exact value of a tidied numeral: whole, decimal, repeating, scientific, a fraction or a mixed number."""
    text = untext(text)
    sign = -1 if text.startswith("-") else 1
    text = text[1:].strip() if text.startswith(("-", "+")) else text
    text = THOUSANDS.sub(lambda match: match[0].replace(",", ""), text)
    if re.fullmatch(r"[1-9]\d{0,2}(?: \d{3})+", text):
        text = text.replace(" ", "")
    if re.fullmatch(_DECIMAL, text):
        return sign * Fraction(text)
    if match := _SCIENTIFIC.fullmatch(text):
        return sign * Fraction(match[1] or 1) * Fraction(10) ** int(match[2])
    if match := _FRACTION.fullmatch(text):
        whole, top, bottom = match.groups()[:3] if match[2] else match.groups()[3:]
        return sign * (int(whole or 0) + Fraction(top) / int(bottom)) if int(bottom) else None
    if match := _REPEATING.fullmatch(text):
        whole, fixed, cycle = match.groups()
        tail = Fraction(int(cycle), (10 ** len(cycle) - 1) * 10 ** len(fixed))
        return sign * (Fraction(f"0{whole}.{fixed}0") + tail)
    if text.casefold() in _COUNTING.split():
        return Fraction(sign * _COUNTING.split().index(text.casefold()))
    return None


def words(text: str) -> str | None:
    """A word, phrase or choice letter, in a form to compare. None for anything that could be algebra."""
    text = untext(text).strip("\"' .!")
    if choice := re.fullmatch(r"(?i:option |choice )?\(? ?([A-Ja-j]) ?[).]?", text):
        return choice[1].lower()
    if not re.fullmatch(r"[^\W\d_]{2,}(?:(?:[ '-]|\. )[^\W\d_]{2,}|[ '][^\W\d_])*|(?:an?|An?) [^\W\d_]{3,}", text):
        return None
    if re.search(r"\b(?:and|or)\b", text):
        return None
    return re.sub(r"^(?:the|an?) ", "", text.casefold())
