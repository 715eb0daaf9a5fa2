import json
import subprocess
import sys

import datasets
import pytest
from typer.testing import CliRunner

from rrs_program import load_problems
from rrs_program.cli import app
from rrs_program.errors import InputError
from rrs_program.evaluation.data.problems import fingerprint


@pytest.fixture
def save(tmp_path):
    def save(content, name="mine.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
        return str(tmp_path / name)

    return save


@pytest.fixture(autouse=True)
def datasets_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)


@pytest.fixture
def hub(monkeypatch):
    """Stands in for the Hub: serves `splits`, and records what was asked for."""

    def serve(**splits):
        def load(*request):
            requests.append(request)
            return {name: datasets.Dataset.from_list(rows) for name, rows in splits.items()}

        requests = []
        monkeypatch.setattr(datasets, "load_dataset", load)
        return requests

    return serve


def test_a_users_file(save):
    problems = load_problems(save("Notes,QUESTION,Answer\nx,One?,007\n\n,Two?, NA \n"))
    assert [problem.toDict() for problem in problems] == [
        {"id": "0", "benchmark": "mine", "kind": "math", "problem": "One?", "gold": "007"},
        {"id": "1", "benchmark": "mine", "kind": "math", "problem": "Two?", "gold": "NA"},
    ]
    assert problems[0].inputs().toDict() == {"problem": "One?"}


def test_flags_name_other_columns(save):
    path = save("Blatt 3\nNr;Frage;Lösung;answer\n07;Eins?;1;no\n")
    (problem,) = load_problems(path, problem_column="frage", gold_column="LÖSUNG", id_column="Nr")
    assert (problem.id, problem.problem, problem.gold) == ("07", "Eins?", "1")
    with pytest.raises(InputError, match=r"no id column.*looked for key"):
        load_problems(path, problem_column="frage", id_column="key")


@pytest.mark.parametrize(
    ("cells", "gold"),
    [
        ({"answer": 0}, "0"),
        ({"answer": False}, "false"),
        ({"answer": ["x"]}, "x"),
        ({"answer": "So 2 + 2 = 4\n#### 4"}, "4"),
        ({"solution": "First \\boxed{1}, then\n\\boxed{\\frac{1}{2}}."}, "\\frac{1}{2}"),
        ({"solution": "\\boxed{1}", "answer": "2"}, "2"),
    ],
)
def test_gold_answers(save, cells, gold):
    assert load_problems(save(json.dumps({"problem": "p", **cells}), "a.jsonl"))[0].gold == gold


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,result\na,1\n", "no gold column; name one with --gold-column from: 'question', 'result'"),
        ("a.csv", "question,answer\na,1\nb,\n", "row 3: the gold answer in 'answer' is empty"),
        ("a.csv", "question,answer\na,1\n ,2\n", "row 3: 'question' is empty"),
        ("a.csv", "id,question,answer\n7,a,1\n8,b,2\n7,c,3\n", "row 4: the id '7' repeats row 2"),
        ("a.csv", "question,answer\na,02-Jan\n", "row 2: a spreadsheet has turned"),
        ("a.csv", "question,answer\na,1\nTotal,1\n", "row 3: 'Total' is a spreadsheet's total"),
        ("a.csv", 'question,solution\na,"First.\nSecond."\n', "row 2: the worked 'solution' has no"),
        ("a.csv", "question,answer\n", "has no problems"),
        ("a.jsonl", '{"problem": "a", "answer": NaN}', "row 1: the gold answer in 'answer' is empty"),
        ("a.jsonl", '{"problem": "a", "answer": [1, 2]}', "row 1: .* is a list"),
        ("a.jsonl", '{"problem": "a", "solution": "x"}\n{"problem": "b", "answer": 1}', "row 2: .* which row 1 lacks"),
    ],
)
def test_a_fault_is_named_with_its_row(save, name, content, message):
    with pytest.raises(InputError, match=message):
        load_problems(save(content, name))


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("question;answer\na;1,000\nb;2,5\nc;3,5\n", "row 3: the gold answer '2,5' is graded as typed"),
        ("problem,question,answer\n1,a,1\n2,b,2\n", "the problem is read from 'problem', not 'question'"),
        ("question,table,level,answer\na,1 2,3,A\nb,3 4,3,B\n", "the model will not see 'table';"),
    ],
)
def test_a_doubtful_reading_warns_once(save, caplog, content, warning):
    load_problems(save(content))
    (message,) = caplog.messages
    assert warning in message


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("aime42", "not a file, a Hub dataset .* or a benchmark .*aime24"),
        ("aime42=x.csv", "'aime42' is not a benchmark"),
        ("aime24=absent.jsonl", "absent.jsonl: no such file"),
        ("folder/absent.csv", "no such file"),
    ],
)
def test_an_unknown_source(source, message):
    with pytest.raises(InputError, match=message):
        load_problems(source)


