"""Compare two single expressions. Only the worker process imports this.

math-verify's LaTeX parser reads them. Its `verify` rounds to six decimals and takes tiny values for zero, so it only
decides what cannot be evaluated at sample points.
"""

import random
import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from math_verify import verify

from rrs_program.answers.maths.plain import Tolerance
from rrs_program.answers.maths.text import enclosed, number, split

_GREEK = (
    "alpha|beta|gamma|delta|(?:var)?epsilon|zeta|eta|(?:var)?theta|kappa|lambda|mu|nu|xi|rho|sigma|tau|(?:var)?phi|"
    "chi|psi|omega|Delta|Theta|Lambda|Sigma|Phi|Psi|Omega|hbar|ell"
)
_LETTER = rf"(?:[a-zA-Z]|\\(?:{_GREEK})(?![a-zA-Z]))"
_GROUP = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_SYMBOL = re.compile(
    rf"(?P<symbol>(?:\\(?:d?dot|hat|bar|vec|tilde) ?\{{{_LETTER}\}}|{_LETTER}|\\text{_GROUP})"
    rf"'*(?: ?_ ?(?:\w|\\text{_GROUP}|\\[a-zA-Z]+|{_GROUP}))?'*(?:\([a-z0]\)|(?<=[fgh])\(\d+\))?)"
    r"|\\(?:begin|end)\{\w+\}|\\mathbb\{\w\}|\\[a-zA-Z]+"
)
_BINDS_A_VARIABLE = re.compile(r"\\(?:sum|prod|int|lim)(?![a-zA-Z])")
_COUNTS = (sympy.floor, sympy.ceiling, sympy.factorial, sympy.binomial, sympy.Mod)
_MIRRORED = {"<": ">", ">": "<", r"\le": r"\ge", r"\ge": r"\le", "=": "=", r"\ne": r"\ne"}


def same_value(answer: str, gold: str, tolerance: Tolerance) -> bool:
    given, wanted = _parse(answer), _parse(gold)
    if not isinstance(given, sympy.Expr) or not isinstance(wanted, sympy.Expr) or given.is_Matrix or wanted.is_Matrix:
        return False
    if wanted.free_symbols and not re.search(r"\.\d", answer + gold):
        # Nothing in either formula was rounded.
        tolerance = Tolerance()
    tolerance = tolerance.allowing_for(answer, gold)
    compared = False
    for first, second in _samples(given, wanted):
        if not _close(first, second, tolerance):
            return False
        compared = True
    return compared or _verify(given, wanted)


def same_relation(answer: list[str], gold: list[str]) -> bool:
    """Whether one `[left, relation, right]` is the other, rearranged or scaled."""
    if answer[1] != gold[1]:
        answer = [answer[2], _MIRRORED[answer[1]], answer[0]]
    sides = [_parse(side) for side in (*answer[::2], *gold[::2])]
    if answer[1] != gold[1] or not all(isinstance(side, sympy.Expr) and not side.is_Matrix for side in sides):
        return False
    given, wanted = sides[0] - sides[1], sides[2] - sides[3]
    # A differential equation may be divided through by anything, so both are solved for the highest derivative.
    derivatives = [symbol for symbol in wanted.free_symbols if _spelling(symbol).endswith("'")]
    if derivatives and gold[1] == "=":
        highest = max(derivatives, key=lambda symbol: (_spelling(symbol).count("'"), symbol.name))
        given, wanted = given / given.diff(highest), wanted / wanted.diff(highest)
    pairs = list(_samples(given, wanted))
    if len(pairs) < 2 or any(first == 0 or second == 0 for first, second in pairs):
        return False
    scale, *others = (first / second for first, second in pairs)
    if gold[1] not in ("=", r"\ne") and not scale.is_positive:
        return False
    return all(_close(other, scale, Tolerance()) for other in others)


def verified(answer: str, gold: str) -> bool:
    """math-verify's own verdict, which can merge intervals and multiply matrices."""
    return _verify(_parse(answer), _parse(gold))


def _verify(given: Any, wanted: Any) -> bool:
    return given is not None and wanted is not None and verify(wanted, given, timeout_seconds=None)


@lru_cache(maxsize=1024)
def _parse(text: str) -> Any:
    if (value := number(text)) is not None:
        return sympy.Rational(value.numerator, value.denominator)
    if text.count("{") != text.count("}") or text.count("(") + text.count("[") != text.count(")") + text.count("]"):
        return None
    if len(split(text, ",")) > 1 or re.search(r"\d \d|\\[lc]?dots|\.\.", text):
        return None
    if re.search(r"(?<![\\a-zA-Z])[a-zA-Z]{5,}", re.sub(rf"(?:_ ?(?:\\text)?|\\begin|\\end){_GROUP}", "", text)):
        return None
    config = ConversionConfig(interpret_as_mixed_fractions=False, lowercase_symbols=False)
    try:
        parsed = latex2sympy(_explicit(text), normalization_config=None, conversion_config=config)
    except MemoryError:
        raise
    except Exception:  # The parser raises the base class for every syntax error.
        return None
    # In a school answer the cube root of -8 is -2.
    parsed = parsed.replace(_is_odd_root, lambda root: (-1) ** root.exp.doit().p * (-root.base) ** root.exp)
    return parsed.xreplace({symbol: sympy.I for symbol in parsed.free_symbols if str(symbol) == "i"})


