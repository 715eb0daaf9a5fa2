"""`rrs solve`: one problem, streamed by phase."""

import json
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rrs_program.cli import task_options
from rrs_program.cli.model_options import AsJson, ModelFlags, StrategyFlags, Variant
from rrs_program.cli.terminal import out, plain
from rrs_program.errors import InputError, RulesBroken
from rrs_program.transcript import as_text, title

if TYPE_CHECKING:
    from rrs_program.reflection import Reflection


@dataclass
class SolveFlags(StrategyFlags):
    adaptive: Annotated[bool | None, Option(help="Spend tokens only while the answer is in doubt.")] = None


def solve(
    problem: Annotated[str, Argument(metavar="PROBLEM", help="The problem; - reads standard input.")],
    models: ModelFlags,
    flags: SolveFlags,
    auto: Annotated[bool, Option("--auto", help="Take the strategy that measured best, and say which.")] = False,
    variant: Variant = None,
    code: Annotated[bool, Option("--code", help="Ask for a Python program, not a boxed answer.")] = False,
    signature: Annotated[
        str | None,
        Option(metavar="TEXT", help='With one input, as "request -> poem". With --rule: "problem -> response".'),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draft, criticise and revise one problem."""
    if problem == "-":
        try:
            problem = sys.stdin.buffer.read().decode("utf-8-sig").strip()
        except UnicodeDecodeError as error:
            raise InputError(f"standard input is not UTF-8, near byte {error.start}") from None
    if not problem.strip():
        raise InputError("the problem is empty")
    cycle = flags.options()

    import dspy

    from rrs_program import background
    from rrs_program.integrations.loading import load_variant

    module = load_variant(variant, _signature(signature, code, "rules" in cycle), **cycle)
    name, *others = module.task.inputs
    if others:
        raise InputError("rrs solve has one PROBLEM, so its signature can have only one input")
    lms = models.connect()
    if "critic_lm" in lms:
        module.critique.lm = lms["critic_lm"]
    if auto:
        module = module.made_auto(**cycle)
        if not as_json:
            out.out(module.plan, style="dim")
    broken = None
    with dspy.context(lm=lms["lm"], send_stream=None if as_json else _Screen()):
        try:
            reflection = background.run(module.acall(**{name: problem})).reflection
        except RulesBroken as error:
            broken, reflection = error, error.best.reflection
    if as_json:
        print(json.dumps(reflection.toDict() | ({"plan": module.plan} if auto else {})))
    else:
        _summarise(reflection)
    if broken:
        raise broken


def _signature(given: str | None, code: bool, has_rules: bool) -> Any:
    from rrs_program.tasks import CODE, MATHEMATICS

    if given and code:
        raise InputError("--code stands for a signature: give either it or --signature")
    if given:
        return task_options.signature(given)
    if code:
        return CODE.signature
    return "problem -> response" if has_rules else MATHEMATICS.signature


class _Screen:
    """Shows the first branch as it is written. The others would interleave with it, and are summed up after."""

    def __init__(self) -> None:
        self.at: tuple[Any, ...] = ()

    async def send(self, chunk: Any) -> None:
        if not isinstance(chunk, dict) or not chunk["foreground"]:
            return
        at = (chunk["round"], chunk["fork"], chunk["phase"], chunk["step"])
        if at[:3] != self.at[:3]:
            if self.at:
                out.print()
            out.rule(title(chunk["phase"], round=chunk["round"]), align="left")
        if chunk["findings"] and at[:3] != self.at[:3]:
            out.out(plain("\n".join(chunk["findings"])), end="", style="dim")
        elif at != self.at and (self.at or chunk["step"]):
            out.out(plain(chunk["cue"] if chunk["step"] else chunk["cue"].lstrip()), end="", style="dim")
        self.at = at
        delta = chunk["choices"][0]["delta"]
        out.out(plain(delta.get("reasoning_content") or delta.get("content") or ""), end="")


def _summarise(reflection: "Reflection") -> None:
    from rrs_program.search.confidence import UNKNOWN

    def shown(answer: Any) -> str:
        text = as_text(answer) or "(none)"
        return f"\n{text}" if "\n" in text else text

    out.print()
    for branch in reflection.branches:
        if branch.kind == "program" and branch.critique:
            out.rule("Program", align="left")
            out.out(plain(branch.critique))
    out.rule("Result", align="left")
    lines = [f"Note: {note}." for note in reflection.notes if note != UNKNOWN]
    lines += [f"Rule {line}" for line in reflection.checks_in_words]
    if len(reflection.branches) > 1 and not reflection.checks:
        for branch in reflection.branches:
            said = "failed" if branch.error else shown(branch.answer)
            lines.append(f"Round {branch.round + 1}, fork {branch.fork + 1} ({branch.kind}): {said}")
    prompts = sum(step.prompt_tokens for step in reflection.steps)
    counted = any(step.cached_tokens is not None for step in reflection.steps)
    cached = (
        f"{reflection.cached_tokens:,} of {prompts:,} prompt tokens cached" if counted else "no count of cached ones"
    )
    lines += [
        f"Initial answer (A0): {shown(reflection.initial_answer)}",
        f"Final answer (A1):   {shown(reflection.answer)}",
        f"{'Changed' if reflection.changed else 'Unchanged'}; {reflection.stopped}.",
        *([] if reflection.confidence is None else [f"Confidence: {reflection.confidence:.2f}."]),
        f"Tokens: {reflection.tokens:,} generated, {cached}.",
    ]
    if len(reflection.tokens_by_model) > 1:
        lines += [f"  {model}: {tokens:,} generated" for model, tokens in reflection.tokens_by_model.items()]
    out.out(plain("\n".join(lines)))
