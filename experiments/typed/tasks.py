"""Two public sets as typed DSPy programs, with their graders and a test split that no tuning has seen."""

import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import dspy
from pydantic import BaseModel, ConfigDict, Field, create_model

TUNING = {"bfcl": 40, "clapnq": 140}
TEST = 100
LONGEST_PASSAGE = 1200  # Characters. On a CPU, reading the longer ones would take most of the time.
SCALARS = {"string": str, "integer": int, "float": float, "boolean": bool, "any": Any}


@dataclass
class Case:
    id: str
    signature: type[dspy.Signature]
    inputs: dict[str, Any]
    is_right: Callable[[dict[str, Any]], bool]
    """Of the outputs, in JSON's types."""


def load(task: str, folder: Path, split: str) -> list[Case]:
    file, to_case = TASKS[task]
    rows = [json.loads(line) for line in (folder / file).read_text(encoding="utf-8").splitlines()]
    rows = [row for row in rows if len(" ".join(row.get("sentences", ()))) <= LONGEST_PASSAGE]
    random.Random(0).shuffle(rows)
    tuning = TUNING[task]
    splits = {"tune": rows[:tuning], "test": rows[tuning : tuning + TEST]}
    return [to_case(row) for row in splits[split]]


def function_call(row: dict[str, Any]) -> Case:
    (function,) = row["function"]
    fields = {
        "question": (str, dspy.InputField()),
        "arguments": (model_of("Arguments", function["parameters"]), dspy.OutputField()),
    }
    instructions = f"Give the arguments for a call of the function {function['name']}. {function['description']}"
    question = row["question"][0][0]["content"]
    accepted = row["ground_truth"][0][function["name"]]
    return Case(
        row["id"],
        dspy.Signature(fields, instructions),
        {"question": question},
        lambda outputs: has_accepted_values(outputs["arguments"], accepted),
    )


def model_of(name: str, parameters: dict[str, Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for key, about in parameters["properties"].items():
        kind = type_of(key, about)
        options = {"description": about.get("description")}
        if key.startswith("_"):
            options["alias"] = key
        if key in parameters.get("required", ()):
            fields[key.lstrip("_")] = (kind, Field(**options))
        else:
            fields[key.lstrip("_")] = (kind | None, Field(default=None, **options))
    return create_model(name, __config__=ConfigDict(protected_namespaces=()), **fields)


def type_of(name: str, about: dict[str, Any]) -> Any:
    if about["type"] in ("array", "tuple"):
        return list[type_of(name, about["items"])] if "items" in about else list[Any]
    if about["type"] == "dict":
        return model_of(name.title(), about) if about.get("properties") else dict[str, Any]
    if "enum" in about:
        return Literal[tuple(about["enum"])]
    return SCALARS[about["type"]]


def has_accepted_values(given: Any, accepted: dict[str, list[Any]]) -> bool:
    """An empty text among the accepted values means that the parameter may be left out."""
    if not isinstance(given, dict):
        return False
    given = {name: value for name, value in given.items() if value is not None}
    if given.keys() - accepted.keys():
        return False
    return all(any(matches(given.get(name, ""), value) for value in values) for name, values in accepted.items())


def matches(given: Any, gold: Any) -> bool:
    if isinstance(gold, dict):
        return has_accepted_values(given, gold)
    if isinstance(gold, list):
        return isinstance(given, list) and len(given) == len(gold) and all(map(matches, given, gold))
    if isinstance(gold, str):
        return isinstance(given, str) and standard(given) == standard(gold)
    return bool(given == gold)


def standard(text: str) -> str:
    """BFCL compares texts without their case, spaces and some punctuation."""
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')


class Grounded(dspy.Signature):
    """Answer the question from the passage alone. If the passage does not answer it, say so."""

    passage: str = dspy.InputField()
    question: str = dspy.InputField()
    answerable: bool = dspy.OutputField(desc="whether the passage answers the question")
    answer: str = dspy.OutputField()
    citations: list[int] = dspy.OutputField(desc="the numbers of the sentences that support the answer")


def grounded_answer(row: dict[str, Any]) -> Case:
    numbered = list(enumerate(row["sentences"], 1))
    passage = "\n".join([row["title"], *(f"[{number}] {sentence}" for number, sentence in numbered)])
    selected = {sentence for answer in row["answers"] for sentence in answer["selected_sentences"]}
    supporting = {number: sentence for number, sentence in numbered if sentence in selected}
    inputs = {"passage": passage, "question": row["question"]}
    return Case(row["id"], Grounded, inputs, partial(is_grounded, row["answerable"], supporting))


def is_grounded(answerable: bool, supporting: dict[int, str], outputs: dict[str, Any]) -> bool:
    """It declines what cannot be answered. Otherwise it cites a sentence that people selected, and uses its words."""
    if not answerable:
        return not outputs["answerable"]
    cited = " ".join(sentence for number, sentence in supporting.items() if number in outputs["citations"])
    return bool(outputs["answerable"] and words(cited) & words(outputs["answer"]))


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


TASKS = {"bfcl": ("bfcl_simple.jsonl", function_call), "clapnq": ("clapnq.jsonl", grounded_answer)}
