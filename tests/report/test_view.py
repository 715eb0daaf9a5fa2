"""Finding, reading and sharing a transcript, in a real browser, wide and narrow."""

import pytest
from playwright.sync_api import expect

from rrs_program.evaluation.runs import Problem
from tests.command import rrs
from tests.report.runs import build, plain_run, result, step, write_run

MODELS = [f"Qwen/Qwen2.5-Coder-{size}B-Instruct-AWQ" for size in (7, 32)]
TEX = r"$0.\overline{36}$ and $\cancel{x}$ and $$\begin{vmatrix} a & b \\ c & d \\ e & f \end{vmatrix}$$"
PROSE = "Ann has $10. Cost is 5$ in all. Here: ```python\nimport os\n```\nAfter it."


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    long = step(text="".join(f"Line {n}.\n" for n in range(200)) + "</think>" + TEX + PROSE, cue="<think>")
    later = step("revise", "Done.\n" * 200, tokens=2, finish_reason="length", cached_tokens=19, reusable_tokens=19)
    odd = [
        result(method, name, True, steps=[long, later][: 1 + (method == "rrs")], answer=answer, finish_reason=finish)
        for name, answer in (("19", "42"), ("142", "1"), ("42", "import os\nprint(1)"))
        for method, finish in (("base", "stop"), ("base-forced", "stop"), ("rrs", "length"))
    ]
    run = write_run(folder / "odd", odd, problem="How many Giraffes are there?")
    run.problems_path.write_text(run.problems_path.read_text().replace('"kind":"math"', '"kind":"code"'))
    return {
        "plain": build(plain_run(folder / "plain")),
        "odd": build(run),
        "two": build(*(plain_run(folder / str(n), model) for n, model in enumerate(MODELS))),
    }


@pytest.fixture(params=[1280, 380], ids=["wide", "narrow"])
def visit(request, page, reports):
    def go(name, address=""):
        page.set_viewport_size({"width": request.param, "height": 800})
        page.goto(reports[name].as_uri() + address)
        expect(page.locator("#count")).not_to_have_text("Loading…")
        return page.locator("#detail h4")

    return go


def test_the_verdict_names_its_cost_and_its_terms(page, visit, reports):
    visit("odd")
    for shown in (page.locator(".verdict").inner_text(), rrs("report", reports["odd"].parent, "--markdown").stdout):
        assert "for 20% more tokens" in shown and "base-forced is one draft" in shown and "#Tk" not in shown


def test_the_address_names_what_is_shown_and_history_restores_it(page, visit):
    heading = visit("plain")
    page.locator(".line").nth(5).click()
    expect(heading).to_have_text("sums · 1")
    page.select_option("#filter-outcome", "broke")
    expect(heading).to_have_text("sums · 19")
    assert "problem=19" in page.url and "outcome=broke" in page.url
    page.evaluate("navigator.clipboard.writeText = async (text) => { window.copied = text }; 0")
    page.get_by_role("button", name="Copy link").click()
    assert page.evaluate("window.copied") == page.url
    page.go_back()
    expect(heading).to_have_text("sums · 1")
    expect(page.locator("#filter-outcome")).to_have_value("All")
    page.go_forward()
    for leave in (lambda: None, page.reload, lambda: (page.goto("data:text/html,away"), page.go_back())):
        leave()
        expect(heading).to_have_text("sums · 19")
        expect(page.locator("#filter-outcome")).to_have_value("broke")
        expect(page.locator("#count")).to_have_text("1–2 of 2")


def test_links_to_headings_leave_the_view_in_the_address(page, visit):
    heading, outcome = visit("plain"), page.locator("#filter-outcome")
    page.click("nav >> text=Transcripts")
    assert page.url.endswith("#transcripts")
    outcome.select_option("fixed")
    page.go_back()
    expect(outcome).to_have_value("All")
    outcome.select_option("fixed")
    page.locator(".line").nth(3).click()
    for name in ("Transcripts", "Method"):
        page.click(f"nav >> text={name}")
    expect(page.locator("#method")).to_be_focused()
    page.reload()
    expect(heading).to_have_text("sums · 3")
    expect(outcome).to_have_value("fixed")
    expect(page.locator("#method h3")).to_be_in_viewport()


def test_the_list_shows_the_marked_row_and_keeps_its_page(page, visit):
    heading, count = visit("plain", "#benchmark=sums&problem=10&sample=0&arm=base"), page.locator("#count")
    expect(heading).to_be_in_viewport()
    count.scroll_into_view_if_needed()
    expect(page.locator(".line[aria-current=true]")).to_be_in_viewport(ratio=0.9)
    page.click("#next")
    page.reload()
    expect(count).to_have_text("51–100 of 160")
    expect(heading).to_have_text("sums · 10")
    page.go_back()
    expect(count).to_have_text("1–50 of 160")
    visit("plain", "#page=99")
    expect(count).to_have_text("151–160 of 160")


