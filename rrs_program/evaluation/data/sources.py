"""Turn a SOURCE into rows: a benchmark's name, `NAME=PATH`, a file, a dataset's folder or a Hub id."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rrs_program.errors import InputError, require
from rrs_program.evaluation.data.benchmarks import BBH, BENCHMARKS, Benchmark, find_benchmark
from rrs_program.evaluation.data.escapes import with_backslashes
from rrs_program.evaluation.data.livecodebench import TESTS
from rrs_program.evaluation.data.practice import practice_rows
from rrs_program.evaluation.data.tables import SUFFIXES, Row, read_rows, tidy

_NAMES = ", ".join(dict.fromkeys(re.sub("^bbh_.*", "bbh_TASK", benchmark.name) for benchmark in BENCHMARKS))
_NOT_DATA = re.compile(r"(?:^|/)(?:\.|dataset_infos?\.json|config\.json)|\.txt$")


@dataclass(frozen=True)
class Source:
    """A benchmark, named or the user's own, and the local path that stands in for the Hub, if any."""

    benchmark: Benchmark
    path: Path | None = None

    def __str__(self) -> str:
        return str(self.path or self.benchmark.hub or self.benchmark.name)

    def rows(
        self, columns: Collection[str], *, split: str | None, config: str | None, encoding: str | None
    ) -> Iterator[tuple[int, Row]]:
        read = partial(read_rows, columns=columns, encoding=encoding, verbatim=TESTS)
        if files := self._beside_a_script(split, config):
            return read(files[0]) if len(files) == 1 else enumerate((row for file in files for _, row in read(file)), 1)
        if self.path.is_dir() if self.path else self.benchmark.hub:
            config = config or (None if self.path else self.benchmark.config)
            return _dataset(str(self), config, split, self.benchmark.split, columns)
        if split or config:
            raise InputError(f"{self} has no splits or configs; --split and --hub-config are for Hub datasets")
        if self.path:
            return read(self.path)
        if self.benchmark.kind:
            from rrs_program.tasks.builtin import file_of

            return enumerate(file_of(self.benchmark.kind).rows(), 1)
        return enumerate(practice_rows(), 1)

    def _beside_a_script(self, split: str | None, config: str | None) -> list[Path]:
        """The data files of a folder with a loading script, which `datasets` refuses. The script is never run."""
        if not (folder := self.path) or not any(folder.glob("*.py")):
            return []
        name = split or self.benchmark.split or "test"
        if files := _of_split(_tables(folder, "*"), name):
            if config:
                raise InputError(f"{self} has no configs without its script; for LiveCodeBench, give --release")
            return [folder / file for file in files]
        if not (folder / f"{folder.name}.py").is_file():  # `datasets` minds no other script.
            return []
        tables = [file for file in _tables(folder, "**/*") if not _NOT_DATA.search(file.as_posix())]
        chosen = [file for file in tables if not config or config in file.parent.parts]
        files = _of_split(chosen, name) or (chosen if len(chosen) == 1 and not split else [])
        if len({(file.parent, file.suffix) for file in files}) != 1:
            has = ", ".join(map(str, (files or tables)[:20]))
            advice = f"choose with --split or --hub-config, or give one of its files: {has}"
            raise InputError(
                f"{self}: RRS never runs a loading script, and cannot tell which files are the split {name!r}; "
                + (advice if has else "the folder has no data files, so download them")
            )
        return [folder / file for file in files]

    def as_own(self) -> "Source":
        """The same rows, read as a table of the user's."""
        name = stem(self.path) if self.path and self.benchmark.kind else self.benchmark.name
        kind = "" if self.path else self.benchmark.kind
        return Source(replace(self.benchmark, name=name, own=True, kind=kind), self.path)


