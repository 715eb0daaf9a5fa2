"""Which task a signature gets, and a task of one's own."""

import dspy
import pytest

from rrs_program import RRSModule, evaluate, tasks
from rrs_program.tasks import Check, Task, task_for_signature
from tests.scripted import by_phase


@pytest.mark.parametrize(
    ("signature", "kind"),
    [
        ("problem -> answer", "math"),
        ("q -> answer", ""),
        ("q -> answer: int", ""),
        ("q -> essay", ""),
        ("q -> program: dspy.Code", "code"),
    ],
)
def test_a_signatures_task(signature, kind):
    assert task_for_signature(signature).kind == RRSModule(signature).deepcopy().task.kind == kind


class Anagram(Task):
    kind, usual_signature = "anagram", "problem -> word"

    def fits(self, plain):
        return list(plain.outputs) == ["word"]

    def same(self, one, other):
        return one.lower() == other.lower()

    def verifier(self, example, grading):
        return lambda inputs, prediction: Check(
            sorted(prediction.word.lower()) == sorted(inputs["problem"]), "Letters."
        )


def test_a_new_task_is_one_class(scripted, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "TASKS", (*tasks.TASKS, Anagram()))
    server = scripted(by_phase("<word>list</word>", revise="<word>Silent</word>"))
    problems = [dspy.Example(problem="listen", gold="silent", kind="anagram")]
    summary = evaluate(problems, tmp_path, track=False, progress=False)
    assert [row.pass_at_1.value for row in summary.rows] == [0, 0, 1]
    assert "An outside check failed this answer. Letters." in server.phase("critique")[0].cue
