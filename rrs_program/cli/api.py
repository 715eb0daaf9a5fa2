"""`rrs api`: reflection behind an OpenAI-compatible endpoint."""

import logging
import os
import socket
from typing import Annotated

from typer import Option

from rrs_program.cli.model_options import VARIANT_HELP, ModelFlags
from rrs_program.cli.solve import SolveFlags
from rrs_program.cli.terminal import err, out, say
from rrs_program.errors import EngineError, InputError, require
from rrs_program.serving import ports

_KEY, _UPSTREAM_KEY = "RRS_API_KEY", "RRS_UPSTREAM_API_KEY"


def api(
    *,
    host: Annotated[str, Option("--host", metavar="HOST", help="Any but loopback needs RRS_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", min=1, max=65535, metavar="PORT", help="The port.")] = 8000,
    models: ModelFlags,
    flags: SolveFlags,
    auto: Annotated[bool, Option("--auto", help="Give the first model the strategy of rrs-auto.")] = False,
    variants: Annotated[
        list[str] | None, Option("--variant", metavar="FILE", help=f"{VARIANT_HELP} May be repeated.")
    ] = None,
    run_code: Annotated[bool, Option("--run-code", help="Let strategies run the model's programs, sandboxed.")] = False,
    max_body: Annotated[int, Option(min=1, metavar="BYTES", help="The largest request.")] = 32 << 20,
    max_requests: Annotated[int, Option(min=1, metavar="N", help="The most choices in flight.")] = 512,
    traces: Annotated[bool, Option("--traces", help="Record a trace of each answer in MLflow.")] = False,
    experiment: Annotated[str | None, Option(metavar="NAME", help="In MLflow. Default: rrs.")] = None,
) -> None:
    """Serve reflection to any client of OpenAI's chat or Responses API."""
    require("api", "fastapi", "uvicorn", "prometheus_client")
    # The clients' key must not go upstream, where engines would send it, nor the other way round.
    key = os.environ.pop(_KEY, "").strip() or None
    if upstream := os.environ.get(_UPSTREAM_KEY):
        os.environ[_KEY] = upstream
    host, _ = ports.claim(host, port)
    if not key and not ports.is_loopback(host):
        raise InputError(
            f"anyone who can reach {host} could use your model: set {_KEY} to the key that clients must send"
        )
    options = flags.options()

    import dspy

    from rrs_program.api.app import Endpoint, application
    from rrs_program.api.failures import hide_secrets
    from rrs_program.api.models import offered_models
    from rrs_program.api.server import serve
    from rrs_program.integrations.tracking import Tracker

    for name in ("rrs_program", "dspy", "LiteLLM"):
        for handler in logging.getLogger(name).handlers:
            handler.addFilter(hide_secrets)
    offered_models(variants or (), options, auto=auto, run_code=run_code, critic_lm=None)  # Before a model is loaded.
    try:
        lms = models.connect()
    except EngineError as error:
        raise EngineError(str(error).replace(_KEY, _UPSTREAM_KEY)) from None
    offered = offered_models(variants or (), options, auto=auto, run_code=run_code, critic_lm=lms.get("critic_lm"))
    tracker = Tracker(traces)
    tracker.start(os.urandom(8).hex(), "api", {"model": lms["lm"].model, "strategy": offered["rrs"].plan}, experiment)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with tracker.tracing(), socket.create_server((host, port), family=family, backlog=2048) as listener:
        endpoint = Endpoint(offered, key, max_body, max_requests, lm=lms["lm"], callbacks=dspy.settings.callbacks)
        say(f"Serving {', '.join(offered)} at {ports.url(host, port)}/v1")
        out.file.flush()
        say("Ctrl-C stops it, once the running requests have finished.", err)
        serve(application(endpoint), listener)
    tracker.finish("FINISHED")