def stem(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem or path.resolve().name


def _tables(folder: Path, pattern: str) -> list[Path]:
    files = (file for file in folder.glob(pattern) if file.name.lower().removesuffix(".gz").endswith(SUFFIXES))
    return sorted(file.relative_to(folder) for file in files)


def _of_split(files: list[Path], split: str) -> list[Path]:
    """In order: `test.jsonl`, `test2.jsonl` and so on, or else the files in a folder named `test`."""
    name = re.compile(rf"{re.escape(split)}(?:[-_]?(\d+).*)?")
    found = {file: int(match[1] or 0) for file in files if (match := name.fullmatch(stem(file)))}
    return sorted(found, key=found.__getitem__) or [file for file in files if file.parent.name == split]


def find_source(source: str | Path) -> Source:
    text = str(source)
    # A name wins over a folder of that name, which is likely to be a run's output.
    if isinstance(source, str) and (benchmark := find_benchmark(text)):
        return Source(benchmark)
    if text and (path := _path(text)).exists():
        known = find_benchmark(name := stem(path) if path.name else path.resolve().name)
        return Source(known if known and (known.hub or known.kind) else Benchmark(name, own=True), path)
    if re.fullmatch(r"bbh(?:[_:-]\w*)?(?:=.*)?", text) and not find_benchmark(text.partition("=")[0]):
        raise InputError(f"name one of BIG-Bench Hard's tasks, as bbh_TASK: {', '.join(sorted(BBH))}")
    name, equals, location = text.partition("=")
    if equals and "/" not in name:
        if not (benchmark := find_benchmark(name)):
            raise InputError(f"{name!r} is not a benchmark ({_NAMES}); give your own file without NAME=")
        if not location or not _path(location).exists():
            raise InputError(f"{location or text}: no such file")
        return Source(benchmark, _path(location))
    if text.lower().endswith((*SUFFIXES, ".xlsx", ".xls", ".gz")) or isinstance(source, Path):
        raise InputError(f"{text}: no such file")
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text):
        return Source(Benchmark(text, hub=text, own=True))
    raise InputError(f"{text!r} is not a file, a Hub dataset (owner/name) or a benchmark ({_NAMES})")


def _path(text: str) -> Path:
    # The shell does not expand the tilde in NAME=~/file.
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def _dataset(
    location: str, config: str | None, split: str | None, usual_split: str | None, columns: Collection[str]
) -> Iterator[tuple[int, Row]]:
    require("eval", "datasets")
    import datasets

    splits = _load(location, config)
    if split is None:
        split = next(iter(splits)) if len(splits) == 1 else usual_split or "test"
    if split not in splits:
        raise InputError(f"{location} has no split {split!r}; choose with --split from: {', '.join(splits)}")
    dataset = splits[split]
    if dataset.info.builder_name == "csv":
        # Its types were guessed, which loses `007` and `NA`. Now that the columns are known, ask for text.
        text = datasets.Features({name: datasets.Value("string") for name in dataset.column_names})
        dataset = _load(location, config, features=text, keep_default_na=False)[split]
    # Decoding a picture needs libraries that no text problem does.
    media = [name for name, feature in dataset.features.items() if isinstance(feature, datasets.Image | datasets.Audio)]
    rows = tidy(enumerate(dataset.remove_columns(media), 1), columns)
    if dataset.info.builder_name == "json" and Path(location).is_dir():
        rows = with_backslashes(location, rows, frozenset(columns) - {TESTS})
    try:
        yield from rows
    except InputError as error:
        raise InputError(f"{location}: {error}") from error


def _load(location: str, config: str | None, **options: Any) -> Any:
    import datasets

    try:
        return datasets.load_dataset(location, config, **options)
    except Exception as error:  # The Hub's client, the builders and Arrow share no base class.
        cause = str(error.__cause__ or error)[:400]
        advice = "give one of its files" if Path(location).is_dir() else "for a local copy, give its file or NAME=PATH"
        raise InputError(f"cannot load {location}: {cause} ({advice})") from error
