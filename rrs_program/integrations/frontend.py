"""Export a module to SGLang's frontend.

The exported function runs the module's own cycle, and turns each of its requests into `gen` on a frontend state: the
draft on the program's state, and each branch on one of its forks. So the two cannot drift apart.
"""

import threading
from collections.abc import AsyncGenerator
from functools import cache
from typing import Any

import dspy
from dspy import lm15

from rrs_program import background
from rrs_program.engines.base import Completion, Engine, Job
from rrs_program.engines.bridge import AsyncBridge, engine_of
from rrs_program.engines.client import alike
from rrs_program.engines.constraint import Constraint
from rrs_program.engines.registry import open_engine
from rrs_program.engines.servers.sglang import completion_from
from rrs_program.errors import InputError, require
from rrs_program.writing.phases import Draft

_SAMPLING = {"temperature": 0.6, "top_p": 0.95}


def export(module: Any, lm: dspy.BaseLM | None) -> Any:
    require("frontend", "sglang")
    import sglang as sgl
    from sglang.lang.interpreter import StreamExecutor

    if not module.outline.is_one_round_of_forks:
        raise InputError(
            "to_sglang() exports the plain cycle, as one round of forks: the frontend cannot abort or regrow branches"
        )
    if module.tools or module.rules or module.needs_logprobs:
        raise InputError("to_sglang() exports the plain cycle: no tools, rules or exit_at")
    lm = lm or module.initial.lm or dspy.settings.lm
    if any(phase.lm and not alike(phase.lm, module.initial.lm or lm) for phase in module.predictors()):
        raise InputError("to_sglang() cannot export a phase on another model: the frontend runs on one backend")
    known = engine_of(lm) if lm else None
    module = module.deepcopy()
    module.set_lm(None)

    @cache
    def described(url: str, api_key: str | None) -> Engine:
        if known and known.template:
            return known
        return open_engine("sglang", None, url, api_key=api_key, template_args=known and known.template_args)

    def rrs(s: Any, **inputs: Any) -> dspy.Prediction | None:
        executor = getattr(s, "stream_executor", None)
        if not isinstance(executor, StreamExecutor):
            return None  # `run_batch` first traces the function for a constant prefix, and there is none.
        engine = _States(s, described(executor.backend.base_url, executor.backend.api_key), module.outline.width)
        sampling = {}
        for name, default in _SAMPLING.items():
            asked = getattr(executor.default_sampling_para, name)  # 1.0 unless `run` was told otherwise.
            sampling[name] = asked if asked != 1.0 else lm.kwargs.get(name) if lm else default
        # A state that has failed takes nothing more, so there are no retries.
        bridged = dspy.LM(
            "sglang/frontend", engine=None, async_engine=AsyncBridge({}, engine), cache=False, num_retries=0, **sampling
        )
        try:
            with dspy.context(lm=bridged):
                result: dspy.Prediction = background.run(module.acall(**inputs))
        finally:
            if engine.forks is not None:
                engine.forks.join()
        reflection = result.reflection
        for name, value in {
            "initial_answer": reflection.initial_answer,
            "critique": reflection.critique,
            **result,
        }.items():
            s[name] = value
        s["transcripts"] = [state.stream_executor.text_ for state in engine.forks or [s]]
        return result

    return sgl.function(rrs)


class _States(Engine):
    """Continues prompts on the states of one frontend program."""

    name = "sglang"
    takes_ids = False

    def __init__(self, trunk: Any, like: Engine, forks: int):
        self.model, self.template, self.context = like.model, like.template, like.context
        self.trunk, self.like, self.count = trunk, like, forks
        self.forks: Any = None
        self._idle: list[Any] = []
        self._choosing = threading.Lock()

    def honours(self, constraint: Constraint) -> bool:
        """The server may refuse a JSON schema, and a state that has failed cannot try again without it."""
        return bool(constraint.pattern) and self.like.honours(constraint)

    async def generate(self, job: Job) -> AsyncGenerator[Completion, None]:
        yield await background.in_thread(self._continue, job, isinstance(dspy.settings.caller_modules[-1], Draft))

    def _continue(self, job: Job, drafting: bool) -> Completion:
        import sglang as sgl

        assert self.template is not None
        prompt = self.template.for_text_server(job.text)
        state = self.trunk if drafting else self._fork_for(prompt)
        executor = state.stream_executor
        name = f"{'draft' if drafting else 'branch'}_{len(executor.variables)}"
        sampling = {"temperature": job.temperature, "top_p": job.top_p, "stop": list(job.stop)}
        sampling |= {"regex": job.constraint.pattern} if job.constraint else {}
        # One expression, because whatever is queued behind a failed one is waited for forever.
        state += prompt[len(executor.text_) :] + sgl.gen(name, max_tokens=job.max_tokens, **sampling)
        state.sync()
        meta = executor.meta_info.get(name)
        if not meta or not meta["finish_reason"]:
            executor.worker.join(5)  # It records the error last, as it exits.
            raise lm15.ProviderError(f"the frontend's request failed: {executor.error_}")
        if not drafting:
            self._idle.append(state)
        return completion_from(executor.variables[name], [], meta)

    def _fork_for(self, prompt: str) -> Any:
        """The fork whose text the prompt goes on from."""
        with self._choosing:
            if self.forks is None:
                self.forks = self.trunk.fork(self.count)
                self._idle = list(self.forks)
            fitting = [state for state in self._idle if prompt.startswith(state.stream_executor.text_)]
            state = max(fitting, key=lambda state: len(state.stream_executor.text_))
            self._idle.remove(state)
        return state
