"""Replay the early exit, alone and with the join, on recorded drafts that were probed as they thought.

    python -m experiments.early_exit confidence.jsonl

A line has `right`, the accepted answers, and `drafts`. A draft has `tokens`, `answer`, and `probes`, each as
[position, cost in tokens, confidence, answer]. The decisions are made by the functions that RRSModule uses.
"""

import argparse
import json
from collections import Counter, defaultdict
from itertools import permutations
from pathlib import Path
from statistics import fmean

from rrs_program.search.join import votes_needed
from rrs_program.strategies.auto import EXIT_AT
from rrs_program.writing.early_exit import MOST_PROBES, is_sure


def whole(draft):
    return draft["answer"], draft["tokens"]


def exited(draft, exit_at):
    """Every probe is paid for, whether or not one ends the draft."""
    probing = 0
    for position, cost, confidence, answer in draft["probes"][:MOST_PROBES]:
        probing += cost
        if answer and is_sure(confidence, exit_at):
            return answer, position + probing
    return draft["answer"], draft["tokens"] + probing


def joined(attempts, stop_early):
    """A tie goes to the first draft."""
    votes, tokens = Counter(), 0
    for done, (answer, cost) in enumerate(attempts, 1):
        votes.update([answer] if answer else [])
        tokens += cost
        if stop_early and not votes_needed(list(votes.values()), len(attempts) - done):
            break
    return max(votes, key=votes.get, default=None), tokens


def outcomes(drafts, exit_at):
    """By strategy, the answer and the tokens for every order of the drafts."""
    full, short = [whole(draft) for draft in drafts], [exited(draft, exit_at) for draft in drafts]
    return {
        "One draft": full,
        "Early exit": short,
        "Vote of 3": [joined(three, False) for three in permutations(full, 3)],
        "Early exit with the join": [joined(three, True) for three in permutations(short, 3)],
    }


def replay(rows, exit_at):
    """By strategy, the percentage right and the mean tokens."""
    scores = defaultdict(list)
    for row in rows:
        for name, ends in outcomes(row["drafts"], exit_at).items():
            scores[name].append((fmean(a in row["right"] for a, _ in ends), fmean(tokens for _, tokens in ends)))
    return {name: (100 * fmean(r for r, _ in pairs), fmean(t for _, t in pairs)) for name, pairs in scores.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--exit-at", type=float, default=EXIT_AT)
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.file.read_text(encoding="utf-8").splitlines()]
    groups = defaultdict(list, {"all": rows})
    for row in rows:
        groups[f"{row['model']}, {row['benchmark']}"].append(row)
    for group, members in groups.items():
        print(f"{group} ({len(members)} problems)")
        for name, (right, tokens) in replay(members, args.exit_at).items():
            print(f"  {name:26}{right:6.2f}% {tokens:8,.0f} tokens")
