"""The time from an IFEval prompt to a checked answer, beside peers with the same checks, on the same engine.

Each has three attempts. It needs `instructor`.
"""

import logging
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from statistics import fmean, median
from typing import Any, NamedTuple

import dspy
import instructor
from dspy import lm15
from dspy.utils.exceptions import AdapterParseError
from instructor.core import InstructorRetryException
from openai.types.chat import ChatCompletion
from pydantic import BaseModel, field_validator

from experiments.rules import ifeval
from experiments.rules.cases import Case
from experiments.rules.methods import module_for
from experiments.speed.bench import loaded
from rrs_program import Check

ATTEMPTS = 3
Method = Callable[[Case], str | None]


class Outcome(NamedTuple):
    seconds: float
    right: bool


def findings(case: Case, response: str) -> list[str]:
    results = [rule(case.inputs, dspy.Prediction(response=response)) for rule in case.rules]
    checks = [Check(*result) if isinstance(result, tuple) else result for result in results]
    return [check.feedback for check in checks if not check]


def with_rrs(method: str, case: Case) -> str | None:
    return module_for(method, case)(**case.inputs).response


def with_refine(case: Case) -> str | None:
    def reward(inputs: dict[str, Any], prediction: dspy.Prediction) -> float:
        return float(not findings(case, prediction.response))

    program = dspy.Refine(dspy.Predict(case.signature), N=ATTEMPTS, reward_fn=reward, threshold=1.0)
    with suppress(AdapterParseError):
        return getattr(program(**case.inputs), "response", None)
    return None


def with_instructor(case: Case) -> str | None:
    class Reply(BaseModel):
        response: str

        @field_validator("response")
        @classmethod
        def holds_to_the_rules(cls, response: str) -> str:
            if found := findings(case, response):
                raise ValueError(" ".join(found))
            return response

    create = instructor.patch(create=complete, mode=instructor.Mode.MD_JSON)
    messages = [{"role": "user", "content": case.inputs["prompt"]}]
    try:
        reply = create(response_model=Reply, messages=messages, max_retries=ATTEMPTS - 1, strict=False)
    except InstructorRetryException as error:
        if error.n_attempts < ATTEMPTS:  # Then the fault is not the model's.
            raise
        return None
    return str(reply.response)


def complete(messages: list[dict[str, Any]], **options: Any) -> ChatCompletion:
    """The engine, as Instructor expects a client."""
    system, *turns = messages
    lm = dspy.settings.lm
    request = lm15.Request(
        model=lm.model,
        system=system["content"],
        messages=[getattr(lm15.Message, turn["role"])(turn["content"]) for turn in turns],
        config=lm15.Config(**{name: lm.kwargs[name] for name in ("max_tokens", "temperature", "top_p", "seed")}),
    )
    text = lm(request).text
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    return ChatCompletion(id="", created=0, model="", object="chat.completion", choices=[choice])


METHODS: dict[str, Method] = {
    "one draft": partial(with_rrs, "draft"),
    "RRS": partial(with_rrs, "rules"),
    "Instructor": with_instructor,
    "dspy.Refine": with_refine,
}


def attempt(method: Method, lm: dspy.LM, case: Case) -> Outcome:
    start = time.perf_counter()
    with dspy.context(lm=lm):
        response = method(case)
    seconds = time.perf_counter() - start
    return Outcome(seconds, bool(response) and case.is_right({"response": response}))


def measure(options: Namespace) -> Iterator[str]:
    if not options.tasks:
        raise SystemExit("the row `checked` needs --tasks FOLDER")
    logging.getLogger("instructor").setLevel(logging.CRITICAL)
    bench = loaded()
    cases = ifeval.load(options.tasks, "test")[: options.problems]
    for name, method in METHODS.items():
        bench.forget()
        lm = bench.lm.copy(max_tokens=cases[0].budget) if name in ("Instructor", "dspy.Refine") else bench.lm
        with bench.counted() as counts, ThreadPoolExecutor(options.users) as pool:
            outcomes = list(pool.map(partial(attempt, method, lm), cases))
        seconds = [outcome.seconds for outcome in outcomes]
        right = sum(outcome.right for outcome in outcomes)
        means = ", ".join(f"{count / len(cases):.1f} {what}" for what, count in counts.items())
        times = f"median {median(seconds):.1f} s; in the mean {fmean(seconds):.1f} s"
        yield f"{name}: {right} of {len(cases)} right; {times}, {means}"
