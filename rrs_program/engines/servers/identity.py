"""Notice a server that has restarted with another model. No reply of its own says so."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import orjson

from rrs_program.engines.servers.http import Server
from rrs_program.engines.servers.names import hub_id
from rrs_program.errors import ModelChanged


class Identity:
    def __init__(self, server: Server, path: str, models_in: Callable[[dict[str, Any]], list[str]], ours: str):
        self._server, self._path, self._models_in, self._ours = server, path, models_in, ours
        self._lock, self._asked = asyncio.Lock(), 0.0

    async def confirm(self) -> None:
        """Call it after a reply. Those who wait together share one question."""
        arrived = time.monotonic()
        async with self._lock:
            if self._asked > arrived:
                return
            asked = time.monotonic()
            async with self._server.request(self._path) as response:
                models = self._models_in(orjson.loads(await response.read()))
            if self._ours not in models:
                now = ", ".join(models[:5]) or "no model"
                raise ModelChanged(f"the server at {self._server.url} now runs {now}, and no longer {self._ours}")
            self._asked = asked


def of_cards(page: dict[str, Any]) -> list[str]:
    """From `/v1/models`. vLLM may give the weights of one model the name of another."""
    return [hub_id(card.get("root") or card["id"]) for card in page.get("data") or []]
