"""The page in a real browser, with no network."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rrs_program.evaluation.runs import Run
from tests.own_runs import TABLES, auto_run, program_run, query, run_of, scored_run, sql_run
from tests.report.runs import CRITIC, WRITER, build, critic_run, hostile_run, plain_run


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return build(plain_run(tmp_path_factory.mktemp("run")))


def test_it_shows_confidence_and_the_programs_of_auto(page, tmp_path):
    page.goto(build(auto_run(tmp_path)).as_uri())
    expect(page.locator(".verdict")).to_contain_text("rrs-auto scores +25.0 points")
    titles = set(page.locator("figcaption").all_inner_texts())
    assert {"Against rrs-auto", "Calibration", "Accuracy against the share answered"} < titles
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.select_option("#filter-arm", label="rrs-auto")
    page.locator("#list > *").nth(3).click()
    expect(page.locator(".why")).to_contain_text(re.compile(r"tied at 1, and a tie goes to .* in this answer: \d+%"))
    expect(page.locator(".attempts header")).to_have_text(["Draft 1", "Programchosen", "Draft 2"])
    expect(page.locator(".card.program :is(pre.code, .printed pre)")).to_have_text(["print(3 + 2)", "5"])
    expect(page.locator(".card.initial").last).to_contain_text("A fresh attempt")
    expect(page.locator("#detail")).not_to_contain_text("fork")
    expect(page.locator("thead").first).not_to_contain_text(re.compile("vs base(?!-)"))
    expect(page.locator(".settings")).not_to_contain_text(re.compile("grader|template"))


def test_a_program_that_format_2_stored_as_a_critique(page, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "released" / "auto-2" / "methods", tmp_path / "run")
    page.goto(build(Run(folder)).as_uri() + "#problem=0&arm=rrs-auto")
    expect(page.locator(".card.program h5")).to_have_text("Program")
    expect(page.locator(".card.program .printed")).to_be_visible()
    expect(page.locator("#detail")).not_to_contain_text("fork")


def test_a_repair_is_a_difference_from_its_draft_with_each_check(page, tmp_path):
    def script(ask):
        return f"<line>The {'cat' if 'earlier attempt' in ask.prompt else '<b>dog'} sat on the mat.</line>"

    def metric(example, prediction):
        return "cat" in prediction.line

    checks = {
        "a cat": lambda _, said: ("cat" in said.line, "Name a cat."),
        "short": lambda _, said: len(said.line) < 99,
    }
    run = run_of(tmp_path, script, [{"topic": "pets"}], signature="topic -> line", metric=metric, rules=checks)
    page.goto(build(run).as_uri() + "#problem=0&arm=rrs")
    expect(page.locator(".attempts .checks li")).to_have_text(
        ["broken a cat: Name a cat.", "held short", "held a cat", "held short"]
    )
    expect(page.locator(".changes :is(del, ins)")).to_have_text(["<b>dog", "cat"])
    expect(page.locator(".settings")).to_contain_text("graded byyour own function")


def test_it_opens_with_the_verdict_and_the_table(page, report):
    page.goto(report.as_uri())
    expect(page.locator(".verdict")).to_contain_text("Reflection helps: rrs scores +26.3 points")
    expect(page.locator(".verdict")).to_be_in_viewport()
    expect(page.locator("table").first).to_be_in_viewport()
    expect(page.locator(".warning").first).to_contain_text("Incomplete: 2 errors")
    titles = page.locator("figcaption").all_inner_texts()
    assert {"Accuracy against tokens: sums", "Tokens by phase", "Answers broken and fixed"} < set(titles)
    assert "Against the full cycle" in titles
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_filters_and_pages(page, report):
    page.goto(report.as_uri())
    count = page.locator("#count")
    expect(count).to_have_text("1–50 of 160")
    for _ in range(3):
        page.click("#next")
    expect(count).to_have_text("151–160 of 160")
    expect(page.locator("#next")).to_be_disabled()
    for outcome, number in {"fixed": 12, "broke": 2, "cut off": 8, "error": 2}.items():
        page.select_option("#filter-outcome", outcome)
        expect(page.locator(".line")).to_have_count(number)
    expect(page.locator("#detail .warning")).to_have_text("the server timed out")
    page.select_option("#filter-benchmark", "products")
    expect(page.locator(".line b")).to_have_text(["products · 18"])
    page.select_option("#filter-arm", "base")
    expect(count).to_have_text("No result matches")
    page.select_option("#filter-outcome", "All")
    page.fill("#filter-text", "17")
    expect(page.locator(".line b")).to_have_text(["products · 17"])


def test_a_transcript(page, report):
    page.goto(report.as_uri())
    page.locator(".tab", has_text="rrs").click()
    titles = [
        "Problem",
        "Draft",
        *(f"{phase} {n} of 2" for n in (1, 2) for phase in ("Critique", "Revision")),
        "Critique, round 2",
    ]
    expect(page.locator(".card h5")).to_have_text(titles)
    draft, revision = page.locator(".card.initial"), page.locator(".card.revise")
    expect(draft).not_to_contain_text("Let me add.")
    draft.locator(".thinking summary").click()
    expect(draft.locator(".thinking")).to_contain_text("Let me add. 😀")
    expect(draft.locator(".reply")).to_contain_text("It costs $5 and $10, so")
    expect(draft.locator(".reply math annotation")).to_have_text(["x^2", "\\boxed{4}"])
    expect(page.locator(".card.critique").first).to_contain_text("Line 2 is \\(\\frac{1\\) wrong.")
    assert revision.locator("pre.code").text_content() == "def f():\n    return 4\n"
    expect(revision.locator(".keyword")).to_have_text(["def", "return"])
    expect(revision.last).to_contain_text("aborted")
    page.check("#raw")
    expect(draft.locator(".reply")).to_have_text("It costs $5 and $10, so $x^2$ is \\boxed{4}.")


def test_a_second_model_is_named(page, tmp_path):
    page.goto(build(critic_run(tmp_path / "two")).as_uri())
    cells = ["rrs", WRITER, "1,200", "rrs", CRITIC, "30", "base-forced", WRITER, "1,000"]
    expect(page.get_by_role("region", name="Tokens by model").locator("td")).to_have_text(cells)
    expect(page.locator(".card h5")).to_have_text(["Problem", "Draft", f"Critique, by {CRITIC}", "Revision"])
    page.goto(build(critic_run(tmp_path / "one", critic=WRITER)).as_uri())
    expect(page.locator(".card h5")).to_have_text(["Problem", "Draft", "Critique", "Revision"])
    expect(page.locator("main")).not_to_contain_text(WRITER)


def test_a_result_has_an_address(page, report):
    page.goto(report.as_uri())
    page.select_option("#filter-outcome", "forced")
    page.locator(".line").last.click()
    page.reload()
    expect(page.locator("#detail h4")).to_have_text("products · 7")
    expect(page.locator(".tab[aria-current=true]")).to_contain_text("rrs")
    expect(page.locator(".card", has_text="Draft, forced").locator("mark")).to_contain_text("\\boxed{")


def test_a_phone_does_not_scroll_sideways(page, report):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(report.as_uri())
    page.locator(".line").nth(3).click()
    expect(page.locator(".card.revise").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_it_works_in_a_sandboxed_frame(page, report):
    page.set_content('<iframe sandbox="allow-scripts" width="1000" height="700"></iframe>')
    show = "(frame, html) => frame.srcdoc = html"
    page.locator("iframe").evaluate(show, report.read_text("utf-8"))
    frame = page.frame_locator("iframe")
    frame.locator(".line").nth(4).click()
    expect(frame.locator("#detail h4")).to_have_text("sums · 1")


def test_markup_stays_text(page, tmp_path):
    page.goto(build(hostile_run(tmp_path / "a"), hostile_run(tmp_path / "b")).as_uri())
    words = "</script><script>window.hacked=1</script><img src=x onerror=window.hacked=1><!--"
    expect(page.locator(".card.revise pre.code")).to_contain_text(words)
    for summary in page.locator("#detail summary").all():
        summary.click()
    for place in (".verdict", ".settings", "td", "#filter-arm", ".line", ".problem", ".thinking", ".reply", ".cue"):
        expect(page.locator(place).filter(has_text=words).first).to_be_visible()
    expect(page.locator(".card.critique h5")).to_contain_text(words)
    assert page.locator("#detail :is(img, script, a, [href])").count() == 0
    page.select_option("#filter-arm", index=3)
    expect(page.locator("#detail .warning")).to_contain_text(words)
    assert not {"\x1b", "\u202e"} & set(page.locator("main").text_content())
    assert page.evaluate("window.hacked") is None
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_policy_stops_a_script_that_is_not_the_pages_own(browser, report):
    page = browser.new_page(offline=True)
    page.goto(report.as_uri())
    page.evaluate("document.body.append(element('script', '', 'window.added = 1'))")
    assert page.evaluate("window.added") is None


def test_several_runs_and_a_size_limit(page, tmp_path):
    runs = [plain_run(tmp_path / name, model=f"maker/{name}") for name in ("small", "large")]
    page.goto(build(*runs, megabytes=0.045).as_uri())
    expect(page.locator("#models thead").first.locator("th")).to_have_text(["Method", "small", "large"])
    expect(page.locator("#transcripts > .warning")).to_contain_text("of 80 samples are left out")
    page.select_option("#filter-run", "maker/large")
    page.select_option("#filter-outcome", "broke")
    expect(page.locator("#detail h4")).to_have_text("sums · 19maker/large")
    expect(page.locator(".card.initial")).to_be_visible()
    assert page.locator("script[id^=sample-]").count() < 80
    page.goto(build(runs[1], megabytes=0).as_uri())
    expect(page.locator("#detail .warning")).to_contain_text("did not fit")


def test_a_tasks_own_fields_are_plain_text(page, tmp_path):
    page.goto(build(sql_run(tmp_path)).as_uri())
    page.select_option("#filter-outcome", "fixed")
    expect(page.locator(".outputs h6")).to_have_text(["Gold", "Draft's outputswrong", "Final outputsright"])
    expect(page.locator(".problem dt")).to_have_text(["question", "tables"])
    assert page.locator(".problem dd").all_text_contents() == ["What is in order No. 0, from $x$ on?", TABLES]
    assert page.locator(".outputs dd").all_text_contents() == [query(0), query(0, "id"), query(0)]
    assert query(0) in page.locator(".card.revise .reply").text_content()
    expect(page.locator("#detail math")).to_have_count(0)
    expect(page.locator(".others")).to_have_text("Not shown to the model, and left out of this page: note")
    expect(page.locator("#detail > .note")).to_contain_text("Cost: $0.00")


def test_scores_and_feedback(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(build(scored_run(tmp_path)).as_uri())
    page.select_option("#filter-outcome", "fell")
    expect(page.locator(".line").first.locator(".badge")).to_have_text(["score 6", "fell"])
    expect(page.locator(".outputs .badge")).to_have_text(["score 9", "score 6"])
    values = page.locator(".outputs section").last.locator("dd").all_text_contents()
    assert values == ["6", '["$a$", "b"]', "Line one.\n  Line *two*."]
    assert page.locator(".feedback pre").text_content() == "Found 6 of 10:\n  - costs $x$ more"
    assert "Scores that fell and rose" in page.locator("figcaption").all_inner_texts()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_whole_program(page, tmp_path):
    page.goto(build(program_run(tmp_path)).as_uri())
    expect(page.locator(".verdict li")).to_contain_text(["plan has shown no gain", "solve earns its tokens"])
    titles = page.locator(".card h5")
    expect(titles).to_have_text(["Problem", "Other call", "Other call", "Draft", "Draft"])
    page.locator(".tab", has_text="rrs-only:plan").click()
    expect(titles).to_have_text(["Problem", "Other call", "Other call", "Draft", "Critique", "Revision", "Draft"])
    expect(page.locator(".card.call").first).to_contain_text("sums, parts, No. 0")
    expect(page.locator(".outputs dt")).to_have_text(["total", "total", "steps"])
