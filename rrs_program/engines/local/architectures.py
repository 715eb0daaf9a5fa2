"""Which networks the engine computes as transformers does, and what their layers ask of attention."""

from typing import Any, NamedTuple

import torch
from transformers import AttentionInterface, AttentionMaskInterface

from rrs_program.engines.local.rotary import depends_on_length
from rrs_program.errors import EngineError

ATTENTION = "rrs"
_MODEL_TYPES = """
apertus apertus1p5_text arcee aria_text beam bitnet cohere cohere2 cohere2_moe cwm ergo ernie4_5 ernie4_5_moe exaone
exaone4 exaone_moe flex_olmo gemma gemma3 gemma3_text glm glm4 glm4_moe gpt2 gpt_bigcode gpt_neox granite granitemoe
granitemoeshared helium hunyuan_v1_dense hunyuan_v1_moe hy_v3 hyperclovax internlm3 iquestcoder jais2 jetmoe kolibri1
laguna llama mellum minicpm5_moe minimax_m2 ministral ministral3 mistral mixtral nanochat olmo olmo2 olmo3 olmoe opt
param2moe persimmon phi phi3 phimoe qwen2 qwen2_moe qwen3 qwen3_moe sarvam_moe seed_oss smollm3 solar_open starcoder2
"""
ARCHITECTURES = frozenset(_MODEL_TYPES.split())
"""The tests hold each to transformers' own logits."""
_PROBING = "rrs-probing"
_LAYER_TYPES = {"full_attention", "sliding_attention"}


class Layers(NamedTuple):
    key: torch.Tensor
    """One token's, in any layer."""
    windows: dict[int, int | None]
    """By the layer's number, how many tokens it sees. None is all."""


class _Mask(NamedTuple):
    window: int | None
    is_causal: bool


def require_known(name: str, config: Any) -> None:
    text = config.get_text_config()
    layer_types = set(getattr(text, "layer_types", None) or ())
    if config.model_type not in ARCHITECTURES or layer_types - _LAYER_TYPES:
        raise _unsupported(name, config)
    ropes = getattr(text, "rope_parameters", None) or {}
    if any(depends_on_length(ropes.get(kind) or {}) for kind in layer_types):
        raise _unsupported(name, config)


@torch.inference_mode()
def take_over_attention(name: str, network: Any) -> Layers:
    """Run one token, to see that each layer asks only for what `Batch` computes."""
    keys = {}
    windows = {}
    unsupported = _unsupported(name, network.config)

    def record(layer: int, query: Any, key: Any, value: Any, mask: _Mask, **options: Any) -> torch.Tensor:
        is_altered = any(options.get(option) is not None for option in ("softcap", "s_aux"))
        if key.shape != value.shape or is_altered or not mask.is_causal:
            raise unsupported
        keys[layer] = key
        windows[layer] = mask.window  # Some layers, such as Qwen2-MoE's, tell it in no other way.
        return query.transpose(1, 2)

    network.set_attn_implementation(_PROBING)
    network(input_ids=torch.tensor([[0]], device=network.device), use_cache=False, rrs_attention=record)
    network.set_attn_implementation(ATTENTION)
    if len(keys) != network.config.get_text_config().num_hidden_layers:
        raise unsupported
    if len({key.shape for key in keys.values()}) != 1:
        raise unsupported
    return Layers(keys[0], windows)


def _unsupported(name: str, config: Any) -> EngineError:
    return EngineError(
        "the local engine runs models with plain or sliding attention, such as Qwen, Llama and Phi, whose results it "
        f"is tested to match, and {name} ({config.model_type}) is not one: "
        "serve it with `rrs serve`, or any OpenAI-compatible server, and give its URL"
    )


def _attend(module: Any, *states: Any, rrs_attention: Any, **options: Any) -> tuple[torch.Tensor, None]:
    """The states are the query, the key, the value and the mask."""
    return rrs_attention(module.layer_idx, *states, **options), None


def _mask(mask_function: Any, local_size: int | None = None, **_: Any) -> _Mask:
    first = torch.tensor(0)
    sees_ahead = mask_function(first, first, first, first + 1)
    return _Mask(local_size, is_causal=not sees_ahead)


AttentionInterface.register(ATTENTION, _attend)  # transformers makes no mask for it.
AttentionInterface.register(_PROBING, _attend)
AttentionMaskInterface.register(_PROBING, _mask)
