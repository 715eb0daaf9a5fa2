"""The lines of a run folder. `docs/reference/formats.md` describes them for users."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from rrs_program.migrations.defaults import FORMAT_VERSION


class Key(NamedTuple):
    benchmark: str
    problem_id: str
    sample: int
    method: str
    variant: str | None


def arm_name(method: str, variant: str | None) -> str:
    return f"{method}:{variant}" if variant else method


class Record(BaseModel):
    # Fields that a later release adds survive a rewrite.
    model_config = ConfigDict(extra="allow")


class Arm(Record):
    """One method with one wording."""

    method: str
    variant: str | None = None
    definition: dict[str, Any] = {}
    """Its wording and settings. The same name with another definition would be another experiment."""
    planned: dict[str, int] = {}
    """By benchmark, how many results have been asked for."""
    strategies: dict[str, str] = {}
    """For `rrs-auto`: by benchmark, what it chose, in words."""

    @property
    def name(self) -> str:
        return arm_name(self.method, self.variant)

    @property
    def is_program(self) -> bool:
        """Whether it is a user's whole program."""
        return "program" in self.definition

    @property
    def is_baseline(self) -> bool:
        """A method of the user's own may have the same name."""
        return "baseline" in self.definition


class RunInfo(Record):
    """`run.json`."""

    format_version: int = FORMAT_VERSION
    rrs_version: str = ""
    id: str = ""
    """Random. MLflow's runs are found again by it."""
    settings: dict[str, Any] = {}
    """`model`, `engine`, `budget`, `draft_share`, `seed`, `temperature`, `top_p`, `tolerance` and so on."""
    date: datetime | None = None
    """The local time that the chat template is told, for the life of the run."""
    data_hash: str = ""
    sources: dict[str, dict[str, Any]] = {}
    """By benchmark: `source` and `options` as given, where they are known."""
    arms: list[Arm] = []
    thinking_lengths: dict[str, int] = {}
    """By benchmark, the mean thinking length that `alpha1` works from."""
    stopped: str = ""
    """Why the run last ended before its work was done, if it was asked to."""
    served: dict[str, str] = {}
    """By LM, the model that its replies have named."""
    mlflow: dict[str, Any] = {}
    """`tracking_uri`, `experiment` and `run_id`."""

    @property
    def programs(self) -> set[str]:
        return {arm.name for arm in self.arms if arm.is_program}


class Problem(Record):
    """A line of `problems.jsonl`."""

    benchmark: str
    problem_id: str
    problem: str
    kind: str = "math"
    gold: str | None = None
    error: str | None = None
    unit: str | None = None
    fingerprint: str = ""
    input_fields: dict[str, Any] | None = None
    """For a task with a signature of its own: all that a method saw."""
    other_fields: dict[str, Any] | None = None
    """The rest of such an example, which only the metric saw."""
    unkept: list[str] = []
    """The fields that lost their type on the way into JSON, as a set does."""


class Counted(Record):
    """What a request and the steps made of it both record."""

    key: str
    phase: str
    prompt_tokens: int
    cached_tokens: int | None = None
    reusable_tokens: int = 0
    completion_tokens: int
    finish_reason: str
    cost: float | None = None
    """In US dollars. None if the price was unknown."""


class Request(Counted):
    """A line of `transcripts.jsonl` or `metric.jsonl`: one request, stored once however many methods share it."""

    benchmark: str
    problem_id: str
    sample: int
    cue: str
    text: str
    ids: str = ""
    """The generated token ids as 32-bit integers, in zlib and base64. For a `call`, the reply's parts as JSON."""
    stopped_on: str = ""
    logprobs: tuple[tuple[str, float], ...] = ()
    """The last tokens, each with its log-probability."""
    seconds: float | None = None
    cache_writes: int = 0


class StepRecord(Counted):
    """A step of a result. Its text is the first `characters` of the request with the same `key`."""

    fork: int = 0
    round: int = 0
    forced: bool = False
    characters: int
    model: str = ""
    """Empty in older runs."""


