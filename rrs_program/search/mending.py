"""The work of the moves that mend only the break."""

from collections.abc import Sequence

from rrs_program import background
from rrs_program.rules.checking import finding
from rrs_program.rules.rule import Rule
from rrs_program.search.phases import Phases
from rrs_program.tasks import Values
from rrs_program.tasks.paths import is_within, parts_at, replaced
from rrs_program.transcript import evolve, excerpt
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.offences import SMALL_WORDS, Offence, first_offence
from rrs_program.writing.rewind import Rewind

_LONGEST = 3000
_SHOWN = 60
_MOST_SAMPLES = 4
_MOST_PARTS = 8


def offence_in(candidate: Candidate, *, may_resample: bool) -> Offence | None:
    """Where to cut its last reply. To avoid a small word, the sentence is first sampled anew a few times."""
    if candidate.form is None or candidate.phase == "critique":
        return None
    rules = {name: candidate.call.rules[name] for name in candidate.broken if name in candidate.call.rules}
    reply = candidate.transcript.messages[-1].text
    offence = first_offence(rules, candidate.form, reply, is_whole=True)
    if offence and _is_kept(candidate, offence.rule.on or ""):
        return None
    if offence and may_resample and SMALL_WORDS.fullmatch(offence.word):
        earlier = offence.at_start_of_sentence(reply)
        if candidate.cuts.count(earlier.sound) < _MOST_SAMPLES:
            return earlier
    return offence


async def rewind(phases: Phases, faulty: Candidate, offence: Offence, start: Candidate) -> Candidate:
    last_words = faulty.transcript.messages[-1].text[: offence.span.start + offence.sound][-_SHOWN:]
    start = evolve(start, remarks=(finding(offence.name, faulty.checks[offence.name]), f"... {last_words}"))
    start = evolve(start, cuts=(*faulty.cuts, offence.sound))
    return await Rewind(faulty, offence).extend(start, **phases.options_for(phases.repair, start))


async def edited_values(candidate: Candidate) -> Values | None:
    """None if no edit changes anything."""
    if candidate.values is None or not candidate.broken:
        return None
    rules = [rule for rule in candidate.call.rules.values() if isinstance(rule, Rule) and rule.edit]
    if not rules:
        return None
    values = await background.in_thread(_edit, candidate, sorted(rules, key=lambda rule: rule.edit_order))
    return None if values == candidate.values else values


def _edit(candidate: Candidate, rules: Sequence[Rule]) -> Values:
    """A rule that held is applied too, if an earlier edit has broken it."""
    values = candidate.values or {}
    for rule in rules:
        for path in rule.faults(candidate.call.inputs, values, rule.on or ""):
            text = parts_at(values, path).get(path)
            if rule.edit and type(text) is str and not _is_kept(candidate, path):
                values = replaced(values, path, rule.edit(text))
    return values


async def edit(values: Values, start: Candidate) -> Candidate:
    return await evolve(start, phase="edit").amended(values)


def faulty_parts(candidate: Candidate) -> list[str]:
    """Empty if that is the whole answer, or is not known."""
    values, outputs = candidate.values, candidate.call.task.outputs
    blamed = [candidate.checks[name].at for name in candidate.broken]
    if values is None or not all(blamed) or outputs.keys() != values.keys():
        return []
    return distinct_parts(candidate, [path for paths in blamed for path in paths])


def distinct_parts(candidate: Candidate, paths: Sequence[str]) -> list[str]:
    """Those that exist and are not kept, with none inside another. Empty if that is all of the answer."""
    found = [place for path in paths for place in parts_at(candidate.values, path)]
    if len(found) > _MOST_PARTS:
        found = [place.partition(".")[0] for place in found]
    found = [place for place in dict.fromkeys(found) if not _is_kept(candidate, place)]
    parts = [place for place in found if not any(place.startswith(f"{other}.") for other in found)]
    return [] if set(parts) == set(candidate.call.task.outputs) else parts


def findings_on(candidate: Candidate) -> str:
    """What failed, and then what else the answer has to hold to, as a new one might break that."""
    lines = [finding(name, candidate.checks[name]) for name in candidate.broken]
    if not candidate.answered:
        lines = [*candidate.errors]
        if candidate.cut_off and not candidate.halted:
            lines.append("It was too long, and was cut off. Be much briefer.")
    for rule in candidate.call.rules.values():
        if isinstance(rule, Rule) and not any(rule.demand in line for line in lines):
            lines.append(rule.demand)
    return excerpt("\n".join(f"- {line}" for line in dict.fromkeys(lines)), _LONGEST)


async def retry(phases: Phases, faulty: Candidate, start: Candidate) -> Candidate:
    form = phases.initial.format(start)
    return await _answer_again(phases, faulty, evolve(start, form=form), "", phases.initial.ask(form))


async def rewrite(phases: Phases, faulty: Candidate, parts: Sequence[str], start: Candidate) -> Candidate:
    task, values = start.call.task, faulty.values or {}
    form, standing = task.parts(values, parts)
    shown = f"The rest of the answer stays:\n{task.format.write(standing)}" if standing else ""
    return await _answer_again(phases, faulty, evolve(start, form=form), shown, form.request_after_legend)


async def _answer_again(phases: Phases, faulty: Candidate, start: Candidate, shown: str, request: str) -> Candidate:
    findings = findings_on(faulty)
    transcript = phases.initial.opened(start, shown, *phases.repair.told(findings), request)
    cued = evolve(start, transcript=transcript, remarks=(findings, ""))
    return await phases.repair.extend(cued, findings=findings, **phases.options_for(phases.repair, start))


def _is_kept(candidate: Candidate, path: str) -> bool:
    return any(is_within(path, kept) for kept in candidate.call.settings.keep)
