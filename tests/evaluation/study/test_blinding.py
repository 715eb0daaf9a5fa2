from rrs_program.evaluation.study.blinding import blinded
from tests.evaluation.study.runs import CRITIQUE_CUE, LEAD, REVISE_CUE, Builder, four_problems


def shown(builder):
    run = builder.write()
    return {(result.problem_id, result.method): items for result, items in blinded(run, run.results())}


def test_questions_follow_the_grades(tmp_path):
    builder = four_problems(tmp_path).add(4, "base", [], None, correct=None, status="error").add(4, "own", [], "7")
    asked = {key: list(items) for key, items in shown(builder).items()}
    assert asked["0", "rrs"] == ["reasoning", "critique", "correction"]
    assert asked["1", "rrs"] == ["reasoning", "critique"]
    assert asked["2", "rrs"] == asked["0", "base"] == ["reasoning"]
    assert asked["4", "own"] == [] and ("4", "base") not in asked


def test_only_the_models_own_prose_is_shown(tmp_path):
    steps = [
        ("initial", "five words a step<think>\n", "Three and fo", {"finish_reason": "length"}),
        ("initial", "", "ur make six."),
        ("initial", "", "Six."),
        ("initial", "Wait", ", let me see"),
        ("initial", LEAD, "6}", {"forced": True}),
        ("critique", CRITIQUE_CUE, "<think>Hm.</think>[CRITIQUE] It is not six.\nVerdict: incorrect"),
        ("critique", "Verdict (correct or incorrect):", " incorrect", {"forced": True}),
        ("revise", REVISE_CUE, "[REVISE]: It is \\boxed{7}"),
    ]
    builder = Builder(tmp_path).add(3, "rrs-adaptive", steps, "7", initial_answer="6", initial_correct=False)
    items = shown(builder)["3", "rrs-adaptive"]
    draft, critique = "Three and four make six.\n\nSix.\n\nLet me see", "Hm.\n\n It is not six."
    assert items["reasoning"].texts == {
        "problem": "What is 3 + 4?",
        "reference_answer": "7",
        "reasoning": f"{draft}\n\n{critique}\n\nIt is \\boxed{{7}}",
        "final_answer": "7",
    }
    assert (items["critique"].texts["draft"], items["critique"].texts["critique"]) == (draft, critique)


def test_a_vote_shows_one_draft_that_gave_its_answer(tmp_path):
    steps = [
        ("initial", "P", "First \\boxed{5}"),
        ("initial", "P", "Second, cut", {"fork": 1}),
        ("initial", LEAD, "7}", {"fork": 1, "forced": True}),
        ("initial", "P", "Third \\boxed{7}", {"fork": 2}),
    ]
    items = shown(Builder(tmp_path).add(0, "vote", steps, "7"))["0", "vote"]
    assert items["reasoning"].texts["reasoning"] == "Second, cut"


def test_forks_and_rounds_show_the_winning_path_but_the_first_critique(tmp_path):
    steps = [
        ("initial", "P", "D \\boxed{1}"),
        ("critique", CRITIQUE_CUE, "C0"),
        ("revise", REVISE_CUE, "R0 \\boxed{2}"),
        ("critique", CRITIQUE_CUE, "C1", {"fork": 1}),
        ("revise", REVISE_CUE, "R1 \\boxed{3}", {"fork": 1, "prompt_tokens": 40}),
        ("critique", CRITIQUE_CUE, "C2", {"round": 1, "reusable_tokens": 44}),
        ("revise", REVISE_CUE, "R2 \\boxed{7}", {"round": 1}),
    ]
    items = shown(Builder(tmp_path).add(0, "rrs", steps, "7", initial_correct=False))["0", "rrs"]
    words = items["reasoning"].texts["reasoning"].split()
    assert [word for word in words if "boxed" not in word] == ["D", "C1", "R1", "C2", "R2"]
    assert items["critique"].texts["critique"] == "C0"


def test_equal_texts_are_one_item_and_an_answer_tells_them_apart(tmp_path):
    draft = ("initial", "P", "Cut o")
    builder = Builder(tmp_path).add(0, "base", [draft], None).add(0, "copy", [draft], None)
    items = shown(builder.add(0, "base-forced", [draft, ("initial", LEAD, "7}", {"forced": True})], "7"))
    base, copy, forced = (items["0", method]["reasoning"].digest for method in ("base", "copy", "base-forced"))
    assert base == copy != forced


def test_a_coding_problem_shows_no_reference(tmp_path):
    builder = Builder(tmp_path).pair(0, "print(6)", "expected output", gold="expected output")
    builder.problems[0].kind = "code"
    references = {item.texts["reference_answer"] for item in shown(builder)["0", "rrs"].values()}
    assert references == {"(none: the answer is a program, which must pass tests that are not shown)"}
