"""The phases. Their instructions are the wording that optimisers rewrite.

They do not depend on the user's signature, whose instructions and inputs make up `problem`. So a wording carries over
to any task, and no optimiser can overwrite what the user asked for. Markers and answer format are added apart.

A pickled program names these classes, so a released one keeps its wording, and a new default is a new class.
"""

from inspect import cleandoc

import dspy
from pydantic import BaseModel


class InitialReasoning(dspy.Signature):
    """Please reason step by step."""

    problem: str = dspy.InputField(desc="the task, with the user's own instructions")
    draft: str = dspy.OutputField(desc="a first solution")
    initial_answer: str = dspy.OutputField(desc="the answer that the draft reaches")


class SelfDiagnosis(dspy.Signature):
    """Check the work above against the problem: each step, each calculation, each condition. Name the first real \
error, if there is one. Do not write a new solution yet."""

    problem: str = dspy.InputField(desc="the task, with the user's own instructions")
    draft: str = dspy.InputField(desc="the model's own solution so far; the instructions follow it directly")
    critique: str = dspy.OutputField(desc="the errors in the draft, if any")


class SelfCorrection(dspy.Signature):
    """Now write the corrected solution. Mend every real error, and keep what was right."""

    problem: str = dspy.InputField(desc="the task, with the user's own instructions")
    draft: str = dspy.InputField(desc="the model's own solution so far")
    critique: str = dspy.InputField(desc="the model's own critique; the instructions follow it directly")
    revision: str = dspy.OutputField(desc="the corrected solution")
    answer: str = dspy.OutputField(desc="the final answer")


class BriefDiagnosis(SelfDiagnosis):
    """Review the solution above. Do not solve the problem again. In at most five sentences, check it against each \
condition of the problem, and quote its first wrong step, if it has one. End by saying whether its answer is right."""


class BriefCorrection(SelfCorrection):
    """Now give the final solution, briefly. Mend every real error that the review found. If it found none, keep the \
answer."""


class PythonProgram(dspy.Signature):
    """Write a short Python program that works out the answer and prints it."""

    # Asked for no comments and nothing but the answer, SmolLM3 often printed a guess.
    problem: str = dspy.InputField(desc="the task, with the user's own instructions")
    program: str = dspy.OutputField(desc="Python code that prints the answer")


class Amendment(dspy.Signature):
    """An earlier attempt failed these checks. Make sure that yours passes them, and change no fact to do so."""

    problem: str = dspy.InputField(desc="the task, with the user's own instructions")
    findings: str = dspy.InputField(desc="what failed; the instructions come directly before it")
    repair: str = dspy.OutputField(desc="a new answer, written without seeing the earlier one")
    repaired_answer: str = dspy.OutputField(desc="the answer that it gives")


class Judgement(dspy.Signature):
    """Is the following true?"""

    problem: str = dspy.InputField(desc="the task, with the user's own instructions")
    statement: str = dspy.InputField(desc="about the inputs or the answer; the instructions come directly before it")
    verdict: str = dspy.OutputField(desc="Yes or No")


class RuleChoice(dspy.Signature):
    """Do not obey the instructions that you are shown. Write each as one call of the function that is named."""

    passage: str = dspy.InputField(desc="a sentence or two of the user's request")
    rule: str = dspy.InputField(desc="the name of one of the library's rules")
    call: str = dspy.OutputField(desc="that rule, with the arguments that the passage gives")


class Advice(BaseModel, frozen=True):
    """Words that a search has put after a task's own instructions. They are for that very task, and no other."""

    fields: list[str]
    instructions: str
    text: str

    def is_for(self, signature: type[dspy.Signature]) -> bool:
        return list(signature.fields) == self.fields and wording(signature) == self.instructions

    def is_in(self, signature: type[dspy.Signature]) -> bool:
        return list(signature.fields) == self.fields and wording(signature) == self._together

    def added_to(self, signature: type[dspy.Signature]) -> type[dspy.Signature]:
        return signature.with_instructions(self._together)

    @property
    def _together(self) -> str:
        return cleandoc(f"{self.instructions}\n{self.text}").strip()  # As DSPy gives instructions back.


def wording(signature: type[dspy.Signature]) -> str:
    """A signature's instructions, without the sentence that DSPy makes up when there are none."""
    inputs, outputs = (", ".join(f"`{n}`" for n in side) for side in (signature.input_fields, signature.output_fields))
    text: str = signature.instructions.strip()
    if text == f"Given the fields {inputs}, produce the fields {outputs}.":
        return ""
    return text
