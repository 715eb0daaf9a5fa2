"""The adaptive join, replayed on recorded samples, beside a vote of 16."""

import json
import operator
import random
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from rrs_program.search.join import LEAD, Join
from rrs_program.settings import Settings
from rrs_program.tasks import MATHEMATICS
from rrs_program.writing.call import Call
from rrs_program.writing.candidate import Candidate

DRAWS = 30_000  # For each group of a model and a benchmark.
START = Candidate.start(Call(MATHEMATICS, Settings(), {"problem": "recorded"}, same=operator.eq))


def voting(answer):
    return replace(START, values={"answer": answer})


def joined(samples, max_votes):
    join = Join(voting(samples[0][0]))
    join.add(join.standing)
    used = 1
    while needed := join.needed(max_votes - used):
        for answer, _ in samples[used : used + needed]:
            join.add(voting(answer))
        used += needed
    return join.winner(LEAD).answer, sum(tokens for _, tokens in samples[:used])


def measure(options):
    if not options.votes:
        yield "not measured: give --votes"
        return
    groups = defaultdict(list)
    for row in map(json.loads, Path(options.votes).read_text().splitlines()):
        groups[row["model"], row["benchmark"]].append(
            (row["gold"], list(zip(row["answers"], row["tokens"], strict=True)))
        )
    for max_votes in (16, 8, 3, 2):
        points, savings = [], []
        for rows in groups.values():
            dice, gain, ours, theirs = random.Random(0), [], 0, 0
            for gold, recorded in rows * (DRAWS // len(rows)):
                samples = dice.sample(recorded, 16)
                answer, tokens = joined(samples, max_votes)
                gain.append((answer == gold) - (Counter(a for a, _ in samples).most_common(1)[0][0] == gold))
                ours, theirs = ours + tokens, theirs + sum(tokens for _, tokens in samples)
            points.append(100 * fmean(gain))
            savings.append(theirs / ours)
        yield (
            f"max_votes={max_votes}: {fmean(points):+.2f} points, {fmean(savings):.2f} times fewer tokens "
            f"(mean of {len(groups)} groups; the worst {min(points):+.2f})"
        )
