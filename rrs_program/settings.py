"""How a cycle runs. Plain values only, so that they can be saved with the wording."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer, field_validator, model_validator

from rrs_program.errors import InputError

PAPER_SHARES = (0.7, 0.1, 0.2)
FOCUSES = {
    "logic": "Look above all for a step that does not follow from those before it.",
    "calculation": "Look above all for a slip in the arithmetic or algebra: do each calculation again.",
    "constraints": "Look above all for a condition of the problem that was misread or not used.",
    "omissions": "Look above all for a case or a step that was left out.",
}
Evidence = Literal["program-first", "program", "program-for-data", "critique", "retry", "draft", "thinking"]
_Share = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    """The options of `RRSModule`, which describes each."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    budget: int = Field(default=8192, ge=16)
    shares: tuple[_Share, _Share, _Share] | None = None
    placement: Literal["inline", "turn"] = "turn"
    reopen_thinking: bool = False
    cycle: Literal["full", "critique-only", "direct-revision"] = "full"
    forks: int = Field(default=1, ge=1, le=256)
    focus: tuple[str, ...] = ()
    rounds: int = Field(default=1, ge=1, le=64)
    adaptive: bool = False
    max_votes: int = Field(default=16, ge=2, le=256)
    total_budget: int | None = None
    system: str | None = None
    vote_on: tuple[str, ...] = ()
    """Empty for all outputs."""
    threshold: float | None = None
    verifier_timeout: float = Field(default=120.0, gt=0)
    when: Literal["always", "unsure"] = "always"
    min_confidence: float = Field(default=0.9, ge=0, le=1)
    evidence: tuple[Evidence, ...] = Field(default=(), max_length=255)
    whole_draft: bool = False
    exit_at: float | None = Field(default=None, gt=0, le=1)
    race: int = Field(default=1, ge=1, le=256)
    on_fail: Literal["raise", "best"] = "raise"
    keep: tuple[str, ...] = ()
    probe_threshold: float = Field(default=0.5, gt=0, lt=1)

    @field_validator("shares")
    @classmethod
    def _as_fractions(cls, shares: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return shares and tuple(round(share / sum(shares), 9) for share in shares)

    @field_validator("focus", mode="before")
    @classmethod
    def _one_or_all(cls, focus: Any) -> Any:
        if focus is True:
            return tuple(FOCUSES)
        if isinstance(focus, str):
            return (focus,)
        return focus or ()

    @field_validator("vote_on", "evidence", "keep", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        if names is None:
            return ()
        if isinstance(names, str):
            return (names,)
        return names

    @field_validator("vote_on")
    @classmethod
    def _in_no_order(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(names)))

    @field_serializer("vote_on", when_used="json")
    def _null_for_all(self, names: tuple[str, ...]) -> list[str] | None:
        """A stored run takes null for an option that it did not record, and so still resumes."""
        return list(names) or None

    @field_validator("system")
    @classmethod
    def _some_text(cls, system: str | None) -> str | None:
        return system.encode().decode() if system and system.strip() else None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.total_budget is not None and self.total_budget < self.budget:
            raise ValueError(f"total_budget ({self.total_budget}) is below the budget of one path ({self.budget})")
        if self.adaptive and self.cycle != "full":
            raise ValueError("adaptive needs the full cycle")
        if self.evidence and (self.adaptive or self.forks > 1 or self.rounds > 1):
            raise ValueError("evidence, which auto also sets, takes no forks, rounds or adaptive: it goes step by step")
        if "program-first" in self.evidence[1:]:
            raise ValueError("program-first comes before the draft, so it can only be the first step of evidence")
        if self.race > 1 and self.adaptive:
            raise ValueError("race and adaptive both start further drafts: choose one")
        return self

    @property
    def split(self) -> tuple[float, float, float]:
        """The proportions of the three phases."""
        return self.shares or PAPER_SHARES

    @property
    def draft_share(self) -> float:
        """Of the budget, for the draft's first request."""
        return self.shares[0] if self.shares else 1.0

    @property
    def drafts_whole(self) -> bool:
        return self.whole_draft or self.shares is None

    def updated(self, **changes: Any) -> "Settings":
        if changes.get("whole_draft") is False and "shares" not in changes:
            changes["shares"] = self.split
        try:
            return Settings(**self.model_dump(exclude_unset=True) | changes)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            if first["loc"]:
                name = str(first["loc"][0])
                cause = f"{name}={changes.get(name)!r}: {cause}"
            raise InputError(cause) from None

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Settings":
        """With these values for the options that were not given."""
        return self.updated(**{name: value for name, value in defaults.items() if name not in self.model_fields_set})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and vars(self) == vars(other)  # Whether given or left at its default.

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle from before an option existed has that option off."""
        super().__setstate__(state | {"__dict__": vars(Settings()) | state["__dict__"]})
