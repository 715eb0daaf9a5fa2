"""Read the few of SGLang's own flags that bear on how it must be started."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from rrs_program.errors import InputError

# With any other backend, deterministic inference switches the radix cache off.
_DETERMINISTIC_WITH_CACHE = ("ascend", "fa3", "fa4", "triton")
# Workers could not share these, or they would fight the GPUs that each is given.
_ONE_WORKER_ONLY = ("--base-gpu-id", "--gpu-id-step", "--nccl-port", "--dist-init-addr", "--disaggregation-mode")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


class Flags:
    def __init__(self, words: Sequence[str]):
        self.words = list(words)
        self.names = {word.partition("=")[0] for word in words if word.startswith("--")}
        parser = _Parser(add_help=False, allow_abbrev=False)
        for short, long in (("tp", "tensor"), ("pp", "pipeline"), ("dp", "data")):
            parser.add_argument(f"--{short}", f"--{short}-size", f"--{long}-parallel-size", type=int, default=1)
        parser.add_argument("--nnodes", type=int, default=1)
        parser.add_argument("--device", default="cuda")
        parser.add_argument("--attention-backend")
        parser.add_argument("--api-key")
        read = parser.parse_known_args(words)[0]
        if min(read.tp, read.pp, read.dp, read.nnodes) < 1:
            raise InputError("--tp, --pp, --dp and --nnodes must be 1 or more")
        self.device: str = read.device
        self.api_key: str | None = read.api_key
        self.attention_backend: str | None = read.attention_backend
        self.nodes: int = read.nnodes
        # With data-parallel attention, the ranks are those of --tp and not further copies of the model.
        self.replicas: int = 1 if "--enable-dp-attention" in self.names else read.dp
        self.gpus: int = max(1, read.tp * read.pp * self.replicas // self.nodes)
        """The GPUs of this machine that one worker takes."""

    @property
    def networked(self) -> bool:
        """Whether the server's processes talk to others on other machines."""
        return self.nodes > 1 or bool(self.names & {"--dist-init-addr", "--disaggregation-mode"})

    def check(self, workers: int) -> None:
        clashes = [name for name in _ONE_WORKER_ONLY if name in self.names] + ["--nnodes"] * (self.nodes > 1)
        if workers > 1 and clashes:
            raise InputError(f"{clashes[0]} cannot go with --workers, which places each worker on this machine itself")

    def warnings(self) -> list[str]:
        found = [
            f"{name} makes each phase compute the draft again."
            for name in ("--disable-radix-cache", "--strip-thinking-cache")
            if name in self.names
        ]
        if "--enable-deterministic-inference" in self.names and self.attention_backend not in _DETERMINISTIC_WITH_CACHE:
            found.append("--enable-deterministic-inference may switch the cache off: add --attention-backend triton.")
        if self.replicas > 1:
            found.append("--dp sends a problem's phases to different caches: use --workers.")
        return found
