"""`rrs serve`: start SGLang for a model, and keep it running."""

import signal
from functools import partial
from typing import Annotated

from typer import Context, Option

from rrs_program.cli.terminal import err, say
from rrs_program.engines.registry import DEFAULT_MODEL

PASS_FLAGS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def serve(
    context: Context,
    model: Annotated[
        str, Option("--model", "--model-path", metavar="MODEL", help="A Hugging Face id or a folder.")
    ] = DEFAULT_MODEL,
    host: Annotated[str, Option("--host", metavar="HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", min=1, max=65535, metavar="PORT", help="The port.")] = 30000,
    workers: Annotated[int, Option(min=1, metavar="N", help="Copies of the model, behind SGLang's router.")] = 1,
    python: Annotated[
        str | None, Option(metavar="PATH", help="The Python of your own SGLang. Default: RRS installs one.")
    ] = None,
) -> None:
    """Start an SGLang server on this machine's GPUs. Other flags, such as --tp 2, go to SGLang."""
    from rrs_program.serving import supervisor

    log = partial(say, console=err)

    def ready(url: str) -> None:
        say(f"Serving {model} at {url}")
        say(f'Next: rrs solve --url {url} "What is 17 * 23?"')
        log("Ctrl-C stops it.")

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` ignores it.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        supervisor.serve(
            model, host=host, port=port, workers=workers, python=python, sglang_flags=context.args, say=log, ready=ready
        )
    except KeyboardInterrupt:
        log("Stopped.")
