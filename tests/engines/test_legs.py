"""A long reply in several requests to SGLang."""

import pytest

from rrs_program import background
from rrs_program.engines.base import Job
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.servers import sglang
from rrs_program.engines.templates.template import unpack

TEXT = "".join(f"Step {number} costs ₤{number}.\n" for number in range(12)) + "[REVISE] More."


def snapshots(engine, job):
    async def run():
        return [completion async for completion in engine.generate(job)]

    return background.run(run())


@pytest.mark.parametrize("leg", [3, 7, 10, 41])
def test_legs_add_up_to_one_reply_whatever_they_cut(scripted, monkeypatch, leg):
    monkeypatch.setattr(sglang, "_LIVE_LEG", leg)
    server = scripted(lambda ask: ids[len(ask.body["input_ids"]) - 1 :][: ask.sampling["max_new_tokens"] + 1])
    ids, engine = server.tokenizer.encode(TEXT), engine_of(server.lm)
    *parts, done = snapshots(engine, Job("", engine.template.encode("Go"), 500, stop=("[REVISE]",), live=True))
    assert (done.text, done.finish_reason, done.stopped_on) == (TEXT.partition("[REVISE]")[0], "stop", "[REVISE]")
    assert engine.template.decode(unpack(done.ids)) == done.text + "[REVISE]"
    assert all(done.text.startswith(part.text.rstrip("\ufffd")) for part in parts)
    assert max(ask.sampling["max_new_tokens"] for ask in server.asks) == leg


def test_a_job_with_a_penalty_is_not_split(scripted):
    server = scripted()
    engine = engine_of(server.lm)
    snapshots(engine, Job("", engine.template.encode("Go"), 5000, extra={"presence_penalty": 1}, live=True))
    assert server.asks[0].sampling["max_new_tokens"] == 5000
