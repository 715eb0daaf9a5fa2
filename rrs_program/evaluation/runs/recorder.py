"""Store a run's requests as they end, hold them to the limit of cost, and notice another model's replies."""

import math
import re
import threading
import zlib
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path

import dspy

from rrs_program.engines.base import Completion
from rrs_program.engines.client import address_of, derive
from rrs_program.errors import ModelChanged
from rrs_program.evaluation.methods.calls import follow_calls
from rrs_program.evaluation.runs.jsonl import Appender
from rrs_program.evaluation.runs.records import Request
from rrs_program.evaluation.runs.requests import Requests, Unit
from rrs_program.evaluation.runs.store import Run
from rrs_program.transcript import Step
from rrs_program.writing.replay import Keeper, Replay

OF_METRIC = "the metric's "
"""Before the name of such an LM, in `RunInfo.served`."""
_CHOOSES_A_MODEL = re.compile(r"(?i)(?:/auto|router)$")


class Recorder:
    """`lm` is the run's own. Its address may change from one sitting to the next."""

    def __init__(self, run: Run, lm: dspy.BaseLM | None = None):
        follow_calls()
        self.run = run
        self.on_request: Callable[[Step], None] = lambda step: None
        self.unpriced = ""
        """An LM whose price is unknown, once it has answered under a limit of cost."""
        self._home = lm and address_of(lm)
        self.max_cost: float | None = None
        self._spent = 0.0
        self._files: dict[Path, Appender] = {}
        self._lock = threading.Lock()

    def limit_cost(self, max_cost: float | None) -> None:
        """Make no new request once the folder's requests have cost so many dollars."""
        self.max_cost = max_cost
        self._spent = math.fsum(filter(None, self.run.costs))

    def may_ask(self) -> bool:
        return self.max_cost is None or (self._spent < self.max_cost and not self.unpriced)

    def replay(self, unit: Unit) -> Replay:
        """A replay that knows the stored replies for a sample, and stores each new one."""
        return self._replay(self.run.transcripts, unit, "")

    def metric_replay(self, unit: Unit) -> Replay:
        """The same for the metric. Its requests hold the gold answer, so no method shares them."""
        return self._replay(self.run.metric_requests, unit, OF_METRIC)

    def place_of(self, owner: str, lm: dspy.BaseLM) -> str:
        """Empty for a method's LM at the run's own address. An address may hold a secret, so this is a digest."""
        address = address_of(lm)
        is_at_home = address == self._home and owner != OF_METRIC
        return "" if is_at_home or not address else f" at {derive(address):08x}"

    def confirm(self, owner: str, lm: dspy.BaseLM, served: str) -> None:
        if _CHOOSES_A_MODEL.search(lm.model):
            return
        name = owner + lm.model + self.place_of(owner, lm)
        with self._lock:
            if name not in self.run.info.served:
                self.run.info.served[name] = served
                self.run.save_info()
        if (before := self.run.info.served[name]) != served:
            raise ModelChanged(
                f"{owner}{lm.model} is now answered by {served}, and no longer by {before}, "
                "so this would mix two experiments: bring that model back, or use another folder"
            )

    def keep(self, requests: Requests, unit: Unit, step: Step, completion: Completion) -> None:
        request = Request(
            benchmark=unit[0],
            problem_id=unit[1],
            sample=unit[2],
            ids=b64encode(zlib.compress(completion.ids, 1)).decode() if completion.ids else "",
            stopped_on=completion.stopped_on,
            logprobs=completion.logprobs,
            seconds=completion.seconds,
            cache_writes=completion.cache_writes,
            **{name: value for name, value in vars(step).items() if name in Request.model_fields},
        )
        with self._lock:
            if requests.path not in self._files:
                self._files[requests.path] = Appender(requests.path)
            requests.index.add(self._files[requests.path].add(request), request)
            self._spent += step.cost or 0.0
        if step.cost is None and self.max_cost is not None:
            self.unpriced = step.model
        self.on_request(step)

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def _replay(self, requests: Requests, unit: Unit, owner: str) -> Replay:
        keeper = _OfSample(self, requests, unit, owner)
        return Replay("/".join(map(str, unit)), requests.completions(unit), keeper, self.run.info.date)


class _OfSample(Keeper):
    def __init__(self, recorder: Recorder, requests: Requests, unit: Unit, owner: str):
        self._recorder = recorder
        self._requests = requests
        self._unit = unit
        self._owner = owner

    def may_ask(self) -> bool:
        return self._recorder.may_ask()

    def keep(self, step: Step, completion: Completion) -> None:
        self._recorder.keep(self._requests, self._unit, step, completion)

    def place_of(self, lm: dspy.BaseLM) -> str:
        return self._recorder.place_of(self._owner, lm)

    def confirm(self, lm: dspy.BaseLM, served: str) -> None:
        self._recorder.confirm(self._owner, lm, served)
