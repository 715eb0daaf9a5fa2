"""Made-up runs, each with something for the report to show."""

from experiments.made_up_runs import result, step, write_run
from rrs_program.report.contents import Contents
from rrs_program.report.page import write_page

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
