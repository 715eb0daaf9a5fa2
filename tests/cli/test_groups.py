"""Flags that are declared once and shared."""

from dataclasses import dataclass
from typing import Annotated

import pytest
from typer import Option, Typer
from typer.main import get_command
from typer.testing import CliRunner

from rrs_program.cli import app
from rrs_program.cli.groups import expand_groups


def test_a_group_becomes_flags_and_comes_back_filled_in():
    @dataclass
    class Size:
        width: Annotated[int, Option(min=1)] = 1
        height: int = 2

    def draw(name: str, size: Size, fill: bool = False):
        seen.append((name, size, fill))

    seen, tool = [], Typer()
    tool.command()(expand_groups(draw))
    assert CliRunner().invoke(tool, ["box", "--width", "3", "--fill"]).exit_code == 0
    assert CliRunner().invoke(tool, ["box", "--width", "0"]).exit_code == 2
    assert seen == [("box", Size(3, 2), True)]


MODEL = "model url engine precision thinking no-thinking template-arg seed temperature top-p timeout"
CYCLE = "system budget shares placement reopen-thinking no-reopen-thinking rounds forks variant"
SOURCE = "limit problem-column gold-column id-column split hub-config release since until encoding"
GRADING = "tolerance sandbox no-sandbox track no-track"
RUN = f"{MODEL} {CYCLE} {SOURCE} {GRADING} out concurrency experiment"
RELEASED = {
    "solve": f"{MODEL} {CYCLE} focus total-budget adaptive no-adaptive code",
    "data": SOURCE,
    "regrade": f"{GRADING} problems",
    "eval": f"{RUN} focus total-budget config methods samples public-tests no-public-tests traces",
    "optimize": f"{RUN} optimizer proposer-model proposer-url max-trials token-price tune-draft drafts name alias",
}


@pytest.mark.parametrize("command", RELEASED)
def test_renaming_a_field_does_not_lose_a_released_flag(command):
    flags = {flag for each in get_command(app).commands[command].params for flag in each.opts + each.secondary_opts}
    assert flags >= {f"--{name}" for name in [*RELEASED[command].split(), "json"]}
