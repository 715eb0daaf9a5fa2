"""A wrapped predictor. To DSPy, its optimisers and its state files, it is the predictor that it was."""

import copy
from functools import cache
from types import new_class
from typing import Any

import dspy

from rrs_program.module import RRSModule
from rrs_program.transcript import recast
from rrs_program.wrap.adapter import Reflecting
from rrs_program.wrap.plan import Plan

_SAVED = "_reflection"


class Reflective(dspy.Predict):
    """Its draft is its own request, through the user's adapter. `rrs` holds the options and the later phases."""

    rrs: RRSModule
    _plan: Plan
    _plain: type[dspy.Predict]

    @staticmethod
    def of(predictor: dspy.Predict, rrs: RRSModule, plan: Plan) -> "Reflective":
        plain = predictor.unwrapped() if isinstance(predictor, Reflective) else copy.copy(predictor)
        kind: Any = type(plain)
        return recast(plain, _reflective(kind), rrs=rrs, _plan=plan, _plain=kind)

    def unwrapped(self) -> dspy.Predict:
        plain = recast(self, self._plain, history=[])
        for name in ("rrs", "_plan", "_plain"):
            delattr(plain, name)
        return plain

    def forward(self, **inputs: Any) -> Any:
        adapter = Reflecting(self, self.rrs, self._plan)
        with dspy.context(adapter=adapter):
            return adapter.described(super().forward(**inputs))

    async def aforward(self, **inputs: Any) -> Any:
        adapter = Reflecting(self, self.rrs, self._plan)
        with dspy.context(adapter=adapter):
            return adapter.described(await super().aforward(**inputs))

    @property
    def final_outputs(self) -> list[str]:
        """Those that a stream's listener may name."""
        return [*self.signature.output_fields, *self._plan.submitted]

    @property
    def repairs(self) -> bool:
        """Whether it mends only a broken draft, as it does unless a strategy was asked for."""
        return self._plan.repairs

    def named_parameters(self) -> list[tuple[str, Any]]:
        """Optimisers tune the user's wording, and find nothing else."""
        return [("self", self)]

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        saved = {"repairs": self.repairs, "module": self.rrs.dump_state(json_mode)}
        return {**super().dump_state(json_mode), _SAVED: saved}

    def load_state(self, state: dict[str, Any], *, allow_unsafe_lm_state: bool = False) -> "Reflective":
        """A plain predictor's state leaves the reflection as it is."""
        state = dict(state)
        saved = state.pop(_SAVED, None)
        if saved:
            self.rrs.load_state(saved["module"], allow_unsafe_lm_state=allow_unsafe_lm_state)
            # An agent may have gained a tool since, and its rules still hold.
            self.rrs.rules = self.rrs.rules.loaded(saved["module"]["initial"]["rrs"])
            self._plan = self._plan._replace(repairs=saved["repairs"])
        super().load_state(state, allow_unsafe_lm_state=allow_unsafe_lm_state)
        return self


@cache
def _reflective(kind: Any) -> type[Reflective]:
    """A subclass of the user's keeps its own methods."""
    if kind is dspy.Predict:
        return Reflective
    return new_class(kind.__name__, (Reflective, kind))
