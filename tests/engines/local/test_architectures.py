"""Every architecture that the local engine accepts, against transformers' own logits on small random weights."""

import queue

import pytest
import torch
import transformers

from rrs_program.engines.local import scheduler
from rrs_program.engines.local.architectures import ARCHITECTURES
from rrs_program.engines.local.model import Model
from rrs_program.engines.local.sequence import TokenSequence
from rrs_program.engines.templates.template import unpack
from rrs_program.errors import EngineError
from tests.engines.local.jobs import job

pytestmark = pytest.mark.model
VOCABULARY, WIDTH, WINDOW, SHORT = 128, 16, 12, 24
SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 4 * WIDTH,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": WIDTH,
    "max_position_embeddings": 512,
    "initializer_range": 0.2,  # Large enough for every earlier token to sway the next.
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "sliding_window": WINDOW,  # Where an architecture passes it over, so must the engine.
}
WHERE_KNOWN = {
    "use_sliding_window": True,
    "max_window_layers": 2,
    "num_experts": 4,
    "num_local_experts": 4,
    "n_routed_experts": 4,
    "moe_num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_k": 2,
    "n_group": 1,
    "topk_group": 1,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 32,
    "shared_intermediate_size": 32,
    "ffn_dim": 64,
    "word_embed_proj_dim": 4 * WIDTH,
}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
STRETCHED = {"original_max_position_embeddings": SHORT, "rope_theta": 1e4, "factor": 512 / SHORT}
LONGROPE = STRETCHED | {
    "rope_type": "longrope",
    "short_factor": [1 + n / 10 for n in range(WIDTH // 2)],
    "long_factor": [2.0 + n for n in range(WIDTH // 2)],
}
PHI3 = {"rope_parameters": LONGROPE, "original_max_position_embeddings": SHORT}


def small_config(kind, **settings):
    usual = transformers.AutoConfig.for_model(kind)
    if hasattr(usual, "text_config"):
        return type(usual)(text_config=small_config(usual.text_config.model_type), vision_config=VISION)
    known = {name: value for name, value in WHERE_KNOWN.items() if hasattr(usual, name)}
    if len(set(getattr(usual, "layer_types", None) or ())) > 1:
        known["layer_types"] = sorted(set(usual.layer_types)) * 2
    return transformers.AutoConfig.for_model(kind, **SMALL | known | settings)


def saved(folder, kind, **settings):
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(small_config(kind, **settings)).save_pretrained(folder)
    return str(folder)


def generated(model, waves, monkeypatch):
    """Each token's logits, with the tokens before it. The prompts of a wave share their steps."""
    rows, sample = {}, scheduler.sample

    def recording(logits, sequences):
        for row, sequence in zip(logits, sequences, strict=True):
            rows.setdefault(sequence, []).append(row.to("cpu", copy=True))
        return sample(logits, sequences)

    monkeypatch.setattr(scheduler, "sample", recording)
    running, found = scheduler.Scheduler(model, 1000), []
    for prompts in waves:
        reports = {}
        for prompt in prompts:
            reported = queue.SimpleQueue()
            sequence = TokenSequence(job(prompt, 6), prompt, frozenset(), str, reported.put)
            reports[sequence] = reported
            running.submit(sequence)
        for sequence, reported in reports.items():
            tokens = [*sequence.prompt.tolist(), *unpack(reported.get(timeout=60).ids)]
            found += [(tokens[: len(sequence.prompt) + n], row) for n, row in enumerate(rows[sequence])]
    running.close()
    return found


def worst_error(folder, monkeypatch, dtype=torch.float32):
    """Sequences that stay short, that outgrow the short context, and that are long, on each other's prefixes."""
    text = torch.randint(3, VOCABULARY, (50,), generator=torch.Generator().manual_seed(0)).tolist()
    waves = [[text[:3], text[:21], text[:40]], [text[:17], text]]
    found = generated(Model(folder, dtype), waves, monkeypatch)
    assert len(found) == 30
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    errors = []
    with torch.inference_mode():
        for tokens, logits in found:
            expected = network(torch.tensor([tokens]), use_cache=False).logits[0, -1]
            errors.append(float((logits - expected).norm() / expected.norm()))
    return max(errors)


@pytest.mark.parametrize("kind", sorted(ARCHITECTURES))
def test_the_logits_are_those_of_transformers_past_the_window(kind, tmp_path, monkeypatch):
    assert worst_error(saved(tmp_path, kind), monkeypatch) < 1e-3


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("phi3", PHI3),
        ("phi3", PHI3 | {"sliding_window": None}),
        ("phimoe", {"rope_parameters": LONGROPE | {"short_mscale": 1.1, "long_mscale": 1.4}}),
        ("llama", {"rope_parameters": LONGROPE}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 1e4}}),
        ("qwen3", {"rope_parameters": STRETCHED | {"rope_type": "yarn"}}),
        ("ministral3", {"rope_parameters": STRETCHED | {"rope_type": "yarn", "llama_4_scaling_beta": 0.5}}),
    ],
)
def test_a_stretched_context_is_right_on_both_sides_of_the_short_one(kind, settings, tmp_path, monkeypatch):
    assert worst_error(saved(tmp_path, kind, **settings), monkeypatch) < 1e-3


def test_guessed_tokens_stop_at_the_short_context(tmp_path, monkeypatch):
    model = Model(saved(tmp_path, "phi3", **PHI3), torch.int8)
    prompt = list(range(3, 24))
    plain = generated(model, [[prompt]], monkeypatch)
    tokens = plain[-1][0]
    monkeypatch.setattr(scheduler, "guess", lambda ids, limit: tokens[len(ids) :][:limit])
    guessed = generated(model, [[prompt]], monkeypatch)
    assert all(torch.equal(one[1], other[1]) for one, other in zip(plain, guessed, strict=True))


@pytest.mark.parametrize(
    ("kind", "settings"), [("gemma2", {}), ("gpt_oss", {}), ("gemma3_text", {"use_bidirectional_attention": True})]
)
def test_any_other_is_refused(kind, settings, tmp_path):
    with pytest.raises(EngineError, match=rf"\({kind}\) is not one"):
        Model(saved(tmp_path, kind, **settings))
