"""An extraction under a JSON schema, beside free decoding of the same prompt. Neither side guesses tokens."""

import json
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from unittest.mock import patch

from pydantic import BaseModel

from experiments.speed.bench import loaded
from experiments.speed.common import spread
from rrs_program.engines.base import Job
from rrs_program.engines.constraint import Constraint
from rrs_program.engines.local.grammar import Grammar

BATCHES = (1, 8)
ORDER = "On 3 May the bakery Korn ordered 4 sacks of rye flour at 18.50 each, and 2 tins of yeast at 6.20 each."


class Line(BaseModel):
    product_name: str
    quantity_ordered: int
    unit_price: float


class Order(BaseModel, extra="forbid"):
    customer_name: str
    order_date: str
    order_lines: list[Line]


def measure(options: Namespace) -> Iterator[str]:
    bench = loaded()
    schema = json.dumps(Order.model_json_schema())
    prompt = bench.prompt(f"{ORDER}\nGive this as JSON, by the schema {schema}")
    bound = Job("", prompt, 128, temperature=0, constraint=Constraint(schema=schema))
    with bench.guessing(False):
        with patch.object(Grammar, "fixed", autospec=True, side_effect=Grammar.fixed) as asked:
            length = bench.timed(bound).tokens  # This also caches the prompt.
        yield f"{length} tokens in {asked.call_count} steps"
        free = replace(bound, max_tokens=length, constraint=None, extra={"ignore_eos": True})
        for batch in BATCHES:
            ratios, singly = [], []
            for _ in range(options.repeats):
                rate = bench.timed(*[free] * batch).rate
                ratios.append(bench.timed(*[bound] * batch).rate / rate)
                with patch.object(Grammar, "fixed", return_value=[]):
                    singly.append(bench.timed(*[bound] * batch).rate / rate)
            yield f"batch {batch}, constrained over free: {spread(ratios)}"
            yield f"  with fixed tokens decoded one by one: {spread(singly)}"
