"""Run the endpoint until a signal, and then let its requests finish."""

import gc
import signal
import socket
from concurrent.futures import wait

import uvicorn
from fastapi import FastAPI

from rrs_program import background


def serve(app: FastAPI, listener: socket.socket) -> None:
    """A second signal aborts the requests."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none", server_header=False))

    def stop(*_: object) -> None:
        server.force_exit, server.should_exit = server.should_exit, True

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    gc.freeze()  # Or each full collection would stall every stream while it walks the libraries.
    serving = background.submit(server.serve([listener]))  # On the engines' own loop, so that no token changes threads.
    while not wait([serving], timeout=0.5).done:  # On Windows, a signal interrupts no wait.
        pass
    serving.result()
