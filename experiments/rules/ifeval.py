"""IFEval's prompts, with their instructions as rules. Its own strict checker grades, and is never a rule."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import dspy
import langdetect

from experiments.rules.cases import Case, Outputs, read_rows, split_of
from rrs_program import rules

os.environ["LOCAL_RANK"] = "1"  # Or the checker's import tries a download.
from lm_eval.tasks.ifeval.utils import InputExample, test_instruction_following_strict

langdetect.DetectorFactory.seed = 0
langdetect.detector_factory.init_factory()  # Left to the first call, it is not safe among threads.

_NEED_A_DOWNLOAD = {"length_constraints:number_sentences", "change_case:capital_word_frequency"}
_GRADED_AT_RANDOM = {1122, 1129}
_LONG = re.compile(
    r"(?i)essay|blog|article|story|itinerar|proposal|resume|résumé|detailed|\blong\b|report|rubric|template"
)
_MOST_WORDS = 200
"""A prompt that asks for more, or for a long kind of text, would not fit the budget."""
TEST = 150
SIGNATURE = dspy.Signature("prompt -> response")


def load(folder: Path, split: str) -> list[Case]:
    rows = list(filter(can_be_graded, read_rows(folder / "ifeval.jsonl")))
    rows = list(filter(is_short, split_of(rows, split, tuning=120, test=len(rows))))
    return [
        Case(str(row["key"]), SIGNATURE, {"prompt": row["prompt"]}, rules_of(row), partial(passes, row))
        for row in rows[:TEST]
    ]


def can_be_graded(row: dict[str, Any]) -> bool:
    is_long = least_words(row) > 300
    return (
        not is_long and row["key"] not in _GRADED_AT_RANDOM and _NEED_A_DOWNLOAD.isdisjoint(row["instruction_id_list"])
    )


def is_short(row: dict[str, Any]) -> bool:
    return least_words(row) <= _MOST_WORDS and not _LONG.search(row["prompt"])


def least_words(row: dict[str, Any]) -> int:
    return max(given.get("num_words", 0) if given.get("relation") == "at least" else 0 for given in _given(row))


def _given(row: dict[str, Any]) -> list[dict[str, Any]]:
    return [{name: value for name, value in given.items() if value is not None} for given in row["kwargs"]]


def passes(row: dict[str, Any], outputs: Outputs) -> bool:
    example = InputExample(row["key"], row["instruction_id_list"], row["prompt"], row["kwargs"])
    return bool(test_instruction_following_strict(example, outputs["response"]).follow_all_instructions)


def rules_of(row: dict[str, Any]) -> list[Any]:
    """As a user would state them: from the library, but for the language."""
    kinds = [name.partition(":")[2] for name in row["instruction_id_list"]]
    return [rule for kind, given in zip(kinds, _given(row), strict=True) for rule in _rules_for(kind, given)]


def _rules_for(kind: str, given: dict[str, Any]) -> list[Any]:
    match kind:
        case "no_comma":
            return [rules.excludes(",")]
        case "forbidden_words":
            return [rules.excludes(*given["forbidden_words"])]
        case "existence":
            return [rules.includes(*given["keywords"])]
        case "frequency":
            return [_counted(given["keyword"].strip(), "the word", given["relation"], given["frequency"])]
        case "letter_frequency":
            return [_counted(given["letter"], "the letter", given["let_relation"], given["let_frequency"])]
        case "number_words" if given["relation"] == "at least":
            return [rules.min_words(given["num_words"])]
        case "number_words":
            return [rules.max_words(given["num_words"] - 1)]
        case "repeat_prompt":
            return [rules.starts_with(given["prompt_to_repeat"])]
        case "end_checker":
            return [rules.ends_with(given["end_phrase"])]
        case "quotation":
            return [rules.wrapped_in('"')]
        case "english_lowercase":
            return [rules.lowercase()]
        case "english_capital":
            return [rules.uppercase()]
        case "json_format":
            return [rules.valid_json()]
        case "number_bullet_lists":
            return [rules.bullets(given["num_bullets"])]
        case "number_paragraphs":
            return [rules.paragraphs(given["num_paragraphs"], separator="***")]
        case "two_responses":
            return [rules.paragraphs(2, separator="******")]
        case "response_language":
            return [_in_language(given["language"])]
    return _patterns_for(kind, given)


def _patterns_for(kind: str, given: dict[str, Any]) -> list[Any]:
    match kind:
        case "title":
            return [rules.matches(r"<<[^\n]+>>", demand="Give it a title in double angular brackets: <<title>>.")]
        case "postscript":
            marker = given["postscript_marker"]
            return [
                rules.matches(f"(?i){re.escape(marker)}", demand=f"End with a postscript that starts with {marker}")
            ]
        case "number_placeholders":
            count = given["num_placeholders"]
            return [rules.matches(r"\[.*?\]", at_least=count, demand=f"Use at least {count} placeholders, as [name].")]
        case "number_highlighted_sections":
            count = given["num_highlights"]
            demand = f"Highlight at least {count} passages with asterisks, as *this one*."
            return [rules.matches(r"\*[^\n*]*[^\s*][^\n*]*\*", at_least=count, demand=demand)]
        case "multiple_sections":
            word, count = given["section_spliter"], given["num_sections"]
            demand = f'Write {count} sections, and start each with exactly "{word} 1", "{word} 2" and so on.'
            return [rules.matches(rf"{word}\s?\d+", at_least=count, demand=demand)]
        case "constrained_response":
            demand = 'Say exactly "My answer is yes.", "My answer is no." or "My answer is maybe."'
            return [rules.matches(r"My answer is (yes|no|maybe)\.", demand=demand)]
        case "nth_paragraph_first_word":
            word, number = given["first_word"], given["nth_paragraph"]
            pattern = rf"(?is)\A(?:(?:(?!\n\n).)+\n\n){{{number - 1}}}\W?{re.escape(word)}\b"
            opening = rules.matches(pattern, demand=f'Start paragraph {number} with the word "{word}".')
            return [rules.paragraphs(given["num_paragraphs"]), rules.starts_with(word) if number == 1 else opening]
    raise ValueError(f"no rule is written for {kind}")


def _counted(text: str, noun: str, relation: str, count: int) -> Any:
    pattern, demand = f"(?i){re.escape(text)}", f'Use {noun} "{text}" {relation} {count} times.'
    if relation == "at least":
        return rules.matches(pattern, at_least=count, demand=demand)
    return rules.matches(pattern, at_most=count - 1, demand=demand)


def _in_language(code: str) -> Any:
    def in_language(inputs: dict[str, Any], prediction: dspy.Prediction) -> tuple[bool, str]:
        has_letters = any(map(str.isalpha, prediction.response))
        is_right = has_letters and langdetect.detect(prediction.response) == code
        return is_right, "It is not in the language that was asked for. Use no other."

    return in_language
