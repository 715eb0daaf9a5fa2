"""Whether two mathematical answers are the same."""

from rrs_program.answers.math_pool import pool


def equivalent(answer: str, gold: str, *, tolerance: float = 0.0, error: float = 0.0) -> bool:
    """Whether `answer` says what `gold` says, within a relative `tolerance` or an absolute `error`."""
    answer, gold = answer.strip(" $"), gold.strip(" $")
    if answer.isdecimal() and gold.isdecimal():
        return abs(int(answer) - int(gold)) <= max(tolerance * int(gold), error)
    return answer == gold or pool.compare(answer, gold, tolerance, error)
