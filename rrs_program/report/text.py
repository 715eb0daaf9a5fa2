"""The report for a terminal, and as Markdown."""

from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console
from rich.segment import Segments
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from rrs_program.evaluation.analysis.texts import label
from rrs_program.report.cells import Table
from rrs_program.report.contents import Contents, Section
from rrs_program.transcript import as_markdown

_COLOURS = {"helps": "bold green", "hurts": "bold red"}
_WIDEST_HEADING = 20
_HEADING_HERE = "\ue000"  # `label` spells this out, so no cell holds it.


def print_report(contents: Contents, console: Console) -> None:
    """Each verdict follows its tables, where the eye lands when a command ends."""

    def say(text: str = "", style: str = "") -> None:
        # In a pipe a sentence stays on one line, for grep.
        console.print(Text(text, style), soft_wrap=not console.is_terminal)

    for section in contents.sections:
        say(section.name, "bold underline")
        console.print(Text(_settings(section), "dim"))
        console.print(Text(_terms(section), "dim"))
        for strategy in section.summary.strategies:
            say(label(strategy), "dim")
        print_tables(section.tables(narrow=True), console)
        say()
        for warning in section.summary.warnings:
            say(f"Warning: {label(warning)}", "yellow")
        say(label(section.summary.verdict.sentence), _COLOURS.get(section.summary.verdict.outcome, "bold"))
        for module in section.summary.modules:
            say(label(module.sentence), _COLOURS.get(module.outcome, "").removeprefix("bold "))
        say()
    print_tables(contents.models, console)
    for warning in contents.warnings:
        say(f"Warning: {warning}", "yellow")


def print_tables(tables: Iterable[Table], console: Console) -> None:
    for table in tables:
        console.print(Text(f"\n{table.title}", "bold"), soft_wrap=not console.is_terminal)
        grid = _rich(table, " [")
        too_wide = console.measure(grid, options=console.options.update_width(10_000)).maximum > console.width
        # rich has no cell that spans columns, and a long heading in the first would squeeze the figures.
        long_headings = (heading for heading, _ in table.groups if len(heading) > _WIDEST_HEADING)
        for line in console.render_lines(_rich(table, "\n[") if too_wide else grid, pad=False, new_lines=True):
            is_heading = any(_HEADING_HERE in segment.text for segment in line)
            console.print(Text(next(long_headings), "italic cyan") if is_heading else Segments(line))
        console.print(Text(table.note, "dim"))


def _settings(section: Section) -> str:
    return ", ".join(f"{name} {value}" for name, value in section.settings.items() if name != "model")


def _terms(section: Section) -> str:
    return " ".join(f"{name} {meaning}." for name, meaning in section.terms.items())


def _rich(table: Table, bracket: str) -> RichTable:
    """`bracket` opens an interval: beside its figure, or under it where wrapping would break it in two."""
    columns = [
        Column(Text(name.replace(": ", ":\n")), justify="left" if is_text else "right", overflow="fold")
        for name, is_text in zip(table.columns, table.textual, strict=True)
    ]
    shown = RichTable(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading, rows in table.groups:
        if heading:
            shown.add_row(Text(_HEADING_HERE if len(heading) > _WIDEST_HEADING else heading, "italic cyan"))
        for first, *rest in rows:
            cells = [Text(cell.replace(" [", bracket)) for cell in rest]
            shown.add_row(Text(f" {first}" if heading else first), *cells)
    return shown


def markdown(contents: Contents) -> str:
    return "\n\n".join(_blocks(contents))


def _blocks(contents: Contents) -> Iterator[str]:
    for section in contents.sections:
        yield f"## {_escape(section.name)}"
        yield f"**{_escape(section.summary.verdict.sentence)}**"
        if section.summary.modules:
            yield "\n".join(f"- {_escape(module.sentence)}" for module in section.summary.modules)
        yield from (f"> Warning: {_escape(warning)}" for warning in section.summary.warnings)
        yield f"Settings: {_escape(_settings(section))}. {_escape(_terms(section))}".rstrip()
        yield from map(_escape, section.summary.strategies)
        for table in section.tables():
            yield from _markdown_table(table, "###")
    for table in contents.models:
        yield from _markdown_table(table, "##")
    yield from (f"> Warning: {_escape(warning)}" for warning in contents.warnings)


def _markdown_table(table: Table, level: str) -> Iterator[str]:
    grouped = any(heading for heading, _ in table.groups)
    rule = ["---" if is_text else "---:" for is_text in [True] * grouped + table.textual]
    rows = [[heading] * grouped + row for heading, group in table.groups for row in group]
    lines = [["Benchmark"] * grouped + table.columns, rule, *rows]
    yield f"{level} {_escape(table.title)}"
    yield "\n".join(f"| {' | '.join(map(_escape, line))} |" for line in lines)
    yield _escape(table.note)


def _escape(text: str) -> str:
    return as_markdown(label(text))
