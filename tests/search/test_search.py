"""A user's own strategy."""

import asyncio
import contextlib
import json
import re
from pathlib import Path

import dspy
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rrs_program import Check, RRSError, RRSModule, evaluate, load_variant
from rrs_program.evaluation.runs.store import Run
from rrs_program.variants import variant_text
from tests.command import refusal, rrs
from tests.scripted import by_phase, eventually


async def twice_at_most(search):
    best = await search.draft()
    for _ in range(2):
        if best.passed:
            break
        best = await search.reflect(best)
    return best


def is_three(inputs, prediction):
    return Check(prediction.answer == "3", "Not yet.")


def counting(ask):
    """Each revision adds one to the answer."""
    if ask.phase == "critique":
        return "Too small."
    return f"\\boxed{{{1 + ask.prompt.count('[REVISE]')}}}"


def numbered(ask):
    return f"Attempt {ask.sampling['sampling_seed']}. \\boxed{{1}}"


def test_each_reflection_extends_the_cached_transcript_and_is_recorded(scripted):
    server = scripted(counting)
    found = RRSModule(verifier=is_three, strategy=twice_at_most)(problem="p").reflection
    assert (found.initial_answer, found.answer, found.passed) == ("1", "3", True)
    assert found.stopped == "the revision passed the verifier"
    assert [step.title for step in found.steps][-3:] == ["Revision", "Critique, round 2", "Revision, round 2"]
    assert [(branch.round, branch.answer) for branch in found.branches] == [(0, "2"), (1, "3")]
    for before, after in zip(server.asks, server.asks[1:], strict=False):
        held = before.body["input_ids"] + before.output_ids[:-1]
        assert after.body["input_ids"][: len(held)] == held
    assert all("Not yet." in ask.cue for ask in server.phase("critique"))


def test_a_draft_that_passes_costs_one_request(scripted):
    server = scripted(by_phase("\\boxed{3}"))
    found = RRSModule(verifier=is_three, strategy=twice_at_most)(problem="p").reflection
    assert (len(server.asks), found.stopped) == (1, "the draft passed the verifier")


def test_it_is_traced_and_streams(scripted):
    scripted(counting)
    module = RRSModule(verifier=is_three, strategy=twice_at_most)
    with dspy.context(trace=[]):
        module(problem="p")
        assert [entry[0] for entry in dspy.settings.trace] == [module.initial, *[module.critique, module.revise] * 2]
    listeners = [dspy.streaming.StreamListener("answer")]
    *chunks, result = dspy.streamify(module, None, listeners, async_streaming=False)(problem="p")
    *statuses, chunk = chunks
    assert [status.phase for status in statuses] == ["initial", *["critique", "revise"] * 2]
    assert chunk.chunk == result.answer == "3"


def test_it_is_compared_on_the_same_drafts_and_is_part_of_the_run(scripted, tmp_path):
    server = scripted(counting)
    problems = [dspy.Example(problem=f"Problem {n}", gold="3") for n in range(4)]
    options = {"methods": ["base-forced", "rrs", "direct-revision"], "track": False, "progress": False}
    summary = evaluate(problems, tmp_path, verifier=is_three, strategy=twice_at_most, **options)
    right = {(result.method, result.correct) for result in Run(tmp_path).results()}
    assert right == {("base-forced", False), ("rrs", True), ("direct-revision", False)}
    assert len(server.phase("initial")) == 4 and summary.verdict.complete

    async def once(search):
        return await search.reflect(await search.draft())

    for other in (once, None):
        with pytest.raises(RRSError, match="another strategy"):
            evaluate(problems, tmp_path, verifier=is_three, strategy=other, **options)


