"""Write `report.html`: one file that needs no network, and whose policy lets it reach none."""

from base64 import b64encode
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from jinja2 import Environment, PackageLoader, StrictUndefined

from rrs_program.evaluation.analysis.texts import label
from rrs_program.report import charts, tables
from rrs_program.report.archive import Archive
from rrs_program.report.cells import POOLED
from rrs_program.report.contents import Contents

_SCRIPTS = ("passage.js", "fields.js", "story.js", "transcript.js", "view.js", "search.js", "place.js", "browser.js")
_KATEX_NOTICE = "/*! KaTeX: MIT licence, copyright Khan Academy and other contributors */\n"


@dataclass(frozen=True)
class Written:
    samples: int
    left_out: int
    """The samples whose transcripts did not fit."""


def write_page(contents: Contents, path: Path, max_megabytes: float) -> Written:
    """Transcripts pass through one at a time, and take at most `max_megabytes` of the file."""
    assets = files("rrs_program.report") / "assets"
    katex = (files("sphinxcontrib") / "katex.min.js").read_text("utf-8")
    own = "\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS)
    scripts, style = [_KATEX_NOTICE + katex, own], (assets / "page.css").read_text("utf-8")
    environment = Environment(
        loader=PackageLoader("rrs_program.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["label"] = label
    archive = Archive(contents.sections)

    # The page says near its top what was left out, which is known only once the payloads are made.
    with TemporaryFile("w+", encoding="ascii", dir=path.parent) as payloads, charts.style():
        left_out = len(archive.samples)
        for number, payload in archive.payloads(max_megabytes * 1e6):
            payloads.write(f'<script type="text/plain" id="sample-{number}">{payload}</script>\n')
            left_out -= 1
        payloads.seek(0)
        written = Written(len(archive.samples), left_out)
        page = environment.get_template("page.html").stream(
            contents=contents,
            tables=tables,
            pooled_heading=POOLED,
            charts=charts.Charts(contents.summaries),
            policy=_policy(scripts, style),
            scripts=scripts,
            style=style,
            index=archive.index(),
            payloads=payloads,
            written=written,
            max_megabytes=f"{max_megabytes:f}",
        )
        with TemporaryDirectory(dir=path.parent) as folder:  # So that the page is replaced whole, or not at all.
            unfinished = Path(folder, path.name)
            page.dump(str(unfinished), "utf-8")
            unfinished.replace(path)
    return written


def _policy(scripts: list[str], style: str) -> str:
    def allow(text: str) -> str:
        return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"

    # KaTeX sets style attributes on a few constructs. They can load nothing under the rest of the policy.
    return (
        f"default-src 'none'; script-src {' '.join(map(allow, scripts))}; style-src {allow(style)}; "
        "style-src-attr 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )
