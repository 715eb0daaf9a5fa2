"""A practice set of our own, so that evaluation works with no download. Each gold answer is computed."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, combinations, product
from math import comb, factorial, gcd, isqrt, lcm


def practice_rows() -> Iterator[dict[str, str]]:
    """48 problems. The four levels take turns, so that any `--limit` gives a mix."""
    levels = zip(_sums(), _stories(), _school(), _contest(), strict=True)
    for index, (problem, gold) in enumerate(chain.from_iterable(levels)):
        yield {"id": str(index), "problem": problem, "gold": str(gold)}


def _sums() -> Iterator[tuple[str, int]]:
    for (a, b), (c, d), (e, f) in [
        ((2, 3), (5, 2), (2, 4)),
        ((1, 1), (10, 4), (3, 3)),
        ((4, 4), (9, 8), (5, 2)),
        ((10, 5), (20, 10), (6, 7)),
    ]:
        yield f"What is {a} + {b}?", a + b
        yield f"What is {c} - {d}?", c - d
        yield f"What is {e} times {f}?", e * f


def _stories() -> Iterator[tuple[str, int]]:
    for a, b, c in [(3, 4, 5), (6, 8, 11), (12, 15, 37)]:
        yield f"A shelf has {a} boxes of {b} candles each. {c} candles are burnt. How many are left?", a * b - c
        yield (
            f"A ferry ticket costs {b} coins and a bicycle costs {a} more. What do {c} cyclists pay in all?",
            (a + b) * c,
        )
        yield f"{a} gardeners share {a * (b + c)} seeds equally. Each plants {b}. How many does each still have?", c
        yield f"A field is {b} m wide and {a} m longer than it is wide. What is its perimeter in metres?", 4 * b + 2 * a


def _school() -> Iterator[tuple[str, int | Fraction]]:
    for a, b, c in [(4, 6, 7), (12, 18, 5), (14, 35, 9)]:
        yield f"Solve for $x$: ${a}x + {b} = {a * c + b}$.", c
        yield (
            f"What is the least common multiple of {a} and {b}, plus their greatest common divisor?",
            lcm(a, b) + gcd(a, b),
        )
        yield f"Write $\\frac{{1}}{{{a}}} + \\frac{{1}}{{{b}}}$ as one fraction.", Fraction(a + b, a * b)
        yield f"In how many ways can 3 of {c} different books be chosen?", comb(c, 3)


def _contest() -> Iterator[tuple[str, int | Fraction]]:
    for base, n, total in [(7, 100, 10), (13, 360, 12), (23, 2026, 15)]:
        yield f"What is the remainder when ${base}^{{{n}}}$ is divided by 1000?", pow(base, n, 1000)
        yield (
            f"Three fair six-sided dice are rolled. What is the probability that their sum is {total}?",
            Fraction(sum(sum(roll) == total for roll in product(range(1, 7), repeat=3)), 6**3),
        )
        yield (
            f"How many triangles have three different integer side lengths, each at most {total}? "
            "Congruent triangles count once.",
            sum(a + b > c for a, b, c in combinations(range(1, total + 1), 3)),
        )
        whole = factorial(total - 2)
        yield (
            f"How many perfect squares divide ${total - 2}!$?",
            sum(whole % (root * root) == 0 for root in range(1, isqrt(whole) + 1)),
        )