def test_the_focus_follows_a_count_into_the_list(page, visit):
    visit("plain")
    page.locator("a.count").first.press("Enter")
    expect(page.locator(".line[aria-current=true]")).to_be_focused()


def test_copy_link_and_the_open_tab_are_on_the_screen(page, visit):
    visit("plain", "#benchmark=sums&problem=1&sample=0&arm=rrs")
    for control in (".copy", ".tab[aria-current=true]"):
        expect(page.locator(control)).to_be_in_viewport(ratio=0.95)


def test_a_link_to_a_missing_transcript_says_so(page, visit):
    visit("plain", "#benchmark=sums&problem=99&sample=0&arm=rrs")
    expect(page.locator("#detail")).to_contain_text("not in this report: sums · 99 · rrs")


def test_search(page, visit):
    heading = visit("odd")
    page.select_option("#filter-arm", "rrs")
    for words, names in {"giraffe": ["19", "142", "42"], "sums · 142": ["142"], "42": ["42", "19"]}.items():
        page.fill("#filter-text", words)
        expect(page.locator(".line b")).to_have_text([f"sums · {name}" for name in names])
    expect(heading).to_have_text("sums · 42")
    expect(page.locator("#hidden-hits")).to_contain_text("4 more hits are hidden by Method")
    page.get_by_role("button", name="Show all").click()
    expect(page.locator(".line")).to_have_count(6)


def test_search_finds_formulas_numbers_gold_answers_and_critiques(page, tmp_path):
    problems = {
        "9": (r"Solve $x^{2} + 3x \le \frac{\sqrt{5}}{2}$.", "Lisbon"),
        "19": (r"A circle has area $9\pi$ and $3 \times 4$ sides.", "7"),
        "3": ("Count to 25.", "8"),
    }
    critique = step("critique", "The denominator was dropped.")
    run = write_run(tmp_path, [result("rrs", n, True, steps=[step(), critique][: 1 + (n == "3")]) for n in problems])
    lines = [Problem(benchmark="sums", problem_id=n, problem=text, gold=gold) for n, (text, gold) in problems.items()]
    run.problems_path.write_text("".join(line.model_dump_json() + "\n" for line in lines))
    page.goto(build(run).as_uri())
    found = {"9": ["#9", "problem 9", "x² + 3x", "x^2+3x <=", "𝑥\n2\n+\n3\n𝑥", "√5/2", "sqrt(5)/2", "≤", "lisbon"]}
    found |= {"19": ["9π", "9 pi", "3 × 4", "3*4"], "3": ["denominator dropped"]}
    for name, queries in found.items():
        for query in queries:
            page.fill("#filter-text", "nothing at all")
            expect(page.locator(".line")).to_have_count(0)
            page.fill("#filter-text", query)
            expect(page.locator(".line b"), query).to_have_text([f"sums · {name}"])


def test_a_link_that_is_pasted_into_the_open_page_scrolls_to_its_transcript(page, visit):
    heading = visit("plain")
    expect(heading).not_to_be_in_viewport()
    page.evaluate("location.hash = '#benchmark=products&problem=4&sample=0&arm=rrs'")
    expect(heading).to_have_text("products · 4")
    expect(heading).to_be_in_viewport()


def test_back_skips_no_step(page, visit):
    heading = visit("plain")
    page.locator("#filter-text").press_sequentially("products")
    page.locator(".line").nth(4).click()
    for _ in range(8):
        page.keyboard.press("ArrowDown")
    expect(heading).to_have_text("products · 3")
    page.locator("#filter-text").press("End")
    page.locator("#filter-text").press_sequentially(" 12")
    expect(heading).to_have_text("products · 12")
    for name in ("products · 3", "products · 1", "products · 0", "sums · 0"):
        page.go_back()
        expect(heading).to_have_text(name)


def test_a_scrolled_transcript_names_its_model_and_shows_the_way_to_the_other(page, visit):
    heading = visit("two", "#problem=1&arm=rrs")
    expect(heading).to_be_in_viewport()
    page.evaluate("document.querySelector('.card.revise').scrollIntoView()")
    expect(page.locator(".card.problem")).not_to_be_in_viewport()
    expect(heading.get_by_text(MODELS[0])).to_be_in_viewport(ratio=0.95)
    expect(page.locator(".other-run")).to_be_in_viewport(ratio=0.95)


