"""The benchmarks that have a name. To add one, add an entry to `BENCHMARKS`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


def as_given(cell: Any) -> Any:
    """The cell itself: out of a list that holds nothing else, or after a last line's `####` as in GSM8K."""
    if isinstance(cell, str) and "\n####" in cell and "\n" not in after_hashes(cell).strip():
        return after_hashes(cell)
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else cell


def first_listed(cell: Any) -> Any:
    return cell[0] if isinstance(cell, list) and cell else cell


def after_hashes(cell: Any) -> Any:
    return cell.rpartition("####")[2] if isinstance(cell, str) else cell


@dataclass(frozen=True)
class Benchmark:
    """Where a benchmark is on the Hub, and how its gold cell becomes the gold answer."""

    name: str
    hub: str | None = None
    split: str | None = None
    config: str | None = None
    gold: Callable[[Any], Any] = as_given
    aliases: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()  # Columns that its grading needs.
    own: bool = False  # The user's, so its layout is not known beforehand.
    kind: str = ""  # Of a built-in task: its file in `tasks/builtin/`.


BBH = (
    *("boolean_expressions", "causal_judgement", "date_understanding", "disambiguation_qa", "dyck_languages"),
    *("formal_fallacies", "geometric_shapes", "hyperbaton", "movie_recommendation", "multistep_arithmetic_two"),
    *("navigate", "object_counting", "penguins_in_a_table", "reasoning_about_colored_objects", "ruin_names"),
    *("salient_translation_error_detection", "snarks", "sports_understanding", "temporal_sequences", "web_of_lies"),
    *(
        f"{task}_{number}_objects"
        for task in ("logical_deduction", "tracking_shuffled_objects")
        for number in ("three", "five", "seven")
    ),
    "word_sorting",
)
_APART = ("word_sorting", "dyck_languages")
"""The tasks of BIG-Bench Hard that have a file of their own."""
BENCHMARKS = (
    Benchmark("aime24", "HuggingFaceH4/aime_2024", "train", aliases=("aime2024",)),
    Benchmark("amc23", "math-ai/amc23", "test", aliases=("amc2023",)),
    Benchmark("minerva_math", "math-ai/minervamath", "test", aliases=("minerva",)),
    Benchmark("math500", "HuggingFaceH4/MATH-500", "test"),
    Benchmark(
        "olympiadbench",
        "Hothan/OlympiadBench",
        "train",
        "OE_TO_maths_en_COMP",
        gold=first_listed,
        aliases=("olympiad",),
        extras=("error", "unit"),
    ),
    Benchmark("gsm8k", "openai/gsm8k", "test", "main", gold=after_hashes),
    Benchmark("livecodebench", "lighteval/code_generation_lite", "test", "release_v1", aliases=("lcb",)),
    Benchmark("practice"),
    Benchmark("game24", aliases=("gameof24",), kind="game24"),
    Benchmark("humaneval", "openai/openai_humaneval", "test", kind="humaneval"),
    Benchmark("cruxeval_output", "cruxeval-org/cruxeval", "test", aliases=("cruxeval",), kind="cruxeval_output"),
    Benchmark("cruxeval_input", "cruxeval-org/cruxeval", "test", kind="cruxeval_input"),
    *(Benchmark(f"bbh_{task}", "lukaemon/bbh", "test", task, kind=task if task in _APART else "bbh") for task in BBH),
)


def find_benchmark(name: str) -> Benchmark | None:
    """The benchmark with this name or Hub id, whatever the letter case and punctuation."""
    spelled = re.sub(r"[\s_:-]", "", name).lower()
    for benchmark in BENCHMARKS:
        if spelled in (benchmark.name.replace("_", ""), *benchmark.aliases):
            return benchmark
    named = [benchmark for benchmark in BENCHMARKS if benchmark.hub == name]
    return named[0] if len(named) == 1 else None
