"""No key reaches a trace, a log, a run folder, a saved module or an error, though the server quotes it."""

import traceback
from pathlib import Path

import dspy
import pytest
from aiohttp import web

from rrs_program import RRSError, RRSModule, connect, evaluate
from tests.api.served import served
from tests.scripted import Scripted, by_phase

pytestmark = pytest.mark.server
KEY = "unguessable-1234"


def echo(ask):
    return web.json_response({"error": {"message": f"{KEY} is no key for this model."}}, status=404)


def holders(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.fixture(params=["sglang", "litellm", "litellm-chat", "plain", "header", "address"])
def keyed(request):
    with Scripted() as server:
        plain = {"api_base": f"{server.url}/v1", "cache": False}
        if request.param == "plain":
            server.lm = dspy.LM("hosted_vllm/m", api_key=KEY, **plain)
        elif request.param == "header":
            server.lm = dspy.LM("hosted_vllm/m", api_key="none", extra_headers={"X-Api-Key": KEY}, **plain)
        elif request.param == "address":
            server.lm = connect(url=server.url.replace("//", f"//user:{KEY}@"))
        else:
            server.lm = connect(url=server.url, engine=request.param, api_key=KEY)
        yield server


def test_an_error_a_note_a_run_and_a_saved_module(keyed, tmp_path, caplog):
    module = RRSModule()
    module.set_lm(keyed.lm)
    keyed.script = echo
    with pytest.raises(Exception, match="no key for this model") as raised:
        module(problem="p")
    keyed.script = by_phase(critique=echo)
    notes = module(problem="p").reflection.notes
    assert KEY not in "".join([*traceback.format_exception(raised.value), *notes, caplog.text])

    keyed.script = lambda ask: echo(ask) if "second" in ask.prompt else "\\boxed{2}"
    examples = [dspy.Example(problem=text, gold="2") for text in ("first", "second")]
    evaluate(examples, tmp_path / "run", lm=keyed.lm, track=False, progress=False)
    module.save(tmp_path / "module.json")
    module.save(tmp_path / "module.pkl")
    assert "no key for this model" in (tmp_path / "run" / "results.jsonl").read_text()
    assert not holders(tmp_path) and KEY not in caplog.text


def test_an_address_that_cannot_be_reached_is_named_without_its_password():
    with Scripted() as server:
        url = server.url.replace("//", f"//user:{KEY}@")
    with pytest.raises(RRSError, match="cannot reach") as raised:
        connect(url=url)
    assert KEY not in str(raised.value)


def test_the_endpoints_traces(mlflow_client, tmp_path):
    hello = {"model": "rrs", "messages": [{"role": "user", "content": "Hello."}]}
    with Scripted(api_key=KEY) as upstream, served("--url", upstream.url, "--traces", RRS_UPSTREAM_API_KEY=KEY) as api:
        for upstream.script in (by_phase(), by_phase(critique=echo), echo):
            assert KEY not in api.http.post("/v1/chat/completions", json=hello).text
        api.process.terminate()
        assert api.process.wait() == 0 and KEY not in api.log()
    assert len(mlflow_client.search_traces(locations=[mlflow_client.get_experiment_by_name("rrs").experiment_id])) == 3
    assert not holders(tmp_path)
