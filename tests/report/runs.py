"""Made-up run folders, for tests only."""

from collections import Counter

from rrs_program.evaluation.runs.records import Arm, Problem, Request, Result, RunInfo, StepRecord
from rrs_program.evaluation.runs.store import Run
from rrs_program.report.contents import Contents
from rrs_program.report.page import write_page


def step(phase="initial", text="It is 4.", tokens=10, key=None, cue="", **fields):
    """A step and its text. Steps of one sample with the same phase and text share a request."""
    key = f"{phase}-{hash(text)}" if key is None else key
    fields = {"prompt_tokens": 20, "finish_reason": "stop", "characters": len(text)} | fields
    return StepRecord(key=key, phase=phase, completion_tokens=tokens, **fields), cue, text


def result(method, problem, correct, *, steps=(), benchmark="sums", sample=0, **fields):
    fields = {
        "status": "error" if correct is None else "ok",
        "tokens": sum(record.completion_tokens for record, _, _ in steps),
    } | fields
    unit = {"benchmark": benchmark, "problem_id": str(problem), "sample": sample}
    requests = [
        Request(**unit, cue=cue, text=text, **record.model_dump(include=set(Request.model_fields)))
        for record, cue, text in steps
        if record.key
    ]
    return Result(**unit, method=method, correct=correct, steps=[s[0] for s in steps], **fields), requests


def write_run(folder, results, *, planned=None, settings=None, problem="What is 2 + 2?", gold="4"):
    """`planned` overrides, by arm and benchmark, the number of results that were asked for."""
    folder.mkdir(parents=True, exist_ok=True)
    arms, problems, keys, stored = {}, {}, set(), set()
    with (folder / "results.jsonl").open("w") as lines, (folder / "transcripts.jsonl").open("w") as transcripts:
        for record, requests in results:
            arms.setdefault((record.method, record.variant), Counter())[record.benchmark] += record.key not in keys
            keys.add(record.key)
            problems[record.benchmark, record.problem_id] = None
            print(record.model_dump_json(), file=lines)
            for request in requests:
                if (name := (*record.key[:3], request.key)) not in stored:
                    stored.add(name)
                    print(request.model_dump_json(), file=transcripts)
    with (folder / "problems.jsonl").open("w") as lines:
        for benchmark, name in problems:
            line = Problem(benchmark=benchmark, problem_id=name, problem=problem, gold=gold)
            print(line.model_dump_json(), file=lines)
    info = RunInfo(
        settings={"model": "made-up", "engine": "sglang", "budget": 512} | (settings or {}),
        arms=[Arm(method=method, variant=variant, planned=counts) for (method, variant), counts in arms.items()],
    )
    for arm in info.arms:
        arm.planned |= (planned or {}).get(arm.name, {})
    (folder / "run.json").write_text(info.model_dump_json())
    return Run(folder)


HOSTILE = (
    "</script><script>window.hacked=1</script><img src=x onerror=window.hacked=1><!--"
    '\x1b[2J\u202e[bold red]x[/] :smile: | a |\n*b* `c` [d](http://127.0.0.1/e) $f^$ "{{ g }}" 漢'
)


def hostile_run(folder):
    """Every field that a user or a model writes holds markup of every kind."""
    text = f"<think>{HOSTILE}</think>{HOSTILE}"
    steps = [step(phase, text, cue=HOSTILE, model=HOSTILE + phase) for phase in ("initial", "critique")]
    steps.append(step("revise", f"```html\n{HOSTILE}\n```\n\\(\\href{{javascript:alert(1)}}{{x}}\\)", forced=True))
    texts = dict.fromkeys(["benchmark", "answer", "initial_answer", "grade", "stopped"], HOSTILE)
    results = [
        result("rrs", HOSTILE, True, variant=HOSTILE, steps=steps, initial_correct=False, notes=[HOSTILE], **texts),
        result("base-forced", HOSTILE, False, steps=steps[:1], **texts),
        result(HOSTILE, HOSTILE, None, error=HOSTILE, benchmark=HOSTILE),
    ]
    return write_run(folder, results, settings={"model": HOSTILE, HOSTILE: HOSTILE}, problem=HOSTILE, gold=HOSTILE)


WRITER, CRITIC = "sglang/maker/writer-1.5B", "openai/critic:latest"


def critic_run(folder, critic=CRITIC):
    """Two problems, whose critiques are by `critic`. The second needs none."""
    draft = step(tokens=1000, model=WRITER)
    later = [step("critique", "A slip.", 60, model=critic), step("revise", "It is 5.", 400, model=WRITER)]
    results = [result("rrs", 0, True, steps=[draft, *later]), result("rrs", 1, True, steps=[draft])]
    return write_run(folder, results + [result("base-forced", problem, False, steps=[draft]) for problem in (0, 1)])


def plain_run(folder, model="made-up"):
    """Two benchmarks of 20 problems. In each, rrs fixes problems 0 to 5, breaks 19 and fails on 18."""
    draft = step(text="Let me add. 😀</think>It costs $5 and $10, so $x^2$ is \\boxed{4}.", cue="Sum?<think>\n")
    cut = step(text="Let me", cue="Sum?<think>\n", finish_reason="length")
    forced = step(text="5}", cue="\n</think>\n\n\\boxed{", forced=True)
    later = [
        step("critique", "Line 2 is \\(\\frac{1\\) wrong.", cue="[CRITIQUE]", cached_tokens=19, reusable_tokens=19),
        step("revise", "😀 Mended:\n```python\ndef f():\n    return 4\n```\nDone.", cue="[REVISE]"),
        step("critique", "Fine.", fork=1),
        step("revise", key="", fork=1, finish_reason="aborted"),
        step("critique", "Still fine.", round=1),
    ]
    results = []
    for benchmark in ("sums", "products"):
        for problem in range(20):
            first, last = problem >= 10, {18: None, 19: False}.get(problem, problem >= 10 or problem < 6)
            steps = [cut, forced] if problem == 7 else [draft]
            fields = {"benchmark": benchmark, "draft_cut_off": problem == 7, "answer": "4"}
            results += [result(method, problem, first, steps=steps, **fields) for method in ("base", "base-forced")]
            fields |= {"initial_correct": first, "initial_answer": "5", "critique_sound": first}
            results.append(result("direct-revision", problem, first, steps=[*steps, later[1]], **fields))
            error = "the server timed out" if last is None else None
            results.append(result("rrs", problem, last, steps=steps + later, error=error, **fields))
    return write_run(folder, results, settings={"model": model})


def build(*runs, megabytes=150):
    path = runs[0].folder / "report.html"
    write_page(Contents([run.folder for run in runs]), path, megabytes)
    return path