def test_two_runs_are_told_apart_and_a_click_apart(page, visit):
    heading = visit("two")
    for number, model in enumerate(MODELS, 1):
        for caption in page.locator(f"#run-{number} :is(figcaption, caption)").all():
            expect(caption).to_contain_text(model)
    page.select_option("#filter-outcome", "broke")
    page.locator(".other-run").click()
    expect(heading).to_have_text(f"sums · 19{MODELS[1]}")
    expect(page.locator(".tab[aria-current=true]")).to_contain_text("rrs")


def test_the_place_is_kept_across_methods(page, visit):
    visit("odd")
    page.locator(".thinking summary").click()
    expect(page.locator(".thinking")).to_contain_text("Line 199.")
    page.evaluate("scrollBy(0, document.querySelector('.thinking').getBoundingClientRect().top + 1500)")
    tab = page.locator(".tab", has_text="base-forced")
    expect(tab).to_be_in_viewport()
    before = page.locator(".thinking").bounding_box()["y"]
    tab.click()
    expect(tab).to_have_attribute("aria-current", "true")
    assert abs(page.locator(".thinking[open]").bounding_box()["y"] - before) < 2


def test_the_place_outlives_a_method_that_lacks_its_card(page, visit):
    expect(visit("odd", "#problem=19&arm=rrs")).to_be_in_viewport()
    page.evaluate("scrollBy(0, document.querySelector('.revise').getBoundingClientRect().top + 1500)")
    before = page.locator(".revise").bounding_box()["y"]
    for name in ("base-forced", "rrs"):
        tab = page.locator(".tab", has_text=name)
        tab.dispatch_event("click")  # Playwright's own click may scroll.
        expect(tab).to_have_attribute("aria-current", "true")
        expect(tab).to_be_in_viewport()
    assert abs(page.locator(".revise").bounding_box()["y"] - before) < 2


def test_the_keyboard_alone(page, visit):
    heading = visit("plain")
    page.locator(".line").first.focus()
    for key, name in (("End", "products · 19"), ("Home", "sums · 0"), *[("ArrowDown", "sums · 0")] * 3):
        page.keyboard.press(key)
        expect(heading).to_have_text(name)
    expect(page.locator(".line[aria-current=true]")).to_be_focused()
    expect(page.locator(".tab[aria-current=true]")).to_contain_text("rrs")
    page.keyboard.press("Tab")
    expect(page.locator(".tab").first).to_be_focused()
    for key, name in (("Enter", "basewrong"), ("ArrowRight", "base-forcedwrong")):
        page.keyboard.press(key)
        expect(page.locator(".tab[aria-current=true]:focus")).to_have_text(name)


def test_formulas_money_and_code(page, visit):
    visit("odd", "#problem=42&arm=base")
    reply = page.locator(".card.initial .reply")
    expect(reply.locator("math")).to_have_count(3)
    expect(reply).to_contain_text("Ann has $10. Cost is 5$ in all. Here:")
    assert reply.locator("pre.code").text_content() == "import os\n"
    expect(reply.locator(".prose").last).to_have_text("After it.")
    assert reply.locator("mrow.mover").bounding_box()["width"] >= reply.locator("mrow.mover mn").bounding_box()["width"]
    assert "gradient" in reply.locator("menclose").evaluate("node => getComputedStyle(node).backgroundImage")
    bar, matrix = (reply.locator(part).first.bounding_box()["height"] for part in ("mo[fence]", "mtable"))
    assert bar > 0.8 * matrix
    page.locator(".program summary").click()
    expect(page.locator(".program .keyword")).to_have_text("import")


def test_counts_agree_with_the_list_that_they_link_to(page, visit):
    visit("plain")
    links = page.locator("a.count:visible")
    assert links.count() > 20
    for link in [*links.all()[:12], *links.all()[-2:]]:
        text = link.inner_text()
        link.click()
        listed = page.locator("#count").inner_text().split()[-1]
        graded = link.locator("xpath=ancestor::tr/td[last() - 1]").inner_text()
        assert text.partition("/")[0] == (f"{100 * int(listed) / int(graded):.1f}%" if "%" in text else listed)
    visit("odd", "#outcome=cut+off")
    expect(page.locator("#count")).to_have_text("No result matches")
    page.select_option("#filter-outcome", "ended cut off")
    expect(page.locator(".card.revise header")).to_contain_text("19 of 19 reusable ones cached")
    expect(page.locator(".card.initial header")).not_to_contain_text("cached")
