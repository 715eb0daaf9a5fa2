"""Write the stored files with an earlier commit. Run from the repository's root, with that commit's package in OLD:

    PYTHONPATH=OLD:. python -P - programs < tests/released/write.py    # programs-1, with fdcfd4b
    PYTHONPATH=OLD:. python -P - defaults < tests/released/write.py    # defaults-1: fdcfd4b, defaults-2: 34e5aeb
    PYTHONPATH=OLD:. python -P - typed < tests/released/write.py       # typed-2, with ff30c24
    PYTHONPATH=OLD:. python -P - auto < tests/released/write.py        # auto-2, with ff30c24

It is read from standard input so that the pickled functions name no file. Three things are changed afterwards: the
server's port becomes 00000, which the tests replace with their own; MLflow's `artifact_path` becomes relative; and the
environment's folder, in the file names of pickled library code, becomes `venv___`.
"""

import json
import re
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Literal

import dspy

from rrs_program import Check, RRSModule, connect, evaluate
from tests.released.sums import EXAMPLES, PROBLEMS, Sums
from tests.scripted import Scripted, by_phase

HERE = Path("tests/released").resolve()


class Sort(dspy.Signature):
    """Sort the ticket."""

    ticket: str = dspy.InputField(desc="what the customer wrote")
    queue: str = dspy.InputField(default="general")
    label: Literal["bug", "question"] = dspy.OutputField()
    urgency: int = dspy.OutputField(desc="from 1 to 5")


class Desk(dspy.Module):
    def __init__(self):
        super().__init__()
        self.sort = RRSModule(Sort, budget=400)
        self.reply = dspy.Predict("ticket, label -> reply")

    def forward(self, ticket):
        found = self.sort(ticket=ticket)
        return dspy.Prediction(**found, reply=self.reply(ticket=ticket, label=found.label).reply)


def divides(inputs, prediction):
    rest = inputs["number"] % abs(prediction.factor)
    return Check(rest == 0, f"The remainder is {rest}.")


def programs(server):
    import mlflow.dspy

    (out := HERE / "programs-1").mkdir()
    lm = connect(url=server.url, seed=3, temperature=0.4)
    connected = RRSModule(budget=300, forks=2)
    connected.critique.signature = connected.critique.signature.with_instructions("Look for a slip.")
    tuned = connected.deepcopy()
    connected.set_lm(lm)
    checked = RRSModule("number: int -> factor: int", forks=3, verifier=divides, same=lambda a, b: abs(a) == abs(b))
    whole = {"code": RRSModule("task -> program: dspy.Code"), "parent": Desk(), "checked": checked, "lm": connected}
    for name, program in whole.items():
        program.save(out / name, save_program=True)
    connected.save(out / "lm.json")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), dspy.context(lm=lm.copy(), callbacks=[]):
        mlflow.set_tracking_uri("sqlite:///mlflow.db")
        with mlflow.start_run():  # As `rrs optimize` does.
            info = mlflow.dspy.log_model(tuned, name="rrs", pip_requirements=["dspy", "rrs-program"])
        shutil.copytree(mlflow.artifacts.download_artifacts(info.model_uri), out / "mlflow")
    card = out / "mlflow" / "MLmodel"
    card.write_text(re.sub(r"(?m)^artifact_path: .*", "artifact_path: rrs", card.read_text()))
    return out


def defaults(server):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        RRSModule().save("module.json")
        problems = [dspy.Example(problem="What is 1 + 1?", gold="2")]
        evaluate(problems, "run", lm=connect(url=server.url), methods=["base"], track=False, progress=False)
        version = json.loads(Path("module.json").read_text())["initial"]["rrs"]["format_version"]
        (out := HERE / f"defaults-{version}" / "run").mkdir(parents=True)
        shutil.copy("module.json", out.parent)
        for name in ("run.json", "problems.jsonl", "results.jsonl", "transcripts.jsonl"):
            shutil.copy(Path("run", name), out)
    return out.parent


def typed(server):
    (out := HERE / "typed-2").mkdir()
    Desk().save(out / "parent", save_program=True)
    Desk().save(out / "parent.json")
    RRSModule("question -> answer").save(out / "boxed", save_program=True)
    examples = [{"ticket": "It crashes.", "label": "bug", "urgency": 4}]
    server.script = lambda ask: "<label>bug</label><urgency>4</urgency>"
    evaluate(examples, out / "run", signature=Sort, lm=connect(url=server.url), track=False, progress=False)
    for path in (out / "run").iterdir():
        if path.suffix not in (".json", ".jsonl"):
            path.unlink()
    return out


def auto(server):
    (out := HERE / "auto-2").mkdir()
    Sums().save(out / "parent", save_program=True)
    Sums().save(out / "parent.json")
    server.script = by_phase(forced="print(2)\n```")
    options = {"lm": connect(url=server.url), "track": False, "progress": False}
    evaluate(PROBLEMS, out / "methods", methods=["base-forced", "rrs-auto", "vote"], **options)
    evaluate(EXAMPLES, out / "whole", program=Sums(), **options)
    for path in out.glob("*/*"):
        if path.suffix not in (".json", ".jsonl", ".pkl"):
            path.unlink()
    return out


if __name__ == "__main__":
    with Scripted() as server:
        written = {"programs": programs, "defaults": defaults, "typed": typed, "auto": auto}[sys.argv[1]](server)
    for path in filter(Path.is_file, written.rglob("*")):
        data = path.read_bytes().replace(server.url.encode(), b"http://127.0.0.1:00000")
        path.write_bytes(data.replace(sys.prefix.encode(), b"venv".ljust(len(sys.prefix), b"_")))
