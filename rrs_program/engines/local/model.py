"""Load a transformers model on the best device, and run it on the new tokens of many sequences at once."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging as transformers_logging
from transformers.utils import resolve_revision

from rrs_program.engines.local.architectures import require_known, take_over_attention
from rrs_program.engines.local.attention import Batch, Span
from rrs_program.engines.local.cores import Threads
from rrs_program.engines.local.int8 import kernels
from rrs_program.engines.local.int8.attention import KernelBatch, takes_width
from rrs_program.engines.local.int8.loading import load_network
from rrs_program.engines.local.packing import cpu_has_bfloat16, pack_weights
from rrs_program.engines.local.rotary import replace_rotary
from rrs_program.errors import EngineError, InputError

# Not cuDNN's kernel, which builds a new plan for each length of the keys, and so for each token.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Model:
    """The weights, and what the scheduler must know about them."""

    def __init__(self, name: str, dtype: torch.dtype | None = None):
        self.name = name
        self.device = torch.device(
            "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        )
        if dtype == torch.int8 and self.device.type != "cpu":
            raise InputError(f"the precision int8 is for a CPU, and this model would run on {self.device.type}")
        adapts = self.device.type == "cpu" and "OMP_NUM_THREADS" not in os.environ
        self.threads = Threads() if adapts else None
        """It watches from now on, so that even the first step knows how busy the machine is."""
        self.network = self._load(dtype or ("auto" if self._has_bfloat16() else torch.float32))
        self.precision = str(dtype or self.network.dtype).removeprefix("torch.")
        self.default_precision = self._default_precision if dtype else self.precision
        config = self.network.config.get_text_config()
        self.context: int | None = getattr(config, "max_position_embeddings", None)
        self.vocabulary: int = self.network.get_input_embeddings().num_embeddings
        ends = (self.network.generation_config.eos_token_id, getattr(config, "eos_token_id", None))
        self.end_tokens = {token for end in ends for token in (end if isinstance(end, list) else [end])}
        self._layers: int = config.num_hidden_layers
        key, self._windows = take_over_attention(name, self.network)
        self._rotary = replace_rotary(self.network)
        self.short_context = self._rotary.short_context if self._rotary else None
        """A sequence that outgrows it has other keys from its first token on."""
        self._key = key.half() if dtype == torch.int8 else key
        library = kernels.load() if dtype == torch.int8 and takes_width(key.shape[3]) else ""
        self._kernels = None if isinstance(library, str) else library

    @property
    def is_exact(self) -> bool:
        """Whether a token's products and attention are the same to the last bit, whatever else the step computes."""
        return self._kernels is not None

    @property
    def token_size(self) -> int:
        """The bytes of KV cache that a token takes."""
        return int(self._layers * 2 * self._key.nbytes)

    def _has_bfloat16(self) -> bool:
        if self.device.type == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return self.device.type == "mps" or cpu_has_bfloat16()

    def _load(self, dtype: Any) -> Any:
        try:
            # All files then come from one commit, and the Hub is not asked about each.
            revision = resolve_revision(self.name)
            config = AutoConfig.from_pretrained(self.name, revision=revision)
            own = config.dtype if self._has_bfloat16() else None
            self._default_precision = str(own or torch.float32).removeprefix("torch.")
            require_known(self.name, config)
            with _bars_on_terminals_only():
                if dtype == torch.int8:
                    network = load_network(self.name, revision, config)
                else:
                    # On a GPU, transformers would otherwise download kernels from the Hub and run them.
                    network = AutoModelForCausalLM.from_pretrained(
                        self.name, revision=revision, dtype=dtype, device_map=self.device, use_kernels=False
                    )
        except EngineError:
            raise
        except Exception as error:  # The Hub, safetensors, quantisers and the device each raise kinds of their own.
            cause = str(error).strip().partition("\n")[0]
            raise EngineError(f"cannot load the model {self.name!r}: {cause}") from error
        if self.device.type == "cpu" and dtype != torch.int8 and network.dtype == torch.bfloat16 and cpu_has_bfloat16():
            pack_weights(network)
        return network

    def affordable_tokens(self) -> int:
        """The tokens of KV cache that fit in a share of the memory that the weights have left."""
        if self.device.type == "cuda":
            # The cache takes this at once, and activations and other models need room too.
            memory = 0.45 * torch.cuda.mem_get_info(self.device)[0]
        else:
            memory = 0.25 * available_ram()  # Other programs share it.
        return int(memory / self.token_size)

    def allocate(self, tokens: int) -> torch.Tensor:
        """A KV cache: (layer, head, slot, key or value, width). On a CPU, a slot takes no memory until it is used."""
        _, heads, _, width = self._key.shape
        return self._key.new_empty(self._layers, heads, tokens, 2, width)

    def forward(self, spans: Sequence[Span], states: torch.Tensor) -> torch.Tensor:
        """Store the spans' keys and values in the cache, and give the logits that the spans want.

        The spans lie end to end in one row, so there is no padding, and the weights are read once for them all.
        """
        tokens = [token for span in spans for token in span.tokens]
        positions = [position for span in spans for position in range(span.start, span.end)]
        ends = accumulate(len(span.tokens) for span in spans)
        wanted = [row for span, end in zip(spans, ends, strict=True) for row in range(end - span.wanted, end)]
        batch = KernelBatch(spans, states, self._kernels) if self._kernels else Batch(spans, states)
        if self._rotary:
            self._rotary.is_long = torch.tensor([span.is_long for span in spans for _ in span.tokens])

        def attend(layer: int, query: Any, key: Any, value: Any, mask: None, **options: Any) -> torch.Tensor:
            return batch.attend(layer, query, key, value, options.get("scaling"), self._windows[layer])

        with sdpa_kernel(_KERNELS):
            output = self.network(
                input_ids=torch.tensor([tokens], device=self.device),
                position_ids=torch.tensor([positions], device=self.device),
                logits_to_keep=torch.tensor(wanted, device=self.device),
                use_cache=False,
                rrs_attention=attend,
            )
        return output.logits[0]


def available_ram() -> int:
    # In a container, psutil reports the host's memory.
    limit_file = Path("/sys/fs/cgroup/memory.max")
    limit = limit_file.read_text().strip() if limit_file.exists() else "max"
    available = int(psutil.virtual_memory().available)
    return available if limit == "max" else min(available, int(limit) - psutil.Process().memory_info().rss)


@contextmanager
def _bars_on_terminals_only() -> Iterator[None]:
    def make_bar(factory: Any, args: Any, options: dict[str, Any]) -> Any:
        return factory(*args, **options | {"disable": not sys.stderr.isatty(), "leave": False})

    previous = transformers_logging.set_tqdm_hook(make_bar)
    try:
        yield
    finally:
        transformers_logging.set_tqdm_hook(previous)