def test_from_the_command_line(scripted, tmp_path):
    server = scripted(counting)
    (file := tmp_path / "mine.py").write_text(
        "async def twice(search):\n    return await search.reflect(await search.reflect(await search.draft()))\n"
    )
    words = ("solve", "p", "--url", server.url, "--strategy", f"{file}:twice")
    shown = rrs(*words).stdout
    assert "Critique, round 2" in shown and "(A1):   3" in shown
    assert "`forks` is shorthand for another strategy" in refusal(*words, "--forks", 2)


def test_a_saved_module_waits_for_its_strategy(scripted, tmp_path):
    scripted(counting)
    RRSModule(strategy=twice_at_most, budget=500).save(tmp_path / "state.json")
    (bare := RRSModule()).load(tmp_path / "state.json")
    with pytest.raises(RRSError, match="saved with `strategy`"):
        bare(problem="p")
    assert bare.with_options(strategy=twice_at_most)(problem="p").answer == "3"
    assert bare.with_options(strategy=None)(problem="p").answer == "2"


def test_a_strategy_replaces_the_shorthand_of_a_module_or_a_variant(scripted, tmp_path):
    scripted(counting)
    auto = RRSModule.auto()
    (path := tmp_path / "auto.json").write_text(variant_text(auto))
    for module in (auto.with_options(strategy=twice_at_most), load_variant(path, strategy=twice_at_most)):
        assert module(problem="p").answer == "3"
    assert module.made_auto().plan == auto.plan


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: RRSModule(strategy=twice_at_most, rounds=2), "`rounds` is shorthand"),
        (lambda: RRSModule(strategy=twice_at_most).with_options(adaptive=True), "`adaptive` is shorthand"),
        (lambda: RRSModule.auto(strategy=twice_at_most), "auto chooses the strategy"),
        (lambda: RRSModule(strategy="cycle"), "must be an async function"),
        (lambda: RRSModule(strategy=lambda search: None)(problem="p"), "async def"),
        (lambda: RRSModule(strategy=lambda search: asyncio.sleep(0, "4"))(problem="p"), "must return a candidate"),
        (lambda: RRSModule(strategy=lambda search: search.reflect("4"))(problem="p"), "takes a candidate"),
        (lambda: RRSModule(strategy=lambda search: search.vote([]))(problem="p"), "at least one candidate"),
    ],
)
def test_a_misuse_is_named(make, cause):
    with pytest.raises(RRSError, match=cause):
        make()


@pytest.mark.parametrize(
    ("revisions", "answer", "why"),
    [
        (["\\boxed{3}", "\\boxed{4}"], "3", "no later revision passed the verifier"),
        (["\\boxed{3}", ""], "3", "no later revision gave a readable answer"),
    ],
)
def test_no_strategy_gives_up_a_better_answer(scripted, revisions, answer, why):
    async def twice(search):
        return await search.reflect(await search.reflect(await search.draft()))

    scripted(by_phase(revise=revisions, forced=""))
    found = RRSModule(verifier=is_three, strategy=twice)(problem="p").reflection
    assert found.answer == answer and found.stopped.startswith(why)


@pytest.mark.parametrize(
    "options", [{"budget": 64}, {"budget": 64, "total_budget": 64}, {"shares": (7, 1, 2), "budget": 64}]
)
def test_a_loop_that_can_never_succeed_ends_with_the_budget(scripted, options):
    async def forever(search):
        best = await search.draft()
        while not best.passed:
            best = await search.reflect(best)
        return best

    scripted()
    found = RRSModule(verifier=lambda *_: False, strategy=forever, **options)(problem="p").reflection
    assert found.answered and found.tokens <= 64 and found.stopped.startswith("the strategy could not go on")


def in_turn(*answers):
    """Each draft or revision gives the next answer, and then the last one again."""
    left = list(answers)

    def script(ask):
        if ask.phase == "critique":
            return "Wrong."
        answer = left.pop(0) if len(left) > 1 else left[0]
        return f"Attempt {len(left)}. \\boxed{{{answer}}}" if answer else ""

    return script


