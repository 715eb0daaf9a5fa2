"""What is stored keeps the defaults that it was made under."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rrs_program.errors import InputError
from rrs_program.settings import PAPER_SHARES, Settings

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Defaults:
    """Where a format differs from today's."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    wording: Mapping[str, str] = field(default_factory=dict)
    """For each default signature of today, the one that stood in its place. By name, since a report loads no DSPy."""
    requires_gold: bool = True
    """Whether a run refuses gold answers that cannot be graded."""
    vote_has_checks: bool = True
    """Whether the `vote` method has the run's `verifier` and `same`."""
    has_costs: bool = True
    auto_repairs: bool = True
    """Whether `rrs-auto` picks rules, retries, and tries a program first."""

    def with_its_steps(self, settings: Settings) -> Settings:
        """With the steps that `auto` took in this format, in the place of today's."""
        if self.auto_repairs:
            return settings
        steps = ["draft" if step == "retry" else step for step in settings.evidence if step != "program-first"]
        return settings.model_copy(update={"evidence": tuple(steps)})


TODAY = Defaults()
_FORMER = {
    1: Defaults(
        settings={"shares": PAPER_SHARES, "placement": "inline", "reopen_thinking": True},
        wording={"BriefDiagnosis": "SelfDiagnosis", "BriefCorrection": "SelfCorrection"},
        requires_gold=False,
        vote_has_checks=False,
        has_costs=False,
        auto_repairs=False,
    ),
    2: Defaults(settings={"shares": PAPER_SHARES}, auto_repairs=False),
}


def defaults_of(stored: Mapping[str, Any], name: object = "the saved module") -> Defaults:
    """`stored` has the format's number, unless it is 1. One from a later release is refused."""
    version = stored.get("format_version", 1)
    if version > FORMAT_VERSION:
        raise InputError(f"{name} has format {version}, from a newer RRS: upgrade to open it")
    return _FORMER.get(version, TODAY)
