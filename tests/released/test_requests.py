"""For the same seeds and shares, the engines receive the same requests as they did at 34e5aeb, before the redesign.

For each scenario `requests.json` holds the number of requests, the answers, and three digests: of the request bodies
in any order, of the outcomes (answers, notes, why it stopped), and of the steps or the stored requests' keys.
It was recorded from the repository's root with:

    mkdir /tmp/old && git archive 34e5aeb rrs_program | tar -x -C /tmp/old
    PYTHONPATH=/tmp/old:. python -P -m tests.released.test_requests --record --jitter

To see a mismatch, dump both sides and compare the folders. Words after the options choose scenarios by name.

    PYTHONPATH=/tmp/old:. python -P -m tests.released.test_requests --dump /tmp/was sglang/thinking
    PYTHONPATH=. python -P -m tests.released.test_requests --dump /tmp/now sglang/thinking

A scenario must not depend on which reply comes first; `--jitter` delays replies at random to show one that does.
So adaptive mode has few votes, or a verifier that passes one answer only, which keeps one branch in flight.
"""

import argparse
import asyncio
import hashlib
import json
import logging
import random
import tempfile
import warnings
from contextlib import ExitStack, chdir, contextmanager
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import dspy
import pytest
from transformers import AutoTokenizer

import rrs_program
from rrs_program import Check, RRSError, RRSModule, connect, evaluate
from rrs_program.reflect.confidence import UNKNOWN
from rrs_program.settings import PAPER_SHARES
from tests.released.replies import LOOP, make_tokenizers, reply_to, sampled_by
from tests.scripted import Scripted
from tests.servers import MODEL

RECORDED = Path(__file__).with_name("requests.json")
ENGINES = ("sglang", "litellm", "litellm-chat")
MODELS = {"plain": MODEL, "thinking": "tiny-thinking", "hybrid": "tiny-hybrid"}
PROBLEMS = ["What is 1 + 1?", "Is </think> a tag, <|im_end|> a token, or [REVISE] a word? Count them.", "Find x.\n"]
METHODS = ["base", "base-forced", "cod", "chain-of-draft", "critique-only", "direct-revision", "rrs", "rrs-adaptive"]
STEP = ("phase", "cue", "text", "prompt_tokens", "completion_tokens", "reusable_tokens", "finish_reason", "forced")
RESULT = ("problem_id", "sample", "method", "variant", "answer", "initial_answer", "correct", "status", "tokens")
RESULT += ("stopped", "finish_reason", "draft_cut_off", "draft_digest", "critique_sound")


def is_three(inputs, prediction):
    return Check(prediction.answer == "3", f"{prediction.answer} was tried.")


def module_with(signature="problem -> answer", **options):
    return RRSModule(signature, **{"budget": 240, "shares": PAPER_SHARES} | options)


def noted(notes):
    return sorted(note for note in notes if note != UNKNOWN)


def solved(module, problems=PROBLEMS, **inputs):
    outcomes, steps = [], []
    for problem in problems:
        try:
            found = module(problem=problem, **inputs).reflection
        except RRSError as error:
            outcomes.append({"answer": None, "error": str(error)})
            continue
        names = ("answer", "initial_answer", "changed", "critique", "stopped", "draft_cut_off", "passed", "tokens")
        votes = [[b.round, b.fork, b.kind, b.answer, b.critique, b.sound, b.passed] for b in found.branches]
        outcomes.append({name: getattr(found, name) for name in names} | {"notes": noted(found.notes), "votes": votes})
        steps.append([{name: getattr(step, name) for name in ("round", "fork", *STEP)} for step in found.steps])
    return outcomes, steps


def cycle(signature="problem -> answer", **options):
    return lambda server: solved(module_with(signature, **options))


def adaptive(server):
    """Two branches run at once, and both are always needed. Which of them speaks for an answer is left to chance."""
    outcomes, steps = solved(module_with(adaptive=True, max_votes=4))
    unsettled = [{"critique": None} | ({"answer": None} if o["initial_answer"] is None else {}) for o in outcomes]
    return [outcome | blank for outcome, blank in zip(outcomes, unsettled, strict=True)], steps


