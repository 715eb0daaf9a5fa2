"""Choose the next token of each sequence in a batch, each by its own settings and its own random numbers."""

from collections.abc import Sequence

import torch

from rrs_program.engines.local.sequence import TokenSequence

_GREEDY_BELOW = 1e-5  # Dividing by less could overflow.
_CANDIDATES = 128
_SCALE = 2**30


def sample(logits: torch.Tensor, sequences: Sequence[TokenSequence]) -> list[int]:
    """A token for each row of `logits`. A row that holds no numbers gives one past the vocabulary."""
    logits = logits.float()
    for row, sequence in enumerate(sequences):
        _penalise(logits[row], sequence)
        if sequence.job.barred:
            logits[row, list(sequence.job.barred)] = -torch.inf
        if sequence.grammar:
            sequence.grammar.forbid(logits[row])
    best, tokens = logits.max(dim=-1)
    if rows := [row for row, sequence in enumerate(sequences) if sequence.job.temperature >= _GREEDY_BELOW]:
        tokens[rows] = _draw(logits[rows], [sequences[row] for row in rows])
    return list(tokens.masked_fill_(~best.isfinite(), logits.shape[1]).tolist())


def logprobs_of(logits: torch.Tensor, tokens: list[int]) -> list[float]:
    """Of each row's token, before temperature and cuts. `sample` has applied penalties and grammars to float32 rows."""
    chosen = torch.tensor(tokens, device=logits.device).clamp_(max=logits.shape[1] - 1)
    return list(logits.log_softmax(dim=-1).gather(1, chosen[:, None])[:, 0].tolist())


def _penalise(logits: torch.Tensor, sequence: TokenSequence) -> None:
    frequency, presence = (sequence.job.extra.get(name, 0) for name in ("frequency_penalty", "presence_penalty"))
    if frequency or presence:
        logits[list(sequence.counts)] -= logits.new_tensor(list(sequence.counts.values())) * frequency + presence


def _draw(logits: torch.Tensor, sequences: Sequence[TokenSequence]) -> torch.Tensor:
    size = logits.shape[1]
    settings = [
        (job.temperature, job.top_p, job.top_k if job.top_k and job.top_k > 0 else size, job.extra.get("min_p", 0))
        for job in (sequence.job for sequence in sequences)
    ]
    temperature, top_p, top_k, min_p = logits.new_tensor(settings).split(1, dim=1)
    probabilities = (logits / temperature).softmax(dim=-1)
    floor = _floor(probabilities, top_p, top_k).maximum(min_p * probabilities.amax(dim=-1, keepdim=True))
    # Whole numbers add up exactly, in any order and on any device, so a token that was cut can never be drawn.
    totals = ((probabilities >= floor) * probabilities * _SCALE).int().cumsum(dim=-1, dtype=torch.int32)
    draws = torch.tensor([[sequence.random.getrandbits(30)] for sequence in sequences], device=logits.device)
    return torch.searchsorted(totals, (draws * totals[:, -1:] // _SCALE).int(), right=True)[:, 0]


def _floor(probabilities: torch.Tensor, top_p: torch.Tensor, top_k: torch.Tensor) -> torch.Tensor:
    """The least probability that top-p and top-k let through, for each row."""
    size = probabilities.shape[1]
    floor = torch.zeros_like(top_p)
    rows = ((top_p < 1) | (top_k < size)).nonzero()[:, 0]
    # Sorting a whole vocabulary is slow, and the cut nearly always falls among the first few tokens.
    width = _CANDIDATES
    while len(rows):
        top = probabilities[rows].topk(min(width, size)).values
        reach = (top.cumsum(dim=-1) < top_p[rows]).sum(dim=-1, keepdim=True) + 1
        kept = reach.minimum(top_k[rows].long()).clamp_(max=size)
        floor[rows] = top.gather(1, kept.clamp(max=width) - 1)
        rows, width = rows[kept[:, 0] > width], width * 16
    return floor
