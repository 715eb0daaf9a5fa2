"""The phase that answers again, told what failed. It is not shown the failed answer, which it would copy."""

from typing import Any

from rrs_program.signatures import Amendment, wording
from rrs_program.tasks import Format, Values
from rrs_program.transcript import Transcript
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.hints import hint_for
from rrs_program.writing.phase import Phase


class Repair(Phase):
    """Its cue stands in the opening, after the problem. So the draft's predictor puts the transcript together."""

    name = "repair"
    noun = "repair"

    def __init__(self) -> None:
        super().__init__(Amendment)

    def told(self, findings: str) -> list[str]:
        shown = [_demonstration(demo) for demo in self.demos if demo.get("repair")]
        return [*shown, f"{wording(self.signature)}\n{findings}".strip(), hint_for(self.signature)]

    def cued(self, candidate: Candidate) -> Transcript:
        return candidate.transcript

    def format(self, candidate: Candidate) -> Format:
        return candidate.form or candidate.call.task.format

    def needs_forcing(self, values: Values | None, cut_off: bool) -> bool:
        return values is None and not cut_off  # An answer that was squeezed into the last tokens mends nothing.

    def reserve(self, generation: object) -> int:
        return 0


def _demonstration(demo: Any) -> str:
    shown = f"A repair from another problem:\n{demo['repair']}"
    if demo.get("findings"):
        shown += f"\nIt answered these findings:\n{demo['findings']}"
    return shown