def with_demos(server):
    module = module_with()
    module.initial.demos = [
        dspy.Example(problem="What is 2 + 2?", answer="4"),
        dspy.Example(problem="What is 3 + 3?", draft="Twice 3. \\boxed{6}", initial_answer="6"),
        dspy.Example(unrelated="x"),
    ]
    module.critique.demos = [dspy.Example(problem="p", draft="d", critique="The sign is wrong.")]
    module.revise.demos = [dspy.Example(problem="p", draft="d", critique="c", revision="Mended. \\boxed{5}")]
    return solved(module)


def with_bare_markers(server):
    module = module_with(placement="inline")
    for predictor in module.predictors():
        predictor.signature = predictor.signature.with_instructions("")
    return solved(module)


def with_config(server):
    module = module_with(forks=2)
    module.initial.update_config(temperature=0.9, seed=5)
    module.critique.update_config(max_tokens=12, top_p=0.5)
    module.revise.update_config(rollout_id=3, presence_penalty=0.5)
    return solved(module)


def with_own_lm(server):
    module = module_with()
    module.set_lm(dspy.settings.lm.copy(temperature=0.1, max_tokens=70, seed=9))
    return solved(module)


def phases_alone(server):
    module = module_with()
    calls = [
        module.initial(problem=PROBLEMS[0], config={"max_tokens": 300}),
        module.critique(problem=PROBLEMS[1], draft="It is \\boxed{1}.</think>"),
        module.revise(problem=PROBLEMS[0], draft="It is \\boxed{1}.", critique="Too low.", config={"temperature": 1}),
    ]
    return [{"answer": None} | dict(call.items()) for call in calls], []


def refined(server):
    phases, advice = server.script, {"initial": "Read it twice.", "critique": "Count again.", "revise": "N/A"}

    def script(ask):
        if "program_code" not in ask.prompt:
            return phases(ask)
        server.asks.remove(ask)  # Refine's own request quotes the module's source.
        return f"[[ ## discussion ## ]]\nd\n\n[[ ## advice ## ]]\n{json.dumps(advice)}\n\n[[ ## completed ## ]]"

    def reward(inputs, prediction):
        return 0.0

    server.script = script
    with dspy.context(adapter=dspy.ChatAdapter()):
        found = solved(dspy.Refine(module_with(), N=2, reward_fn=reward, threshold=1.0), PROBLEMS[:1])
    assert any("Count again." in ask.prompt for ask in server.asks)
    return found


def long_draft(text):
    """A reply of several legs. Without a stream, a loop is looked for after each."""

    def play(server):
        phases = server.script
        server.script = lambda ask: text if ask.phase == "initial" and not ask.forced else phases(ask)
        return solved(module_with(budget=4000), PROBLEMS[:1])

    return play


def evaluated(methods, **options):
    def play(server):
        examples = [dspy.Example(problem=problem, gold="2") for problem in PROBLEMS[:2]]
        chosen = [method() if callable(method) else method for method in methods]
        with tempfile.TemporaryDirectory() as out:
            given = {"budget": 240, "shares": PAPER_SHARES, "max_votes": 3, "seed": 4} | options
            evaluate(examples, out, methods=chosen, track=False, progress=False, **given)
            results, requests = (
                [json.loads(line) for line in Path(out, name).read_bytes().splitlines()]
                for name in ("results.jsonl", "transcripts.jsonl")
            )
        results.sort(key=lambda result: [str(result[name]) for name in RESULT[:4]])
        outcomes = [{name: result[name] for name in RESULT} | {"notes": noted(result["notes"])} for result in results]
        used = [[[s["key"], s["characters"], s["completion_tokens"]] for s in result["steps"]] for result in results]
        return outcomes, [sorted([r["problem_id"], r["sample"], r["key"], r["text"]] for r in requests), used]

    return play


