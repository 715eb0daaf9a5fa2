"""The engine that needs no server: a transformers model in this process, with batching and a reused KV cache.

transformers' own continuous batching takes no seed for a request and shares prefixes only by whole pages. So the
model and its attention interface are transformers', and the scheduling is done here.
"""

from rrs_program.engines.local.engine import LocalEngine

__all__ = ["LocalEngine"]