def _is_odd_root(term: Any) -> bool:
    if not (isinstance(term, sympy.Pow) and term.base.is_Rational and term.base.is_negative):
        return False
    exponent = term.exp.doit()
    return bool(exponent.is_Rational and exponent.q > 1 and exponent.q % 2)


def _explicit(text: str) -> str:
    """Spell out what the parser would guess at."""
    text = re.sub(r"\^ ?\{ ?((?:\\prime ?)+)\}|\^ ?(\\prime)", lambda m: "'" * m[0].count("prime"), text)
    text = re.sub(rf"\\(d?)dot ?\{{({_LETTER})\}}(?! ?_)", lambda m: m[2] + ("''" if m[1] else "'"), text)
    text = re.sub(
        rf"\\frac ?\{{d(\^\{{2\}})? ?({_LETTER}(?:_\w|_{_GROUP})?)\}} ?\{{d ?[a-z](?:\^\{{2\}})?\}}",
        lambda m: f" {m[2]}" + ("''" if m[1] else "'"),
        text,
    )
    text = re.sub(r"\{([^{}]+)\\choose([^{}]+)\}|^([^{}]+)\\choose([^{}]+)$", r"\\binom{\1\3}{\2\4}", text)
    text = re.sub(r"(?<![\d.^_])(\d+) ?(\\frac\{\d+\}\{\d+\})", r"(\1+\2)", text)
    text = re.sub(r"\^ ?\\circ", r" \\frac{\\pi}{180}", text).replace("%", r" \cdot \frac{1}{100}")
    text = re.sub(r"(?<![\d_])(\d+) ?\(", r"\1 \\cdot (", _braced(text)).replace("⏎", r"\\")
    # Exact decimals: as floats, 0.1 + 0.2 would differ from 0.3.
    text = re.sub(r"\d*\.\d+", lambda m: r"\frac{{{}}}{{{}}}".format(*Fraction(m[0]).as_integer_ratio()), text)
    # Left to itself the parser reads n(n+1) as a call, dx as a differential, and E, I, T and gamma as its own.
    return text if _BINDS_A_VARIABLE.search(text) else _SYMBOL.sub(_variable, text)


def _braced(text: str) -> str:
    """Turn the parentheses of `sqrt(x)` and `2^(x)` into braces."""
    for match in reversed(list(re.finditer(r"(?:\\sqrt|\^) ?(?=\()", text))):
        start = match.end()
        end = next((at + 1 for at in range(start, len(text)) if text[at] == ")" and enclosed(text[start : at + 1])), 0)
        if end:
            text = f"{text[:start]}{{{text[start + 1 : end - 1]}}}{text[end:]}"
    return text


def _variable(match: re.Match[str]) -> str:
    if not match["symbol"] or match[0] == "e":
        return match[0]
    name = re.sub(r"\\text|\\var|[\\{} ]", "", match[0])
    name = name.replace("(0)", "_0")
    # A constant of integration is written in either case.
    name = re.sub(r"^C(?=(?:_\d)?$)", "c", name)
    return rf"\variable{{{name if len(name) == 1 else 'v' + name.encode().hex()}}}"


def _spelling(symbol: Any) -> str:
    """The inverse of `_variable`, which must give the parser a name of letters and digits."""
    return bytes.fromhex(symbol.name[1:]).decode() if re.fullmatch("v(?:[0-9a-f]{2})+", symbol.name) else symbol.name


def _samples(first: Any, second: Any) -> Iterator[tuple[Any, Any]]:
    """The values of both at fixed points, where both are finite. A constant has one point."""
    symbols = sorted(first.free_symbols | second.free_symbols, key=str)
    both = sympy.Tuple(first, second)
    # Formulas that round or count need only agree on whole numbers, but on every remainder.
    whole = both.has(*_COUNTS, sympy.Sum, sympy.Product) or any(
        power.exp.free_symbols and power.base.doit().is_negative for power in both.atoms(sympy.Pow)
    )
    if not both.has(sympy.factorial, sympy.binomial, sympy.Sum, sympy.Product) and "x" in map(str, symbols):
        whole = False
    draw = random.Random(0)
    for index in range(1 if not symbols else 30 if whole else 8):
        if whole:
            values = [sympy.Integer(draw.randint(3, 40) if place else index + 3) for place in range(len(symbols))]
        else:
            sign = -1 if index % 2 and both.has(sympy.Abs, sympy.Max, sympy.Min) else 1
            values = [sympy.Rational(sign * draw.randint(101, 999), 1009 if index < 4 else 101) for _ in symbols]
        pair = [side.subs(dict(zip(symbols, values, strict=True))).doit() for side in (first, second)]
        if all(side.is_number and side.evalf(15).is_finite for side in pair):
            yield pair[0], pair[1]


def _close(given: Any, wanted: Any, tolerance: Tolerance) -> bool:
    difference = given - wanted
    if difference == 0:
        return True
    rough, fine = abs(difference.evalf(30)), abs(difference.evalf(120, maxn=400))
    # A real difference, however tiny, stays put as precision grows. Rounding noise shrinks.
    return bool(fine <= rough / 10**20 or fine <= max(tolerance.relative * abs(wanted.evalf(30)), tolerance.absolute))