async def forks_for_ever(search, best):
    while True:
        best = await search.vote(await search.fork(lambda: search.reflect(best), 3))  # noqa: B023


async def revises_for_ever(search, best):
    while search.has_room:
        await search.reflect(best)
    critique = await search.critique(best)
    while True:
        await search.revise(critique)


async def swallows_errors(search, best):
    while True:
        with contextlib.suppress(Exception):
            await search.reflect(best)


async def in_task_groups(search, best):
    while True:
        async with asyncio.TaskGroup() as group:
            group.create_task(search.reflect(best))
            group.create_task(search.reflect(best))


@pytest.mark.parametrize("loop", [forks_for_ever, revises_for_ever, swallows_errors, in_task_groups])
def test_any_loop_ends_once_the_total_budget_is_spent(scripted, loop):
    async def strategy(search):
        await loop(search, await search.draft())

    scripted()
    found = RRSModule(strategy=strategy, budget=100, total_budget=150)(problem="p").reflection
    assert found.answered and found.tokens <= 150 and len(found.notes) < 50
    assert found.stopped.startswith("the strategy could not go on")


def test_a_loop_that_is_ended_gives_the_majority(scripted):
    async def hoard(search):
        for _ in range(3):
            await search.draft()
        last = await search.draft()
        while True:
            last = await search.reflect(last)

    scripted(in_turn(5, 5, 5, 9))
    assert RRSModule(strategy=hoard, budget=64)(problem="p").answer == "9"  # Its revisions vote too.
    scripted(in_turn(5, 5, 5, 9, ""))
    assert RRSModule(strategy=hoard, budget=64)(problem="p").answer == "5"


def test_an_empty_revision_falls_back_on_the_one_before(scripted):
    scripted(in_turn(1, 2, ""))
    found = RRSModule(strategy=twice_at_most)(problem="p").reflection
    assert found.answer == "2" and found.stopped.startswith("no later revision gave a readable answer")


def test_gathered_moves_take_turns_in_a_total_budget_that_holds_only_one(scripted):
    async def gathering(search):
        draft = await search.draft()
        return await search.vote(await asyncio.gather(*(search.reflect(draft) for _ in range(20))))

    scripted(in_turn(1, *[2] * 20))
    found = RRSModule(strategy=gathering, budget=2048, total_budget=2048)(problem="p").reflection
    assert found.stopped == "this answer won the vote by 20 to 0"


def test_a_skipped_move_keeps_the_vote_of_what_it_began_with(scripted):
    async def reflect_on_each(search):
        drafts = [await search.draft() for _ in range(3)]
        search.leave_room_for(rounds=1000)
        ends = [await search.reflect(draft) for draft in [*drafts, drafts[0], drafts[0]]]
        assert all(end.skipped for end in ends)
        return await search.vote(ends)

    scripted(in_turn(1, 2, 2, 2))
    found = RRSModule(strategy=reflect_on_each, budget=100)(problem="p").reflection
    assert (found.answer, found.stopped) == ("2", "this answer won the vote by 2 to 1")


def test_drafts_that_are_alike_all_vote_once_another_shows_that_the_model_samples(scripted):
    async def five(search):
        return await search.vote(await search.fork(search.draft, 5))

    async def script(ask):
        answer = answers.pop(0)
        await asyncio.sleep(0.1 * answer**2)
        return f"\\boxed{{{answer}}}"

    answers = [1, 1, 1, 2, 2]
    scripted(script)
    found = RRSModule(strategy=five)(problem="p").reflection
    assert (found.answer, found.stopped) == ("1", "this answer won the vote by 3 to 2")


def test_a_vote_that_is_ignored_does_not_explain_the_answer(scripted):
    async def stubborn(search):
        drafts = [await search.draft() for _ in range(3)]
        await search.vote(drafts)
        return drafts[0]

    scripted(in_turn(1, 2, 2, 2))
    assert RRSModule(strategy=stubborn)(problem="p").reflection.stopped == "the draft stands"


