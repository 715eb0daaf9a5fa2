"""The package as users get it."""

import os
import subprocess
import sys
import sysconfig
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import rrs_program
from experiments.servers import MODEL
from tests.scripted import Scripted

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_help_imports_no_heavy_library():
    log = run(sys.executable, "-X", "importtime", "-m", "rrs_program.cli", "--help").stderr
    imported = {line.split("|")[-1].strip().partition(".")[0] for line in log.splitlines()}
    assert "typer" in imported and not imported & {"dspy", "litellm", "mlflow", "datasets", "torch", "transformers"}


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("rrs_program", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules - {"rrs_program"}}
    assert list(TopologicalSorter(imports).static_order())


def test_no_experiment_imports_the_tests():
    assert [path for path in ROOT.glob("experiments/**/*.py") if "from tests" in path.read_text()] == []


def test_every_public_name_is_there():
    assert all(callable(getattr(rrs_program, name)) for name in rrs_program.__all__ if name != "rules")
    assert all(callable(getattr(rrs_program.rules, name)) for name in rrs_program.rules.__all__)


@pytest.mark.server
def test_the_module_needs_no_extra_against_a_server():
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'mlflow', 'datasets', 'scipy', 'sglang', 'optuna']))\n"
        "import dspy, rrs_program as rrs\n"
        "dspy.configure(lm=rrs.connect(url=sys.argv[1])); print(rrs.RRSModule()(problem='p').answer)\n"
        "try: rrs.connect()\n"
        "except rrs.RRSError as error: print(error)"
    )
    with Scripted() as server:
        answer, refusal = run(sys.executable, "-c", program, server.url).stdout.splitlines()
    assert answer == "2" and "install the 'local' extra" in refusal


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.model
def test_solve_runs_on_the_local_engine_outside_the_checkout(tmp_path, origin):
    source = f"git+file://{ROOT}"
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
        (source,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, source)
    # -S keeps the editable checkout off the path; the dependencies are borrowed from this environment.
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    solve = [sys.executable, "-S", site / "bin" / "rrs", "solve", "1+1?", "--model", MODEL, "--budget", 24]
    assert "Final answer (A1)" in run(*solve, cwd=tmp_path, env=env).stdout
    assets = {path.name for path in (ROOT / "rrs_program" / "report").rglob("*.*") if path.suffix != ".pyc"}
    assets |= {path.name for path in (ROOT / "signatures").glob("*.json")}
    assert assets <= {path.name for path in site.rglob("*")}
