"""What an answer must hold to: RRS's library of rules.

    RRSModule("question -> answer", rules=[rules.max_words(80), rules.excludes("delve")])

Each takes `on`, the output that it is about, or a dotted path into one. A list is checked item by item. A rule can
also be called as a verifier is, with the inputs and a prediction.
"""

from rrs_program.rules.judged import judged
from rrs_program.rules.layout import bullets, lowercase, matches, paragraphs, uppercase, valid_json
from rrs_program.rules.length import max_characters, max_sentences, max_words, min_sentences, min_words
from rrs_program.rules.sources import quotes_from, values_from
from rrs_program.rules.sql import sql_runs
from rrs_program.rules.words import ends_with, excludes, includes, starts_with, wrapped_in

__all__ = [
    "bullets",
    "ends_with",
    "excludes",
    "includes",
    "judged",
    "lowercase",
    "matches",
    "max_characters",
    "max_sentences",
    "max_words",
    "min_sentences",
    "min_words",
    "paragraphs",
    "quotes_from",
    "sql_runs",
    "starts_with",
    "uppercase",
    "valid_json",
    "values_from",
    "wrapped_in",
]
