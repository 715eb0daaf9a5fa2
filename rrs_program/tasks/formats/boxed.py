r"""One number, choice or mathematical expression, in `\boxed{}`."""

from rrs_program.answers.extract import extract_answer
from rrs_program.tasks.formats.base import INVALID, Format, Place, Values, errors_in
from rrs_program.tasks.formats.tagged import Tagged
from rrs_program.tasks.outputs import Choice, Output, Text, Verbatim
from rrs_program.tasks.outputs.text import without_text_command


class Boxed(Format):
    lead = "**Final Answer:** \\boxed{"
    stop = ("\n",)
    close = "}"
    reserve = 64

    def __init__(self, output: Output):
        self.output = output
        self.tagged = Tagged([output])
        self.places = [Place(output, "\\boxed{", "}")]
        # A model may box 2\sqrt{3} or 12 + 30 on its way to a number. A grammar would cut those to 2 and 12.
        self.is_typed = isinstance(output, Choice)
        self.suffers_from_rewriting = isinstance(output, Choice)
        self.request = "Put your final answer within \\boxed{}."
        if output.description:
            self.request += f" The answer: {output.description}."

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        answer = extract_answer(reply, cut_off=cut_off, prose=False)
        if answer is None:
            return self.tagged.read_tags(reply)
        try:
            return {self.output.name: self.output.read(self._text(answer))}
        except INVALID:
            return None

    def errors(self, reply: str) -> list[str]:
        answer = extract_answer(reply, prose=False)
        return self.tagged.errors(reply) if answer is None else errors_in(self.output, self._text(answer))

    def write(self, values: Values) -> str:
        return f"\\boxed{{{self.output.spell(values[self.output.name])}}}"

    def _text(self, answer: str) -> str:
        if isinstance(self.output, Text) and answer != "...":
            return Verbatim(without_text_command(answer) or answer)
        return answer