@pytest.mark.parametrize(
    ("name", "request_", "split", "row", "fields"),
    [
        ("AIME-2024", ("HuggingFaceH4/aime_2024", None), "train", {"problem": "p", "answer": "025"}, {"gold": "025"}),
        ("AMC23", ("math-ai/amc23", None), "test", {"id": 4, "question": "p", "answer": "7"}, {"id": "4"}),
        ("Minerva-Math", ("math-ai/minervamath", None), "test", {"question": "p", "answer": "4e3"}, {"gold": "4e3"}),
        ("MATH-500", ("HuggingFaceH4/MATH-500", None), "test", {"problem": "p", "answer": "x"}, {"gold": "x"}),
        ("openai/gsm8k", ("openai/gsm8k", "main"), "test", {"question": "p", "answer": "a #### 3"}, {"gold": "3"}),
        (
            "OlympiadBench",
            ("Hothan/OlympiadBench", "OE_TO_maths_en_COMP"),
            "train",
            {"question": "p", "solution": ["s"], "final_answer": ["$1$, $2$"], "error": "1e-1", "unit": None},
            {"gold": "$1$, $2$", "error": "1e-1", "unit": None, "benchmark": "olympiadbench"},
        ),
        ("some/set", ("some/set", None), "test", {"Prompt": "p", "Target": 3}, {"gold": "3", "benchmark": "some/set"}),
    ],
)
def test_the_hubs_layouts(hub, name, request_, split, row, fields):
    requests = hub(other=[{"unused": 1}], **{split: [row]})
    (problem,) = load_problems(name)
    assert requests == [request_]
    assert problem.toDict().items() >= {"problem": "p", **fields}.items()


def test_a_datasets_folder_is_loaded_by_split_with_text_kept(save, tmp_path):
    save("question,answer\na,007\nb,NA\nc,1e5\n", "set/train.csv")
    save("question,answer\nd,1\n", "set/validation.csv")
    assert [problem.gold for problem in load_problems(tmp_path / "set", split="train")] == ["007", "NA", "1e5"]
    with pytest.raises(InputError, match="no split 'test'; choose with --split from: train, validation"):
        load_problems(tmp_path / "set")


def test_a_dataset_that_cannot_be_loaded(tmp_path):
    with pytest.raises(InputError, match=r"cannot load .*give one of its files"):
        load_problems(tmp_path)


def test_the_fingerprint_follows_the_content_not_the_file(save):
    def of(content, name):
        return fingerprint(load_problems(f"amc23={save(content, name)}")[0])

    same = of("question,answer\na,1\n", "a.csv")
    assert same == of('{"problem": "a", "gold": 1}', "b.jsonl")
    assert same != of("question,answer\na,2\n", "a.csv")


def test_practice_needs_neither_datasets_nor_a_download():
    script = "import sys; sys.modules.update(datasets=None, dspy=None); from rrs_program.cli import main; main()"
    lines = subprocess.check_output([sys.executable, "-c", script, "data", "practice", "--json"]).splitlines()
    golds = {row["problem"]: row["gold"] for row in map(json.loads, lines)}
    assert len(golds) == 48
    assert golds["What is 2 + 3?"] == "5"
    assert golds["How many perfect squares divide $10!$?"] == "30"
    assert golds["Three fair six-sided dice are rolled. What is the probability that their sum is 10?"] == "1/8"


def test_the_command_shows_escapes_as_text_and_obeys_the_limit(save):
    result = CliRunner().invoke(app, ["data", save("question,answer\n\x1b[2J[b]a,1\nb,2\n"), "--limit", "1"])
    assert result.stdout == "[0] \\x1b[2J[b]a\ngold: 1\n\n1 problem from mine\n"


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "count", "gold"),
    [
        ("aime24", 30, "204"),
        ("amc23", 40, "27.0"),
        ("minerva_math", 272, "1.6"),
        ("math500", 500, "\\left( 3, \\frac{\\pi}{2} \\right)"),
        ("olympiadbench", 675, "2"),
        ("gsm8k", 1319, "18"),
    ],
)
def test_the_published_files(shared, name, count, gold):
    problems = load_problems(f"{name}={shared}/benchmarks/{name}.jsonl")
    assert (len(problems), problems[0].gold, problems[0].benchmark) == (count, gold, name)
