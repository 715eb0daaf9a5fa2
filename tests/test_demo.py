"""What `make demo` chooses."""

import pytest

from experiments import demo


@pytest.fixture
def cpu(monkeypatch):
    monkeypatch.setattr(demo, "on_cpu", lambda: True)
    monkeypatch.setattr(demo.torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(demo.kernels, "load", object)
    monkeypatch.setattr(demo, "available_ram", lambda: 8e9)


def test_it_runs_the_thinking_model_at_8_bits(cpu):
    solve, compare = demo.commands(None, None)
    assert {demo.THINKER, "int8", "--rule"} <= set(solve) & set(compare)


@pytest.mark.parametrize(("lack", "words"), [("memory", "3.0 GB are free"), ("kernels", "no AVX2")])
def test_it_says_why_it_uses_the_small_model(cpu, monkeypatch, capsys, lack, words):
    if lack == "memory":
        monkeypatch.setattr(demo, "available_ram", lambda: 3e9)
    else:
        monkeypatch.setattr(demo.kernels, "load", lambda: "this CPU has no AVX2")
    assert all(demo.SMALL in command and "--no-thinking" not in command for command in demo.commands(None, None))
    assert words in capsys.readouterr().out
