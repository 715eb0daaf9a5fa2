"""What a report says, whatever form it is shown in."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rrs_program.evaluation.analysis.overview import Summary
from rrs_program.evaluation.analysis.settings import in_words
from rrs_program.evaluation.analysis.summary import summarise
from rrs_program.evaluation.analysis.texts import label
from rrs_program.evaluation.methods import BASELINE
from rrs_program.evaluation.runs import Run
from rrs_program.evaluation.study.figures import StudyTable, study_tables
from rrs_program.report import side_by_side, tables
from rrs_program.report.cells import Table

_METHODS = {
    "rrs": "drafts, criticises the draft and revises it",
    "rrs-auto": "drafts, and gathers evidence while in doubt",
    "rrs-adaptive": "reflects until the answer is settled",
    "base": "is one draft, with no reflection",
    "base-forced": "is one draft, made to answer if it runs out of tokens",
    "vote": "is a vote of several drafts",
    "resample": "writes drafts until one passes or leads",
    "program": "is one Python program, with no draft",
    "critique-only": "keeps the draft's answer",
    "direct-revision": "revises with no critique",
}
_OF_A_PROGRAM = {
    "rrs": "is the program as it is",
    "base-forced": "is the program with reflection off",
    "rrs-only": "lets only the named module reflect",
}


@dataclass(frozen=True)
class Section:
    """One run."""

    name: str
    run: Run
    summary: Summary
    study: list[StudyTable]

    @property
    def settings(self) -> dict[str, str]:
        return in_words(self.run)

    @property
    def terms(self) -> dict[str, str]:
        """What the run's methods are."""
        known = _OF_A_PROGRAM if self.programs else _METHODS
        if self.summary.control == BASELINE:
            known = known | {BASELINE: "is the program that you had"}
        if not self.programs and any(arm.definition.get("rule") for arm in self.run.info.arms):
            known = known | {"rrs": "drafts, and repairs what breaks a rule"}
        return {row.method: known[row.method] for row in self.summary.rows if row.method in known}

    @property
    def programs(self) -> set[str]:
        """The arms that are a user's whole program, with reflection on or off."""
        return self.run.info.programs - {BASELINE}

    def comparison(self, *, narrow: bool = False) -> list[Table]:
        return tables.comparison(self.summary, narrow=narrow, costed=self.run.defaults.has_costs)

    @property
    def study_tables(self) -> list[Table]:
        return [*map(Table.of_study, self.study)]

    def tables(self, *, narrow: bool = False) -> list[Table]:
        """Those that have rows."""
        builders = (tables.model_tokens, tables.flips, tables.rules, tables.critiques, tables.ablation, tables.samplers)
        details = [build(self.summary) for build in (*builders, tables.confidence)]
        every = [*self.comparison(narrow=narrow), tables.metrics(self.summary), *details, *self.study_tables]
        return [table for table in every if table.groups]


class Contents:
    def __init__(self, folders: list[Path]):
        distinct = {folder.resolve(): folder for folder in folders}
        runs = [Run(folder) for folder in distinct.values()]
        self.sections = [
            Section(name, run, summarise(run), study_tables(run)) for name, run in zip(_names(runs), runs, strict=True)
        ]

    @property
    def summaries(self) -> dict[str, Summary]:
        return {section.name: section.summary for section in self.sections}

    def has(self, method: str) -> bool:
        return any(row.method == method for section in self.sections for row in section.summary.rows)

    @property
    def models(self) -> list[Table]:
        return side_by_side.models(self.summaries) if len(self.sections) > 1 else []

    @property
    def warnings(self) -> list[str]:
        """What makes the runs unlike each other, besides the model."""
        infos = [section.run.info for section in self.sections]
        settings: list[dict[str, Any]] = [{"other_options": {}} | info.settings for info in infos]
        # Each model has its own template.
        names = dict.fromkeys(name for given in settings for name in given if name not in ("model", "template"))
        unlike = [name for name in names if any(given.get(name) != settings[0].get(name) for given in settings)]
        warnings = [f"The runs differ in {label(', '.join(unlike))}."] if unlike else []
        if len({info.data_hash for info in infos}) > 1:
            figures = "scores" if any(section.summary.scores for section in self.sections) else "Pass@1 figures"
            warnings.append(f"The runs were made on different problems, so their {figures} may not be comparable.")
        return warnings

    def to_dict(self) -> dict[str, Any]:
        runs = [{"name": s.name, **s.summary.to_dict(), "study": [*map(asdict, s.study)]} for s in self.sections]
        return {"runs": runs, "warnings": self.warnings}


def _names(runs: list[Run]) -> list[str]:
    """Each run's model; with its folder, and then its place, where that alone would not tell it apart."""
    names = [label(run.info.settings.get("model") or run.folder.resolve().name) for run in runs]
    for extras in ([label(run.folder.resolve().name) for run in runs], range(1, len(runs) + 1)):
        uses = Counter(names)
        names = [f"{name} ({extra})" if uses[name] > 1 else name for name, extra in zip(names, extras, strict=True)]
    return names
