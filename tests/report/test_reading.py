"""Text is found and drawn as a reader sees it, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.report.runs import build, result, step, write_run

PROBLEM = r"Janet’s ducks lay 1,200 eggs — for \$3{,}500 at the “café”."
PRICES = "It is 8$. 20$/hour.\nTotal = 3 * $4 = 12$."
REPLIES = {
    "signs": PRICES + r" But \(x = 25% \times 80 = 20\), $5\% + 1$, $2 + 2 = 4$ and 2$\pi$.",
    "arrays": r"$$\begin{array}{cc|c}1&2&3\\ \hline 4&5&6\end{array} \begin{array}{|r}7777\\8\\ \hline\end{array}$$",
    "letters": r"$\mathcal{OL} \mathfrak{gR} \mathbb{Z1A} \boldsymbol{\omega}$",
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    results = [result("rrs", name, True, steps=[step(text=text)]) for name, text in REPLIES.items()]
    return build(write_run(tmp_path_factory.mktemp("reading"), results, problem=PROBLEM)).as_uri()


def test_search_finds_what_is_seen_as_it_is_typed(page, report):
    page.goto(report)
    expect(page.locator(".line")).to_have_count(3)
    found = ["Janet's", "Janet’s", "ducks eggs", "eggs 1200", "1,200", "eggs - for", "$3,500", '"cafe"']
    for words in [*found, "120", "ducks geese"]:
        page.fill("#filter-text", words)
        assert page.locator(".line").count() == 3 * (words in found), words


def test_no_percent_or_dollar_sign_is_lost(page, report):
    page.goto(f"{report}#problem=signs")
    expect(page.locator(".reply semantics > :first-child")).to_have_text(["x=25%×80=20", "5%+1", "2+2=4", "π"])
    expect(page.locator(".reply")).to_contain_text(PRICES)


def test_an_array_has_its_rules_and_alignment(page, report):
    page.goto(f"{report}#problem=arrays")
    expect(page.locator(".reply mtr").nth(1)).to_have_css("border-top-style", "solid")
    for cell, line in ((1, "none"), (2, "solid")):
        expect(page.locator(".reply mtd").nth(cell)).to_have_css("border-left-style", line)
    second = page.locator(".reply mtable").last
    expect(second).to_have_css("border-style", "none none solid solid")
    long, short = (number.bounding_box() for number in second.locator("mn").all())
    assert long["x"] + long["width"] == pytest.approx(short["x"] + short["width"], abs=1)


def test_letters_keep_their_alphabets(page, report):
    page.goto(f"{report}#problem=letters")
    expect(page.locator(".reply semantics > :first-child")).to_have_text("𝒪ℒ𝔤ℜℤ𝟙𝔸ω")
    expect(page.locator(".reply mi").last).to_have_css("font-weight", "700")