EVERYWHERE = {
    "default": cycle(),
    "inline": cycle(placement="inline", reopen_thinking=False, budget=400),
    "inline-reopened": cycle(placement="inline", reopen_thinking=True, budget=600, shares=(2, 1, 1)),
    "turn-reopened": cycle(placement="turn", reopen_thinking=True, shares=(1, 1, 1)),
    "tight": cycle(budget=40),
    "forks": cycle(forks=3, focus=True),
    "rounds": cycle(rounds=3, budget=500, shares=(1, 1, 2)),
    "adaptive": adaptive,
    "system": cycle(system="Be exact."),
    "demos": with_demos,
    "alone": phases_alone,
}
ON_EACH_ENGINE = {
    "tiny": cycle(budget=16),
    "roomy": cycle(budget=2000),
    "critique-only": cycle(cycle="critique-only", forks=2),
    "direct-revision": cycle(cycle="direct-revision", focus="logic", verifier=is_three, rounds=2),
    "total": cycle(forks=4, total_budget=260, focus=["omissions", "Mind the units."]),
    "total-spent": cycle(forks=8, budget=64, total_budget=64),
    "total-rounds": cycle(forks=2, rounds=2, total_budget=300),
    "verifier": cycle(forks=2, rounds=2, verifier=is_three),
    "same": cycle(forks=3, same=lambda one, other: one[:1] in "12" and other[:1] in "12"),
    "adaptive-verifier": cycle(adaptive=True, max_votes=6, verifier=is_three),
    "adaptive-total": cycle(adaptive=True, max_votes=8, verifier=lambda *_: False, total_budget=520),
    "adaptive-rounds": cycle(adaptive=True, max_votes=3, rounds=2, placement="inline", budget=400),
    "typed": None,  # Typed outputs are asked for otherwise in format 3. A place here picks a scenario's model.
    "code": cycle("problem -> program: dspy.Code", budget=300),
    "tagged": None,
    "bare": with_bare_markers,
    "config": with_config,
    "own-lm": with_own_lm,
    "refine": refined,
}


def scenarios():
    """By name: the engine, the model, the options of the server and of `connect`, and what to play."""
    found = {}

    def add(engine, model, name, play, server=None, **lm):
        found[f"{engine}/{model}/{name}"] = (engine, model, server or {}, {"seed": 1} | lm, play)

    for engine in ENGINES:
        for model in MODELS:
            for name, play in EVERYWHERE.items():
                add(engine, model, name, play)
            thinking = ["s1", "alpha1"] if model != "plain" and engine != "litellm-chat" else []
            add(engine, model, "evaluate", evaluated([*METHODS, "vote", *thinking], samples=1 + (engine == "sglang")))
        for number, (name, play) in enumerate(ON_EACH_ENGINE.items()):
            if play is None:
                continue
            for model in ("plain", "thinking") if engine == "sglang" else [list(MODELS)[(number + len(engine)) % 3]]:
                add(engine, model, name, play)
        for model, context in (("plain", 100), ("plain", 300), ("thinking", 200)):
            add(engine, model, f"context-{context}", cycle(budget=1000, rounds=2), {"context": context})
        add(engine, "plain", "unseeded", cycle(forks=4), seed=None)
        add(engine, "plain", "sampling", cycle(), temperature=0.2, top_p=0.8, frequency_penalty=0.1)
        add(engine, "hybrid", "switched-off", cycle(), thinking=False)
        add(engine, "hybrid", "template-args", cycle(system="/no_think"), template_args={"persona": "A tutor."})
        forked = {"forks": 2, "total_budget": 600, "placement": "inline", "reopen_thinking": True}
        add(engine, "thinking", "evaluate-forks", evaluated(["rrs", "vote", "base"], **forked))
        mine = evaluated(["base", lambda: ("mine", module_with(rounds=2))], system="Be exact.", seed=None)
        add(engine, "plain", "evaluate-own", mine, seed=None)
    for engine in ENGINES[:2]:
        add(engine, "thinking", "evaluate-roomy", evaluated(["base", "s1", "alpha1"], budget=900, samples=2))
        add(engine, "thinking", "evaluate-tight", evaluated(["base", "base-forced", "s1", "alpha1"], budget=48))
        counting = " ".join(map(str, range(900)))
        add(engine, "plain", "legs", long_draft(counting), {"version": "0.5.0"})
        add(engine, "plain", "legs-loop", long_draft(LOOP * 300), {"version": "0.5.0"})
    add("sglang", "hybrid", "evaluate-switched-off", evaluated(["base", "rrs"]), thinking=False)
    return found


