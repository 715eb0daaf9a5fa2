from itertools import product

import pytest

from rrs_program.report.charts import Charts, shortened, style
from rrs_program.report.contents import Contents
from tests.report.runs import result, step, write_run


@pytest.mark.parametrize(
    ("pattern", "choices"),
    [
        ("Qwen2.5-Coder-{}-Instruct-AWQ", [("7B", "32B")]),
        ("Qwen2.5-Coder-{}-Instruct-{}", [("7B", "32B"), ("AWQ", "GPTQ")]),
        ("Qwen2.5-Coder-{}-Instruct-GPTQ-{}", [("7B", "32B"), ("Int4", "Int8")]),
        ("{}/DeepSeek-R1-Distill-{}-{}-GGUF", [("unsloth", "bartowski"), ("Qwen", "Llama"), ("1.5B", "8B")]),
        ("x" * 30 + "{}" + "y" * 30 + "{}" + "z" * 30, ["12", "34"]),
    ],
)
def test_labels_keep_every_part_that_differs(pattern, choices):
    parts = list(product(*choices))
    names = [pattern.format(*each) for each in parts]
    base, *labels = shortened(["base", *names])
    assert base == "base" and len(set(labels)) == len(names)
    for each, label in zip(parts, labels, strict=True):
        assert all(part in label.replace("\n", "") for part in each) and max(map(len, label.splitlines())) <= 26


def test_unlike_names_that_would_shorten_alike_stay_whole():
    names = ["-".join(["the-same-start", *(letter * 12 for letter in own), "and-end"]) for own in ("abcdef", "ghijkl")]
    assert [label.replace("\n", "") for label in shortened(names)] == names


def test_equal_points_do_not_hide_each_other(tmp_path, monkeypatch):
    monkeypatch.setattr("rrs_program.report.charts._finish", lambda axes, title: axes)
    write_run(tmp_path, [result(method, n, True, steps=[step()]) for method in ("base", "base-forced") for n in (0, 1)])
    contents = Contents([tmp_path])
    with style():
        (axes,) = Charts(contents.summaries).accuracy(contents.sections[0].summary)
    base, forced = (bars[0] for bars in axes.containers)
    assert forced.get_markerfacecolor() == "none" and forced.get_markersize() > base.get_markersize()


def test_two_models_are_drawn_on_the_same_axes(tmp_path, monkeypatch):
    monkeypatch.setattr("rrs_program.report.charts._finish", lambda axes, title: axes)
    for name, fixed, tokens in (("small", 2, 10), ("large", 9, 900)):
        results = [result("base-forced", n, False, steps=[step(tokens=tokens)]) for n in range(10)]
        results += [
            result("rrs", n, n < fixed, steps=[step(tokens=2 * tokens)], initial_correct=False) for n in range(10)
        ]
        write_run(tmp_path / name, results, settings={"model": name})
    contents = Contents([tmp_path / "small", tmp_path / "large"])
    charts, limits = Charts(contents.summaries), []
    with style():
        for summary in contents.summaries.values():
            drawn = charts.accuracy(summary) + charts.differences(summary, "base_forced", "")
            drawn += charts.phases(summary) + charts.flips(summary)
            limits.append([end for axes in drawn for end in (*axes.get_xlim(), *axes.get_ylim())])
    assert len(limits[0]) == 16 and limits[0] == pytest.approx(limits[1])
