"""Pick a passage's sentences, and then answer from them. Half of the questions have no answer there."""

from pathlib import Path
from typing import Any

import dspy

from experiments.rules import clapnq
from experiments.typed.tasks import is_grounded, words
from rrs_program import with_reflection

TRAINING = 40
SIZES = {"tune": 32, "test": 60}
ATTEMPTS = 3


class Pick(dspy.Signature):
    """Pick the sentences of the passage that answer the question. Pick none if it has no answer."""

    passage: str = dspy.InputField()
    question: str = dspy.InputField()
    numbers: list[int] = dspy.OutputField(desc="the numbers of those sentences")


class Respond(dspy.Signature):
    """Answer the question from the sentences alone. If they do not answer it, say so."""

    sentences: str = dspy.InputField()
    question: str = dspy.InputField()
    answerable: bool = dspy.OutputField(desc="whether the sentences answer the question")
    answer: str = dspy.OutputField()


class PickAndRespond(dspy.Module):
    def __init__(self) -> None:
        self.pick = dspy.Predict(Pick)
        self.respond = dspy.Predict(Respond)

    def forward(self, title: str, sentences: list[str], question: str) -> dspy.Prediction:
        numbered = dict(enumerate(sentences, 1))
        passage = "\n".join([title, *(f"[{number}] {sentence}" for number, sentence in numbered.items())])
        numbers = self.pick(passage=passage, question=question).numbers
        picked = " ".join(sentence for number, sentence in numbered.items() if number in numbers)
        reply = self.respond(sentences=f"{title}: {picked or '(none)'}", question=question)
        return dspy.Prediction(answerable=reply.answerable, answer=reply.answer, citations=numbers, picked=picked)


def numbers_exist(inputs: dict[str, Any], prediction: dspy.Prediction) -> tuple[bool, str]:
    lacking = [number for number in prediction.numbers if f"\n[{number}] " not in inputs["passage"]]
    return not lacking, f"The passage has no sentences with the numbers {lacking}."


def uses_the_sentences(inputs: dict[str, Any], prediction: dspy.Prediction) -> tuple[bool, str]:
    """At least half of the words that an answer adds to the question stand in the sentences."""
    added = stems(prediction.answer) - stems(inputs["question"])
    holds = not prediction.answerable or 2 * len(added & stems(inputs["sentences"])) >= len(added)
    return holds, (
        "The answer says things that the sentences do not. If they answer the question, answer in their words. "
        "If they do not, `answerable` is False."
    )


def stems(text: str) -> set[str]:
    return {word[:5] for word in words(text) if len(word) > 3 or word.isdigit()}


def refined(program: PickAndRespond) -> PickAndRespond:
    """Each stage in a `dspy.Refine`, with the same check."""

    def picks_well(inputs: dict[str, Any], prediction: dspy.Prediction) -> float:
        """Every number is that of a sentence of the passage."""
        return float(numbers_exist(inputs, prediction)[0])

    def responds_well(inputs: dict[str, Any], prediction: dspy.Prediction) -> float:
        """If the sentences answer the question, the answer is in their words. If not, `answerable` is False."""
        return float(uses_the_sentences(inputs, prediction)[0])

    twin = program.deepcopy()
    twin.pick = dspy.Refine(twin.pick, ATTEMPTS, picks_well, threshold=1.0)
    twin.respond = dspy.Refine(twin.respond, ATTEMPTS, responds_well, threshold=1.0)
    return twin


class Declining(dspy.Module):
    """The cheapest use of the second check: where it fails, say that there is no answer."""

    def __init__(self, respond: dspy.Predict):
        self.respond = respond

    def forward(self, **inputs: Any) -> dspy.Prediction:
        reply = self.respond(**inputs)
        holds, _ = uses_the_sentences(inputs, reply)
        return reply if holds else dspy.Prediction(answerable=False, answer="")


def declining(program: PickAndRespond) -> PickAndRespond:
    twin = program.deepcopy()
    twin.respond = Declining(twin.respond)
    return twin


def comparison(folder: Path, split: str, out: Path) -> dict[str, Any]:
    """The arguments of `evaluate`."""
    plain = compiled(examples(folder, "tune")[:TRAINING], out / "pipeline.json")
    problems = examples(folder, split)[TRAINING if split == "tune" else 0 :]
    return {
        "problems": problems[: SIZES[split]],
        "signature": "title, sentences: list[str], question -> answerable: bool, answer",
        "baseline": plain,
        "program": with_reflection(plain, {"pick": [numbers_exist], "respond": [uses_the_sentences]}, on_fail="best"),
        "methods": {"refine": refined(plain), "decline": declining(plain)},
        "metrics": {"right": is_right, "answers or declines rightly": answers_or_declines},
    }


def compiled(trainset: list[dspy.Example], path: Path) -> PickAndRespond:
    program = PickAndRespond()
    if not path.exists():
        optimiser = dspy.BootstrapFewShot(metric=is_right, max_bootstrapped_demos=4, max_labeled_demos=0)
        path.parent.mkdir(parents=True, exist_ok=True)
        optimiser.compile(program, trainset=trainset).save(path)
    program.load(path)
    return program


def examples(folder: Path, split: str) -> list[dspy.Example]:
    found = []
    for row in clapnq.rows_of(folder, split):
        selected = [sentence for answer in row["answers"] for sentence in answer["selected_sentences"]]
        fields = {name: row[name] for name in ("id", "title", "sentences", "question", "answerable")}
        found.append(dspy.Example(**fields, selected=selected).with_inputs("title", "sentences", "question"))
    return found


def is_right(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> bool:
    supporting = {number: text for number, text in enumerate(example.sentences, 1) if text in example.selected}
    return is_grounded(example.answerable, supporting, dict(prediction.items()))


def answers_or_declines(example: dspy.Example, prediction: dspy.Prediction) -> bool:
    return prediction.answerable == example.answerable