SCENARIOS = scenarios()


@contextmanager
def stage(jitter=False):
    """Gives `observe(name)`, which plays a scenario. Servers and LMs are kept between scenarios."""
    servers, lms, load_once = {}, {}, cache(AutoTokenizer.from_pretrained)

    async def script(name, thinks, ask):
        await asyncio.sleep(random.uniform(0, 0.03) if jitter else 0)
        return reply_to(ask, thinks, name)

    def observe(name):
        engine, model, served, options, play = SCENARIOS[name]
        with chdir(folder), warnings.catch_warnings(action="ignore"):
            if (where := repr((model, served))) not in servers:
                servers[where] = stack.enter_context(Scripted(model=MODELS[model], **served))
            server = servers[where]
            if (how := repr((where, engine, options))) not in lms:
                with patch.object(AutoTokenizer, "from_pretrained", load_once):  # Or loading takes half the time.
                    lms[how] = connect(url=server.url, engine=engine, **options)
            server.script = partial(script, name, model != "plain" and options.get("thinking", True))
            server.asks.clear()
            with dspy.context(lm=lms[how]):
                outcomes, steps = play(server)
        requests = [{"prompt": ask.prompt, "path": ask.path, "body": sampled_by(ask)} for ask in server.asks]
        return json.loads(_text({"requests": sorted(requests, key=_text), "outcomes": outcomes, "steps": steps}))

    with ExitStack() as stack:
        make_tokenizers(folder := Path(stack.enter_context(tempfile.TemporaryDirectory())))
        yield observe


def _text(value, **options):
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str, **options)


def digested(seen):
    digests = {name: hashlib.sha256(_text(part).encode()).hexdigest()[:10] for name, part in seen.items()}
    answers = " ".join("-" if (a := outcome["answer"]) is None else str(a)[:8] for outcome in seen["outcomes"])
    return {"count": len(seen["requests"]), "answers": answers} | digests


@pytest.fixture(scope="module")
def observe():
    with stage() as observe:
        yield observe


@pytest.mark.server
@pytest.mark.xdist_group("requests")
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_requests_and_their_outcome_are_as_recorded(name, observe):
    assert digested(observe(name)) == json.loads(RECORDED.read_text(encoding="utf-8"))[name]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--jitter", action="store_true")
    parser.add_argument("--dump", type=Path, metavar="FOLDER")
    parser.add_argument("words", nargs="*")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print("playing", rrs_program.__file__)
    recorded = json.loads(RECORDED.read_text(encoding="utf-8")) if RECORDED.exists() else {}
    with stage(args.jitter) as observe:
        for name in [name for name in SCENARIOS if not args.words or any(word in name for word in args.words)]:
            now, was = digested(seen := observe(name)), recorded.get(name, {})
            if was and now != was:
                print(name, "differs in", *(part for part in now if now[part] != was.get(part)))
            recorded[name] = now
            if args.dump:
                for request in seen["requests"]:  # On one line, for a readable diff.
                    request["body"]["input_ids"] = str(request["body"].get("input_ids", ""))
                args.dump.mkdir(parents=True, exist_ok=True)
                (args.dump / f"{name.replace('/', '.')}.json").write_text(_text(seen, indent=1), encoding="utf-8")
    if args.record:
        lines = ",\n".join(f"{_text(name)}: {_text(recorded[name])}" for name in SCENARIOS if name in recorded)
        RECORDED.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
