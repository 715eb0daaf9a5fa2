import base64
import copy
import json
import pickle
import tracemalloc
import zlib

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rrs_program import load_problems
from rrs_program.answers.extract import extract_code
from rrs_program.answers.programs import packed
from rrs_program.answers.programs.packed import unpack
from rrs_program.answers.programs.testing import Test, run_tests
from rrs_program.errors import InputError
from rrs_program.evaluation.data import tables
from rrs_program.evaluation.data.problems import fingerprint
from rrs_program.tasks.code import all_tests


def pack(value, protocol=4):
    return base64.b64encode(zlib.compress(pickle.dumps(value, protocol))).decode()


def listed(text, kind="stdin"):
    return json.dumps([{"input": text, "output": text, "testtype": kind}])


def row(number=0, **changes):
    return {
        "question_id": f"q{number}",
        "question_content": "Echo.",
        "contest_date": f"2024-01-{number + 1:02}T19:30:00",
        "starter_code": "",
        "public_test_cases": listed("1"),
        "private_test_cases": pack(listed("98765")),
        "metadata": "{}",
        **changes,
    }


@pytest.fixture(autouse=True)
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def load(*rows, **options):
        (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return load_problems(f"LiveCodeBench={tmp_path}/a.jsonl", **options)

    return load


def test_private_tests_stay_out_of_the_example(load):
    (problem,) = load(row(private_test_cases=listed("secret")))
    assert (problem.id, problem.kind, problem.gold) == ("q0", "code", None)
    assert "standard input" in problem.problem
    assert "secret" not in repr(problem) + repr(problem.toDict())
    assert list(all_tests(copy.deepcopy(problem))) == [Test("1", "1"), Test("secret", "secret")]


def test_a_call_has_its_starter_code_and_function(load):
    starter = "class Solution:\n    def echo(self, x):"
    (problem,) = load(row(starter_code=starter, metadata='{"func_name": "echo"}'))
    assert starter in problem.problem
    assert run_tests(f"{starter} return x", all_tests(problem)).passed
    assert run_tests(f"{starter} return 1", all_tests(problem)).feedback.startswith("Test 2 failed")


def test_the_fingerprint_covers_private_tests(load):
    first, same, other = (load(row(private_test_cases=pack(listed(text))))[0] for text in "223")
    assert fingerprint(first) == fingerprint(same) != fingerprint(other)


def test_memory_holds_one_problems_tests_at_a_time(tmp_path):
    path = tmp_path / "large.jsonl"
    path.write_text("\n".join(json.dumps(row(n, private_test_cases=listed(f"{n:02}" * 200_000))) for n in range(30)))
    assert path.stat().st_size > tables.STREAM_OVER
    load_problems("practice")  # Imports are not the loader's memory.
    tracemalloc.start()
    problems = load_problems(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    assert list(all_tests(problems[29]))[1].input == "29" * 200_000


def test_a_date_window_includes_both_days(load):
    rows = [row(n) for n in range(5)]
    assert [problem.id for problem in load(*rows, since="2024-01-02", until="2024-01-04")] == ["q1", "q2", "q3"]
    with pytest.raises(InputError, match="no problems between those dates"):
        load(*rows, since="2025-01-01")
    with pytest.raises(InputError, match="--since is '01/02/2024'; write it as YYYY-MM-DD"):
        load(*rows, since="01/02/2024")


def test_a_release_is_refused_where_the_copy_cannot_give_it(load):
    with pytest.raises(InputError, match="has only 2 problems"):
        load(row(0), row(1), release="v1")
    with pytest.raises(InputError, match="row 1 is dated after 2024-03-02"):
        load(row(contest_date="2025-01-01"), release=1)
    with pytest.raises(InputError, match="v1 to v6"):
        load(row(), release="v9")


@pytest.mark.parametrize(("release", "config"), [(None, "release_v1"), ("v5", "release_v5"), (2, "release_v2")])
def test_a_release_is_the_hubs_config(monkeypatch, release, config):
    hub = {("lighteval/code_generation_lite", config): {"test": datasets.Dataset.from_list([row()])}}
    monkeypatch.setattr(datasets, "load_dataset", lambda *request: hub[request])
    assert list(all_tests(load_problems("lcb", release=release)[0]))[1] == Test("98765", "98765")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"public_test_cases": "[{"}, "not valid JSON"),
        ({"public_test_cases": '[{"input": "1"}]'}, "test 1 needs 'input' and 'output'"),
        ({"public_test_cases": listed("1", "functional")}, "no 'func_name'"),
        ({"public_test_cases": listed("a b"), "metadata": '{"func_name": "f"}'}, "an argument or the result"),
    ],
)
def test_malformed_tests_are_named(load, changes, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        load(row(**changes))


def test_a_packed_test_that_holds_more_than_a_string_runs_nothing(load, tmp_path):
    class Call:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    for value in (Call(), [listed("1")], b"[]", None):
        (problem,) = load(row(private_test_cases=pack(value)))
        with pytest.raises(InputError, match=r"problem q0: .*holds more than a string"):
            list(all_tests(problem))
    assert not (tmp_path / "made").exists()


def test_unpacking_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(packed, "MAX_UNPACKED", 1 << 20)
    with pytest.raises(InputError, match="over 1 MiB"):
        unpack(pack("0" * (2 << 20)))


@settings(derandomize=True, deadline=None)
@given(st.text(), st.integers(0, 5), st.integers(1, 8))
def test_any_string_unpacks_and_no_cut_one_does(text, protocol, cut):
    assert unpack(pack(text, protocol)) == text
    with pytest.raises(InputError):
        unpack(pack(text, protocol).rstrip("=")[:-cut])


@pytest.mark.shared
@pytest.mark.parametrize("release", range(1, 7))
def test_releases_of_the_published_problems(shared, release):
    path = shared / "benchmarks/livecodebench_public.jsonl"
    expected = [row["question_id"] for _, row in tables.read_rows(path) if int(row["_first_release"]) <= release]
    assert [problem.id for problem in load_problems(f"lcb={path}", release=release)] == expected


@pytest.mark.shared
def test_recorded_programs_pass_published_tests(shared):
    recorded = [row for _, row in tables.read_rows(shared / "traces/lcb_o1mini.jsonl") if row["label"]]
    programs = {row["problem_id"]: extract_code(row["output"]) for row in recorded}
    (native,) = load_problems(shared / "benchmarks/livecodebench_native_1873_A.jsonl")
    assert len(list(all_tests(native))) > len(native.public_tests)
    problems = [p for p in load_problems(shared / "benchmarks/livecodebench_public.jsonl") if p.id in programs]
    for problem in [native, *problems[::50]]:
        assert run_tests(programs[problem.id], all_tests(problem)).passed, problem.id
