"""Add reflection to a DSPy program that already exists."""

from rrs_program.wrap.predictor import Reflective
from rrs_program.wrap.program import with_reflection

__all__ = ["Reflective", "with_reflection"]
