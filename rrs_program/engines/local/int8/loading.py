"""Build an 8-bit network from a checkpoint, one tensor at a time, so that its own weights are never all in memory."""

import json
import logging
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from safetensors import safe_open
from transformers import AutoModelForCausalLM, GenerationConfig
from transformers.utils import GENERATION_CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file
from transformers.utils.logging import tqdm

from rrs_program.engines.local.int8 import kernels
from rrs_program.engines.local.int8.layers import KernelLinear, PortableLinear
from rrs_program.errors import EngineError

logger = logging.getLogger(__name__)


def load_network(name: str, revision: str | None, config: Any) -> Any:
    if getattr(config, "quantization_config", None):
        raise EngineError(f"{name} is quantised already: leave out the precision, or name the original model")
    if isinstance(library := kernels.load(), str):
        logger.warning("int8 saves memory here but is slow, since %s.", library)
    files = _files(name, revision)
    with init_empty_weights(include_buffers=False):
        network = AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    if _find(name, revision, GENERATION_CONFIG_NAME):
        network.generation_config = GenerationConfig.from_pretrained(name, revision=revision)
    tied = network.all_tied_weights_keys

    def read(key: str) -> torch.Tensor:
        key = key if key in files else tied.get(key, key)
        if key not in files:
            raise EngineError(f"{name} cannot run in int8, as its checkpoint has no {key}: use another precision")
        # Opened anew for each tensor: the pages that were read stay in memory for as long as the file is mapped.
        with safe_open(files[key], "pt") as file:
            return file.get_tensor(key)

    for path in tqdm([path for path, _ in network.named_modules()], desc="Loading weights"):
        module = network.get_submodule(path)
        stored = {key: read(f"{path}.{key}".lstrip(".")) for key, _ in module.named_parameters(recurse=False)}
        if any(tensor.shape != getattr(module, key).shape for key, tensor in stored.items()):
            raise EngineError(f"the weights of {path} in {name} have another shape than its config says")
        if type(module) is torch.nn.Linear:
            weights = stored["weight"], stored["bias"].float() if "bias" in stored else None
            layer = PortableLinear(*weights) if isinstance(library, str) else KernelLinear(*weights, library)
            network.set_submodule(path, layer)
        elif isinstance(module, torch.nn.Embedding):
            # The table stays mapped from its file, and only the rows in use are ever read.
            module.load_state_dict(stored, assign=True)
            module.register_forward_hook(lambda module, inputs, rows: rows.float())
        elif stored:
            module.load_state_dict({key: stored[key].float() for key in stored}, strict=False, assign=True)
    return network


def _find(name: str, revision: str | None, file: str) -> str | None:
    return cached_file(name, file, revision=revision, _raise_exceptions_for_missing_entries=False)


def _files(name: str, revision: str | None) -> dict[str, str]:
    """The file that holds each tensor."""
    if index := _find(name, revision, SAFE_WEIGHTS_INDEX_NAME):
        shards = json.loads(Path(index).read_bytes())["weight_map"]
        paths = {shard: cached_file(name, shard, revision=revision) for shard in set(shards.values())}
        return {key: paths[shard] for key, shard in shards.items()}
    if not (path := _find(name, revision, SAFE_WEIGHTS_NAME)):
        raise EngineError(f"{name} cannot run in int8, as it has no safetensors weights")
    with safe_open(path, "pt") as file:
        return dict.fromkeys(file.keys(), path)
