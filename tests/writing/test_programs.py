"""What a program prints is an answer only if it is one, and a copy of a draft is no vote."""

import pytest

from rrs_program import RRSModule
from rrs_program.sandbox import interpreter
from rrs_program.signatures import PythonProgram
from rrs_program.writing.printed import without_noise
from tests.scripted import by_phase

ASK = PythonProgram.instructions

TEXT = "The meeting was moved from Monday to Tuesday, because the room was taken."
SUMMARY = "The meeting is now on Tuesday."


def model(draft, program, read_off=""):
    return lambda ask: read_off if "[OUTPUT]" in ask.prompt else program if ASK in ask.prompt else draft


def programs(server):
    return [ask for ask in server.asks if ASK in ask.prompt]


@pytest.mark.parametrize("printed", ["3", "DEBUG: 13 words", "Error: no such file", "meeting"])
@pytest.mark.parametrize("copies", [False, True])
def test_a_loose_verifier_does_not_make_any_output_a_summary(scripted, printed, copies):
    scripted(model(f"<summary>{SUMMARY}</summary>", f"print({printed!r})", f"{printed}</summary>" * copies))
    module = RRSModule("text -> summary", evidence="program", verifier=lambda _, found: len(found.summary) < 25)
    result = module(text=TEXT)
    assert (result.summary, result.reflection.confidence) == (SUMMARY, 0)


@pytest.mark.parametrize(
    ("signature", "draft", "printed"),
    [
        ("text -> out", "The meeting moved from Monday to Tuesday", "done"),
        ("text -> out: list[str]", '["a"]', ["Error"]),
    ],
)
def test_nor_does_it_make_a_status_the_answer(scripted, signature, draft, printed):
    scripted(model(f"<out>{draft}</out>", f"print({printed!r})", "done</out>"))
    module = RRSModule(signature, evidence="program", verifier=lambda _, found: found.out == printed)
    assert not module(text=TEXT).reflection.changed


def test_an_error_text_is_no_answer_to_mathematics(scripted):
    scripted(model("\\boxed{41}", "print('Error: no solution')"))
    result = RRSModule(evidence="program", verifier=lambda _, found: found.answer != "41")(problem="p")
    assert result.answer == "41"


def test_a_long_output_is_the_answer_whole_or_not_at_all(scripted):
    scripted(model("<numbers>[0]</numbers>", "print(list(range(3000)))"))
    assert RRSModule("q -> numbers: list[int]", evidence="program")(q="q").numbers == list(range(3000))
    server = scripted(model("<numbers>0</numbers>", "print(*range(3000))", "0 1 2999</numbers>"))
    result = RRSModule("q -> numbers", evidence="program", verifier=lambda _, found: "2999" in found.numbers)(q="q")
    assert result.numbers == " ".join(map(str, range(3000))) and len(server.asks) == 2
    server = scripted(model("<line>No idea.</line>", "print(*range(3000))", "0 1 2999</line>"))
    result = RRSModule("q -> line", evidence="program")(q="q")
    assert result.line == "No idea." and "13,889 characters that are no answer" in result.reflection.notes[0]


@pytest.mark.parametrize(
    ("signature", "draft", "program", "answer"),
    [
        ("problem -> answer", "\\boxed{1.25}", "500 - 498.85", "1.15"),
        ("problem -> answer: float", "\\boxed{1.15}", "500 - 498.85", 1.15),
        ("problem -> answer: list[float]", "<answer>[1]</answer>", "[0.1 + 0.2, 1 / 3]", [0.3, 1 / 3]),
        ("problem -> answer", "\\boxed{7}", "123456.78 - 123456.77", "0.01"),
        ("problem -> answer", "\\boxed{7}", "1e12 + 0.25", "1000000000000.25"),
        ("problem -> answer", "\\boxed{7}", "750000001 / 3", "250000000.33333334"),
        ("problem -> answer", "\\boxed{3.9}", "'3.10'", "3.10"),
        ("problem -> answer", "\\boxed{3.9}", "'02134'", "02134"),
    ],
)
def test_a_printed_number_is_exact(scripted, signature, draft, program, answer):
    scripted(model(draft, f"print({program})"))
    assert RRSModule(signature, evidence="program")(problem="p").answer == answer