def test_a_failure_that_is_overcome_is_not_the_reason(scripted, no_backoff):
    async def go_back(search):
        draft = await search.draft()
        failed = await search.reflect(await search.reflect(draft))
        assert failed.skipped
        return await search.reflect(draft)

    answers = in_turn(1, 2, 3)
    scripted(lambda ask: 500 if ask.prompt.count("[CRITIQUE]") > 1 else answers(ask))
    found = RRSModule(strategy=go_back, verifier=is_three)(problem="p").reflection
    assert (found.answer, found.stopped) == ("3", "the revision passed the verifier")


@pytest.mark.parametrize(
    ("move", "cause"),
    [
        (lambda search, draft: search.fork(search.reflect(draft), 3), "a fork takes a function"),
        (lambda search, draft: search.fork(lambda: asyncio.sleep(0), 2), "a fork must return a candidate, not None"),
        (lambda search, draft: search.revise(search.critique(draft)), "write `await` before `critique"),
        (lambda search, draft: search.vote([search.reflect(draft)]), "write `await` before `reflect"),
        (lambda search, draft: search.vote(search.fork(search.draft, 2)), "write `await` before `fork"),
        (lambda search, draft: search.reflect(draft, rival="4"), "`rival` takes a candidate"),
    ],
)
def test_a_slip_in_a_move_is_named(scripted, move, cause):
    async def strategy(search):
        return await move(search, await search.draft())

    scripted()
    with pytest.raises(RRSError, match=cause):
        RRSModule(strategy=strategy)(problem="p")


def test_a_sound_verdict_is_not_revised(scripted):
    async def strategy(search):
        return await search.revise(await search.reflect(await search.draft(), focus=True, verdict=True))

    server = scripted(by_phase("\\boxed{1}", "Verdict: correct"))
    assert RRSModule(strategy=strategy)(problem="p").answer == "1" and not server.phase("revise")


def test_moves_that_are_made_at_once_by_hand_get_seeds_of_their_own(scripted):
    async def by_hand(search):
        drafts = await asyncio.gather(search.draft(), search.draft(), search.draft())
        critique = await search.critique(drafts[0])
        revisions = await asyncio.gather(search.revise(critique), search.revise(critique))
        return await search.vote([*drafts, *revisions])

    server = scripted(numbered, lm={"seed": 0})
    found = RRSModule(strategy=by_hand)(problem="p").reflection
    assert len({ask.sampling["sampling_seed"] for ask in server.asks}) == len(server.asks) == 6
    assert found.stopped == "this answer won the vote by 5 to 0"


def test_a_move_that_is_left_running_is_aborted(scripted):
    async def script(ask):
        if ask.phase == "critique":
            await asyncio.sleep(600)
        return "\\boxed{1}"

    async def hasty(search):
        draft = await search.draft()
        left = asyncio.create_task(search.reflect(draft))
        while len(server.asks) < 2 and not left.done():
            await asyncio.sleep(0.01)
        return draft

    server = scripted(script)
    found = RRSModule(strategy=hasty)(problem="p").reflection
    assert [step.finish_reason for step in found.steps] == ["stop", "aborted"]
    eventually(lambda: server.dropped == 1)


def test_a_program_needs_no_draft_and_can_be_criticised(scripted):
    async def program_first(search):
        return await search.reflect(await search.program())

    server = scripted(by_phase(forced="print(6 * 7)\n```", revise="\\boxed{42}"))
    found = RRSModule(strategy=program_first)(problem="p").reflection
    assert (found.initial_answer, found.answer) == ("42", "42")
    assert [step.title for step in found.steps] == ["Program", "Critique, round 2", "Revision, round 2"]
    assert "print(6 * 7)" in server.asks[1].prompt and "The program gave this:\n42" in server.asks[1].cue


