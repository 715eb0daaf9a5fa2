"""LongRoPE, as in Phi-3: once a sequence outgrows the short context, all its positions get other frequencies.

transformers chooses by the last position of a whole step, and ours hold sequences of both kinds.
"""

from typing import Any

import torch


class PerTokenRotary(torch.nn.Module):
    """Stands in for a network's rotary embedding."""

    def __init__(self, rotary: torch.nn.Module, short_context: int):
        super().__init__()
        self.rotary = rotary
        self.short_context = short_context
        self.is_long = torch.tensor([False])
        """For each token of the next step, whether its sequence has outgrown the short context."""

    def forward(self, states: torch.Tensor, position_ids: torch.Tensor) -> tuple[torch.Tensor, ...]:
        beyond = position_ids.new_full((1, 1), self.short_context)
        shorts = self.rotary(states, position_ids.clamp(max=self.short_context - 1))
        longs = self.rotary(states, torch.cat([beyond, position_ids], dim=1))
        is_long = self.is_long.to(states.device)[None, :, None]
        return tuple(torch.where(is_long, long[:, 1:], short) for long, short in zip(longs, shorts, strict=True))


def depends_on_length(parameters: dict[str, Any]) -> bool:
    """PhiMoE changes its scale under any type but the default. `dynamic` changes only past the whole context."""
    kind = parameters.get("rope_type", "default")
    return kind == "longrope" or (kind != "default" and "long_mscale" in parameters)


def replace_rotary(network: Any) -> PerTokenRotary | None:
    """None if the network's frequencies are the same at any length."""
    parameters = getattr(network.config.get_text_config(), "rope_parameters", None) or {}
    if not depends_on_length(parameters):
        return None
    decoder = network.get_decoder()
    rotary = PerTokenRotary(decoder.rotary_emb, parameters["original_max_position_embeddings"])
    decoder.rotary_emb = rotary
    return rotary