@pytest.mark.parametrize("version", ["3.10", "3.0"])
def test_a_printed_version_is_text(scripted, version):
    scripted(model("<version>3.9</version>", f"print('{version}')"))
    assert RRSModule("notes -> version", evidence="program")(notes="n").version == version


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1000000.1 - 1000000, "0.1"),
        (4.35 * 100, "435"),
        (2**0.5, repr(2**0.5)),
        (2 / 3, repr(2 / 3)),
        (1.000001, "1.000001"),
    ],
)
def test_only_noise_is_rounded_away(value, text):
    assert without_noise(repr(value)) == text


@pytest.mark.parametrize("email", ["Dear Ann, the meeting was moved.", "Hi", "Monday is off\nsee you Tuesday"])
@pytest.mark.parametrize("verifier", [None, lambda inputs, prediction: False], ids=["alone", "verified"])
def test_auto_writes_no_program_for_an_email(scripted, email, verifier):
    server = scripted(lambda ask: f"<email>{email}</email>")
    assert RRSModule.auto("request -> email", verifier=verifier)(request=TEXT).email == email
    assert not programs(server)


def test_auto_writes_one_to_arrange_the_problems_own_words(scripted):
    scripted(model("<words>pear apple fig</words>", "print(*sorted(['pear', 'fig', 'apple']))"))
    module = RRSModule.auto("question -> words", verifier=lambda _, found: found.words.startswith("apple"))
    assert module(question="Sort: pear fig apple").words == "apple fig pear"


@pytest.mark.parametrize("outputs", ["label: Literal['a', 'b']", "spam: bool", "found: dict[str, str]", "a: int, b"])
def test_auto_writes_none_for_a_label_or_an_extraction(outputs):
    assert "program" not in RRSModule.auto(f"text -> {outputs}").plan


def test_without_a_sandbox_the_result_says_what_did_not_run(scripted, monkeypatch):
    module = RRSModule.auto()
    server = scripted(by_phase(["A \\boxed{1}", "B \\boxed{2}", "C \\boxed{2}"]))
    monkeypatch.setenv("PATH", "")
    interpreter.why_unavailable.cache_clear()
    try:
        result, plan = module(problem="p"), module.plan
    finally:
        interpreter.why_unavailable.cache_clear()
    assert result.answer == "2" and not programs(server)
    assert result.reflection.notes[0].startswith("the program did not run: bubblewrap (bwrap) is not installed")
    assert "apt install bubblewrap" in result.reflection.notes[0] and "No program runs here" in plan


@pytest.mark.parametrize(("options", "drafts"), [({"temperature": 0}, 1), ({"top_k": 1}, 1), ({}, 2)])
def test_a_draft_and_its_twin_do_not_outvote_a_program(scripted, options, drafts):
    server = scripted(model("\\boxed{41}", "print(6 * 7)"), lm=options)
    result = RRSModule(evidence=["program", "draft", "draft", "draft"])(problem="p")
    assert result.answer == "42" and len(server.asks) == 1 + drafts
    assert "cop" in result.reflection.notes[-1]


def test_equal_texts_are_votes_once_the_model_is_seen_to_sample(scripted):
    scripted(by_phase(["\\boxed{1}", "\\boxed{2}", "\\boxed{2}"]))
    assert RRSModule(evidence=["draft", "draft"])(problem="p").answer == "2"


@pytest.mark.parametrize(
    ("options", "requests"),
    [({"forks": 4}, 3), ({"forks": 4, "focus": ["logic", "omissions"]}, 5), ({"race": 3}, 3), ({"adaptive": True}, 4)],
)
def test_no_copy_is_paid_for_at_temperature_0(scripted, options, requests):
    server = scripted(lm={"temperature": 0})
    RRSModule(**options)(problem="p")
    assert len(server.asks) == requests
