"""The task of `make demo`: short descriptions in a house style that is hard for a small model."""

import re

import dspy

STYLE = 'Use no commas, and never the word "and".'
RULE = 'excludes(",", "and")'
SUBJECTS = (
    *("a lighthouse", "a bakery", "a glacier", "a bicycle", "an orchard", "a violin", "a desert", "a library"),
    *("a thunderstorm", "a beehive", "a night train", "a coral reef", "a windmill", "a market", "an owl", "a bridge"),
    *("a campfire", "a museum", "a river delta", "a greenhouse"),
)


def request(subject: str) -> str:
    return f"Describe {subject} in two short sentences. {STYLE}"


def in_style(example: dspy.Example, prediction: dspy.Prediction) -> bool:
    """It is about form alone, and cannot tell whether the text reads well."""
    return len(prediction.response.split()) >= 8 and not re.search(r"(?i),|\band\b", prediction.response)
