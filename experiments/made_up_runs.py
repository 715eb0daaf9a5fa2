"""Run folders with made-up results, to test and time the report. They are no measurement of any model."""

from collections import Counter

from rrs_program.evaluation.runs.records import Arm, Problem, Request, Result, RunInfo, StepRecord
from rrs_program.evaluation.runs.store import Run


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