class CheckRecord(Record):
    """Whether a rule held. None if it was not checked."""

    draft: bool | None
    final: bool | None
    feedback: str = ""
    """On the final answer if that broke it, and else on the draft."""


class Finding(Record):
    """What a rule says of one attempt."""

    passed: bool | None
    feedback: str = ""


class Attempt(Record):
    """The draft, or where a branch ended."""

    kind: str
    """As a `Branch` has it."""
    round: int = 0
    fork: int = 0
    answer: str | None = None
    checks: dict[str, Finding] = {}
    sound: bool | None = None
    """The verdict of its critique."""
    output: str = ""
    """A program's."""
    won: bool = False


class Story(Record):
    """How one call of a module came to its answer."""

    module: str = ""
    """In a whole program, the wrapped predictor's name."""
    attempts: list[Attempt]
    why: str = ""
    confidence: float | None = None


class Result(Record):
    """A line of `results.jsonl`."""

    benchmark: str
    problem_id: str
    sample: int
    method: str
    variant: str | None = None
    answer: str | None = None
    correct: bool | None = None
    """None for an error."""
    status: str = "ok"
    """`ok` or `error`."""
    finish_reason: str | None = None
    """Of the last request that was not a forced answer: `stop`, `length` or `loop`."""
    tokens: int = 0
    """All the tokens that the method would have generated alone."""
    grade: str | None = None
    """The grader's word, such as `wrong_answer` or `time_limit`. `metric_error` if the metric gave none."""
    initial_answer: str | None = None
    initial_correct: bool | None = None
    """Whether A0 was right. None for a method that does not reflect."""
    draft_cut_off: bool | None = None
    """Whether the method's own first draft hit its limit, or looped."""
    draft_digest: str = ""
    """Equal for samples whose drafts are the same text."""
    confidence: float | None = None
    """The method's own, that its answer is right."""
    critique_sound: bool | None = None
    """The first critique's verdict on A0, if it gave one: True for "correct"."""
    untraced_tokens: int = 0
    """In older runs, the part of `tokens` that is in no stored request."""
    stopped: str = ""
    notes: list[str] = []
    error: str | None = None
    steps: list[StepRecord] = []
    outputs: dict[str, Any] | None = None
    """For a task with a signature of its own: the prediction's fields."""
    initial_outputs: dict[str, Any] | None = None
    score: float | None = None
    """The metric's, for such a task. It is `correct` from 1."""
    initial_score: float | None = None
    feedback: str = ""
    """The metric's."""
    cost: float | None = None
    """What the method would have cost alone, in US dollars. None if any price was unknown."""
    checks: dict[str, CheckRecord] = {}
    """By the rule's name."""
    scores: dict[str, float] = {}
    """By name, in a run with `metrics`. The first is `score`."""
    seconds: float | None = None
    """How long the method would have taken, under the run's load, had it shared no request."""
    unkept: list[str] | None = None
    """The outputs that lost their type on the way into JSON. None in older runs, which did not look."""
    stories: list[Story] = []
    """One for each call that went beyond its draft."""

    def fail(self, error: object) -> None:
        self.status = "error"
        self.correct = None
        self.error = " ".join(str(error).split())[:1000]

    @property
    def value(self) -> float | None:
        """The score, or 1 for right and 0 for wrong. None for an error."""
        return _value(self.score, self.correct) if self.status == "ok" else None

    @property
    def initial_value(self) -> float | None:
        """The same for A0. None for a method that does not reflect."""
        return _value(self.initial_score, self.initial_correct) if self.status == "ok" else None

    @property
    def key(self) -> Key:
        return Key(self.benchmark, self.problem_id, self.sample, self.method, self.variant)

    @property
    def arm(self) -> str:
        return arm_name(self.method, self.variant)


def top_score(values: Collection[float]) -> float:
    """The best of a run's scores, and at least 1. For a metric that only takes away, such as minus an error, 0."""
    return 0.0 if values and min(values) < 0 and max(values) <= 0 else max([*values, 1.0])


def _value(score: float | None, correct: bool | None) -> float | None:
    return score if score is not None or correct is None else float(correct)
