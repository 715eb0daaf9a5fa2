"""`rrs api` as a process."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import openai

from experiments.servers import free_port


def _command(*words):
    return [sys.executable, "-m", "rrs_program.cli", *map(str, words)]


@contextmanager
def served(*flags, command=_command, **variables):
    port, environment = free_port(), {k: v for k, v in os.environ.items() if k != "RRS_API_KEY"} | variables
    words = command("api", "--port", port, *flags)
    with (
        tempfile.NamedTemporaryFile("w+") as log,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log, text=True, env=environment) as process,
    ):

        def logged():
            with open(log.name) as file:  # noqa: PTH123
                return file.read()

        try:
            assert "Serving" in process.stdout.readline(), logged()
            url, key = f"http://127.0.0.1:{port}", variables.get("RRS_API_KEY", "none")
            client = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)
            with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=300) as http:
                yield SimpleNamespace(url=url, process=process, client=client, http=http, log=logged)
        finally:
            process.kill()
