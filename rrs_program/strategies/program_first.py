"""Where a few lines of Python do all that is asked, a draft only costs tokens. So the program comes first."""

import re
from itertools import accumulate

from rrs_program.search import Candidate, Search, Strategy
from rrs_program.strategies.stages import described, plan_of

PROGRAM_FIRST = "program-first"
_MOST_PROGRAMS = 3
_CALCULATION = re.compile(r"(?i)\s*(?:what is|compute|calculate|evaluate)?[\s:]*+([\d+*/(). -]{3,2000}+)[\s=?]*")
_OPERATION = re.compile(r"[\d)] *[-+*/]")
_MAY_REWRITE = re.compile(r"\.\w+\(|(?m:^ *(?:for|while) )")
"""A method or a loop. A model may put the expression in a string, and spoil it with `replace` before `eval`."""
_ARRANGING = re.compile(r"(?i)\s*(?:please )?(?:sort|alphabeti[sz]e|reverse|deduplicate)\b")


async def program_only(search: Search) -> Candidate:
    """Write one Python program, and no draft."""
    return await search.program()


def program_first(otherwise: Strategy, *, has_verifier: bool) -> Strategy:
    cases = "a bare calculation, or a list to arrange" if has_verifier else "a bare calculation"

    @described(f"For {cases}, try a Python program alone. Otherwise: {plan_of(otherwise)}")
    async def strategy(search: Search) -> Candidate:
        return await _by_program(search) or await otherwise(search)

    return strategy


async def _by_program(search: Search) -> Candidate | None:
    expression = expression_in(search.problem)
    can_be_verified = search.has_verifier and _ARRANGING.match(search.problem)
    if not (expression or can_be_verified) or not await search.can_run_programs():
        return None
    program = None
    answers: list[object] = []
    for _ in range(_MOST_PROGRAMS):
        program = await search.program(after=program)
        if program.skipped:
            break
        if not program.holds:
            continue
        if not expression or _works_out(program, expression, answers):
            search.explain("a program alone settled it")
            return program
        answers.append(program.answer)
    return None


def expression_in(problem: str) -> str:
    """Without its spaces. Empty unless the problem is nothing but arithmetic that Python writes in the same way."""
    found = _CALCULATION.fullmatch(problem)
    if not found or not _OPERATION.search(found[1]):
        return ""
    return found[1].replace(" ", "").removesuffix(".")


def _works_out(program: Candidate, expression: str, earlier: list[object]) -> bool:
    """It has the very expression, or agrees with another program. A quotient is left to a draft, as a fraction."""
    if "/" in expression and not re.fullmatch(r"-?\d+", str(program.answer)):
        return False
    code = re.sub("#.*", "", program.solution.partition("\n```")[0])
    has_it = _without_brackets(expression) in code.replace(" ", "") and not _MAY_REWRITE.search(code)
    return has_it or program.answer in earlier


def _without_brackets(expression: str) -> str:
    """A model leaves out a pair that stands around all of it."""
    depths = list(accumulate((sign == "(") - (sign == ")") for sign in expression))
    return expression[1:-1] if expression.startswith("(") and 0 not in depths[:-1] else expression
