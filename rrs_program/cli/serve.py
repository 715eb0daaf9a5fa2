"""`rrs serve`: start SGLang for a model, and keep it running."""

import signal
from typing import Annotated

import typer

from rrs_program.cli.terminal import err, out, plain
from rrs_program.engines.registry import DEFAULT_MODEL

PASS_FLAGS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def serve(
    context: typer.Context,
    model: Annotated[
        str, typer.Option("--model", "--model-path", metavar="MODEL", help="A Hugging Face id or a folder.")
    ] = DEFAULT_MODEL,
    host: Annotated[str, typer.Option("--host", metavar="HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", min=1, max=65535, metavar="PORT", help="The port.")] = 30000,
    workers: Annotated[
        int, typer.Option("--workers", min=1, metavar="N", help="Copies of the model, behind SGLang's router.")
    ] = 1,
    python: Annotated[
        str | None,
        typer.Option("--python", metavar="PATH", help="The Python of your own SGLang. Default: RRS installs one."),
    ] = None,
) -> None:
    """Start an SGLang server on this machine's GPUs. Other flags, such as --tp 2, go to SGLang."""
    from rrs_program.serving import supervisor

    def say(message: str) -> None:
        err.print(plain(message), soft_wrap=True)

    def ready(url: str) -> None:
        out.print(plain(f"Serving {model} at {url}"), soft_wrap=True)
        out.print(f'Next: rrs solve --url {url} "What is 17 * 23?"', soft_wrap=True)
        say("Ctrl-C stops it.")

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` ignores it.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        supervisor.serve(
            model, host=host, port=port, workers=workers, python=python, sglang_flags=context.args, say=say, ready=ready
        )
    except KeyboardInterrupt:
        say("Stopped.")