def test_the_request_for_a_program_is_a_predictor(scripted, tmp_path):
    server = scripted(by_phase(forced="print(2)\n```"))
    module = RRSModule(evidence="program")
    assert [name for name, _ in module.named_predictors()] == ["initial", "critique", "revise", "program"]
    module.program.signature = module.program.signature.with_instructions("Use fractions.")
    module.program.demos = [dspy.Example(problem="One?", program="print(1)")]
    module.save(tmp_path / "state.json")
    (loaded := RRSModule()).load(tmp_path / "state.json")
    with dspy.context(trace=[]):
        assert loaded(problem="p").answer == "2"
        predictor, inputs, outputs = dspy.settings.trace[-1]
    assert (predictor, inputs, outputs.program) == (loaded.program, {"problem": "p"}, "print(2)")
    assert server.asks[-1].prompt.count("Use fractions.") == 2 and "print(1)" in server.asks[-1].prompt
    assert loaded.program(problem="p").program == "print(2)"


def test_the_critic_writes_the_program_even_after_set_lm(scripted):
    critic = scripted(by_phase(forced="print(2)\n```"))
    writer = scripted(lm={"temperature": 0.3})
    module = RRSModule(evidence="program")
    module.set_lm(writer.lm)
    module.critique.lm = critic.lm
    assert module(problem="p").answer == "2" and (len(writer.asks), len(critic.asks)) == (1, 1)


def test_each_strategy_has_a_plan_of_its_own():
    options = [{}, {"forks": 4}, {"forks": 4, "focus": True}, {"rounds": 3}, {"adaptive": True}, {"race": 3}]
    options += [{"cycle": "critique-only"}, {"cycle": "direct-revision"}, {"when": "unsure"}, {"evidence": "draft"}]
    plans = [RRSModule(**given).plan for given in [*options, {"shares": (7, 1, 2)}, {"exit_at": 0.99}]]
    assert len(set(plans)) == len(plans) and plans[0] == "Draft. Then criticise and revise."
    assert "4 forks" in plans[1] and "3 rounds" in plans[3]
    assert RRSModule(strategy=twice_at_most).plan == "Follow the strategy twice_at_most."


def test_only_the_shorthand_reads_the_keywords():
    root = Path(__file__).parents[2] / "rrs_program"
    reading = re.compile(r"settings\.(cycle|forks|focus|rounds|adaptive|when|min_confidence|race)\b")
    assert [path.name for path in root.rglob("*.py") if reading.search(path.read_text())] == ["shorthand.py"]


moves = st.recursive(
    st.sampled_from(["draft", "critique", "revise", "reflect"]),
    lambda inner: st.tuples(st.integers(1, 3), st.lists(inner, min_size=1, max_size=2)),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(moves, min_size=1, max_size=4), st.integers(0, 150), st.sampled_from([None, (7, 1, 2)]))
def test_no_strategy_passes_the_budgets(wordy, plan, extra, shares):
    async def play(search, candidate, steps):
        for step in steps:
            if step == "draft":
                candidate = await search.draft()
            elif isinstance(step, str):
                candidate = await getattr(search, step)(candidate)
            else:
                forks = await search.fork(lambda at=candidate, inner=step[1]: play(search, at, inner), step[0])
                candidate = await search.vote(forks, against=candidate)
            assert candidate.tokens <= 80
        return candidate

    async def strategy(search):
        return await play(search, await search.draft(), plan)

    wordy.asks.clear()
    found = RRSModule(strategy=strategy, budget=80, total_budget=80 + extra, shares=shares)(problem="p").reflection
    assert found.answer == "1" and sum(len(ask.output_ids) for ask in wordy.asks) == found.tokens <= 80 + extra
    assert len({json.dumps(ask.body) for ask in wordy.asks}) == len(wordy.asks)


@pytest.fixture
def wordy(scripted):
    return scripted(by_phase(numbered, "word " * 90, "word " * 20 + "\\boxed{1}", "1}"), lm={"seed": 0, "cache": False})
