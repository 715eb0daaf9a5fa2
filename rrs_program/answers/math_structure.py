"""Compare two answers with math-verify."""

from math_verify import LatexExtractionConfig, parse, verify


def same_answer(answer: str, gold: str, relative: float, absolute: float) -> bool:
    read = [parse(rf"\boxed{{{text}}}", [LatexExtractionConfig()], parsing_timeout=0) for text in (gold, answer)]
    return bool(verify(*read, timeout_seconds=None))
