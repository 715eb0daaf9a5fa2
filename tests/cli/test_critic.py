"""Which model the --critic flags connect to, and where it is passed."""

import shlex
import sys
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from rrs_program.cli import app
from rrs_program.cli.model_options import ModelFlags
from rrs_program.cli.solve import _summarise

WRITER, CRITIC = "http://127.0.0.1:1", "http://127.0.0.1:2"  # Never reached: `connect` is replaced.


@pytest.fixture(autouse=True)
def connect_gives_its_arguments(monkeypatch):
    monkeypatch.setattr("rrs_program.engines.connect.connect", lambda model=None, **given: {"model": model, **given})


@pytest.mark.parametrize(
    ("writer", "critic", "expected"),
    [
        ((None, WRITER, None), ("Qwen/b", None, None), ("local", None)),
        ((None, WRITER, None), (None, CRITIC, None), (None, CRITIC)),
        ((None, WRITER, None), (None, None, "local"), ("local", None)),
        ((None, WRITER, None), ("openai/gpt-5", None, None), ("litellm", None)),
        ((None, None, None), ("ollama_chat/b", CRITIC, None), ("litellm", CRITIC)),
        ((None, None, None), ("openai", None, None), ("local", None)),
        ((None, None, None), ("openai/gpt-oss-20b", CRITIC, "sglang"), ("sglang", CRITIC)),
        (("openai/a", WRITER, "litellm-chat"), ("openai/b", None, None), ("litellm-chat", WRITER)),
        (("openai/a", WRITER, "litellm-chat"), ("openai/b", CRITIC, None), ("litellm-chat", CRITIC)),
        (("openai/a", WRITER, "litellm-chat"), ("anthropic/b", None, None), ("litellm", None)),
        (("openai/a", WRITER, "litellm"), ("Qwen/b", None, None), ("local", None)),
        (("openai/a", WRITER, "litellm"), ("openai/b", None, "litellm"), ("litellm", None)),
        (("Qwen/a", WRITER, "litellm"), ("HuggingFaceTB/b", None, None), ("litellm", WRITER)),
        ((None, WRITER, "litellm"), (None, CRITIC, None), ("litellm", CRITIC)),
    ],
)
def test_the_critics_engine_and_url(writer, critic, expected):
    names = ("model", "url", "engine", "critic_model", "critic_url", "critic_engine")
    made = ModelFlags(**dict(zip(names, writer + critic, strict=True))).connect()
    assert tuple(map(made["critic_lm"].get, names[:3])) == (critic[0], *reversed(expected))
    assert tuple(map(made["lm"].get, names[:3])) == writer


def test_the_critic_samples_as_the_writer_does_but_keeps_its_own_template():
    sampling = {"temperature": 0.0, "top_p": 0.5, "timeout": 9, "seed": 0}
    made = ModelFlags(thinking=False, template_args=["a=1"], critic_url=CRITIC, **sampling).connect()
    assert made["lm"] == {"model": None, "thinking": False, "template_args": {"a": 1}, "prices": None, **sampling}
    own = {"model": None, "engine": None, "url": CRITIC, "api_key": "none", "prices": None}
    assert made["critic_lm"] == own | sampling


def test_the_writers_key_never_goes_to_another_server(monkeypatch):
    monkeypatch.setenv("RRS_API_KEY", "the writer's")
    monkeypatch.setenv("OPENAI_API_KEY", "the provider's")
    flags = ModelFlags(url=WRITER, critic_url=CRITIC, critic_model="openai/b")
    assert flags.connect()["critic_lm"]["api_key"] == "the provider's"
    monkeypatch.setenv("RRS_CRITIC_API_KEY", "the critic's")
    assert flags.connect()["critic_lm"]["api_key"] == "the critic's"


def test_a_hosted_critic_gets_only_the_sampling_that_was_changed():
    critic = ModelFlags(critic_model="openai/b", temperature=1.0).connect()["critic_lm"]
    assert (critic["temperature"], critic["top_p"]) == (1.0, None)


@pytest.mark.parametrize(
    ("url", "critic_url", "expected"),
    [
        (WRITER, None, [None, "int8"]),
        (None, CRITIC, ["int8", None]),
        (None, None, ["int8", "int8"]),
        (WRITER, CRITIC, ["int8", None]),  # So that the writer's engine refuses it, as it does without a critic.
    ],
)
def test_the_precision_is_for_whichever_model_runs_here(url, critic_url, expected):
    made = ModelFlags(url=url, critic_url=critic_url, critic_model="Qwen/b", precision="int8").connect()
    assert [made[role].get("precision") for role in ("lm", "critic_lm")] == expected


@pytest.mark.parametrize("critic", [[], ["--critic-model", "openai/b"]])
@pytest.mark.parametrize(
    ("command", "function", "advice"),
    [
        ("eval", "evaluation.experiment.evaluate", "To resume: rrs {}"),
        ("optimize", "optimize.compile.compile_wording", "The drafts are kept"),
    ],
)
def test_a_run_gets_the_critic_only_if_given_and_says_how_to_go_on(monkeypatch, command, function, advice, critic):
    def interrupted(*_, **keywords):
        passed.update(keywords)
        raise KeyboardInterrupt

    passed, words = {}, [command, "practice", "--out", "my run.json", "--no-track", *critic]
    monkeypatch.setattr(f"rrs_program.{function}", interrupted)
    monkeypatch.setattr(sys, "argv", ["rrs", *words])
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 130 and advice.format(shlex.join(words)) in result.stderr
    assert ("critic_lm" in passed) == bool(critic)


def test_solve_gives_the_critic_to_the_critique(monkeypatch):
    async def acall(problem):
        return SimpleNamespace(reflection=SimpleNamespace(toDict=dict))

    module = SimpleNamespace(critique=SimpleNamespace(lm=None), acall=acall, task=SimpleNamespace(inputs=["problem"]))
    monkeypatch.setattr("rrs_program.integrations.loading.load_variant", lambda *_, **__: module)
    assert CliRunner().invoke(app, ["solve", "1+1?", "--critic-url", CRITIC, "--json"]).exit_code == 0
    assert module.critique.lm["url"] == CRITIC


@pytest.mark.parametrize(
    ("by_model", "lines"), [({"a": 1234}, []), ({"a": 1200, "b": 34}, ["  a: 1,200 generated", "  b: 34 generated"])]
)
def test_solve_counts_tokens_for_each_model_if_there_are_several(capsys, by_model, lines):
    plain = {"notes": (), "branches": (), "steps": (), "initial_answer": 1, "answer": 2, "changed": True, "stopped": ""}
    _summarise(SimpleNamespace(confidence=None, tokens=1234, tokens_by_model=by_model, checks_in_words=[], **plain))
    assert capsys.readouterr().out.partition("Tokens: 1,234")[2].splitlines()[1:] == lines


def test_a_config_names_the_critic(monkeypatch, tmp_path):
    def interrupted(*_, critic_lm, **__):
        assert (critic_lm["model"], critic_lm["engine"]) == ("b", "litellm-chat")
        raise KeyboardInterrupt

    monkeypatch.setattr("rrs_program.evaluation.experiment.evaluate", interrupted)
    (config := tmp_path / "c.toml").write_text('critic-model = "b"\ncritic_engine = "litellm-chat"')
    assert (
        CliRunner().invoke(app, ["eval", "practice", "--out", str(tmp_path), "--config", str(config)]).exit_code == 130
    )
