"""A wrapped `dspy.ReAct`: each call is checked and mended before it runs."""

import asyncio
import json
import sqlite3

import dspy
import pytest

from rrs_program import RRSError, RRSModule, RulesBroken, connect, evaluate, rules, with_reflection
from rrs_program.evaluation.runs import Run
from tests.wrap.programs import REPAIR, in_order, last_turn, tags, turn

DONE = turn(("submit", {"answer": "done"}))


class Bank:
    def __init__(self):
        self.paid = []

    def pay(self, payee: str, amount: int, memo: str = "") -> str:
        """Send money."""
        self.paid.append((payee, amount))
        return "Receipt 4711 from Zurich, fee 2.4567"

    def agent(self, signature="request -> answer", **options):
        return dspy.ReAct(signature, [self.pay], **options)


def pay(amount=5, **arguments):
    return turn(("pay", {"payee": "Ann", "amount": amount} | arguments))


def within_limit(inputs, prediction):
    assert inputs["request"] == "Pay Ann."
    amounts = [call.args["amount"] for call in prediction.tool_calls.tool_calls if call.name == "pay"]
    return sum(amounts) <= 100, "Pay at most 100."


def test_a_plain_agent_runs_on_an_engine_that_continues_text(scripted):
    server, bank = scripted(in_order(pay(), DONE)), Bank()
    assert bank.agent()(request="Pay Ann.").answer == "done"
    assert '"amount": 5' in server.asks[1].prompt and "pay returned:\nReceipt 4711" in server.asks[1].prompt


@pytest.mark.parametrize("is_async", [False, True])
def test_turns_that_hold_cost_one_request_each(scripted, is_async):
    server, bank = scripted(in_order(pay(), turn(("submit", {"answer": "Receipt 4711, fee 2.46, in Zurich."})))), Bank()
    better = with_reflection(bank.agent(), rules=[within_limit])
    result = asyncio.run(better.acall(request="Pay Ann.")) if is_async else better(request="Pay Ann.")
    assert (len(server.asks), bank.paid, result.termination_reason) == (2, [("Ann", 5)], "submit")


@pytest.mark.parametrize(
    ("draft", "told"),
    [
        (turn(("send", {"payee": "Ann", "amount": 5})), "There is no tool `send`. The tools are `pay`, `submit`."),
        (turn(("pay", {"payee": "Ann"})), "lacks `amount`"),
        (pay("five"), "is not of type 'integer'"),
        (pay(currency="EUR"), "Arg currency is not in the tool's args"),
        (turn(("submit", {})), "lacks `answer`"),
        (pay(5000), "Pay at most 100."),
    ],
)
def test_a_call_is_mended_before_it_runs(scripted, draft, told):
    server, bank = scripted(in_order(draft, pay(), DONE)), Bank()
    result = with_reflection(bank.agent(), rules=[within_limit])(request="Pay Ann.")
    assert bank.paid == [("Ann", 5)] and len(result.history.messages) == 2
    assert told in last_turn(server.asks[1])
    assert '\\"const\\": \\"pay\\"' in json.dumps(server.asks[1].sampling["structural_tag"])


@pytest.mark.parametrize(
    "evasion", [DONE, turn(), turn(("pay", {"payee": "Ann", "amount": 6}), ("submit", {"answer": "done"}))]
)
def test_a_call_that_does_not_fit_is_not_mended_by_ending_the_work(scripted, evasion):
    scripted(in_order(pay("five"), evasion, pay(), DONE))
    bank = Bank()
    with_reflection(bank.agent())(request="Pay Ann.")
    assert bank.paid == [("Ann", 5)]


def test_a_call_that_stays_against_a_rule_never_runs_not_even_in_a_run(scripted, tmp_path):
    scripted(lambda ask: pay(5000))
    bank = Bank()
    better = with_reflection(bank.agent(), rules=[within_limit])
    with pytest.raises(RulesBroken, match="Pay at most 100"):
        better(request="Pay Ann.")
    assert bank.paid == []

    problems = [dspy.Example(request="Pay Ann.", answer="done")]
    evaluate(problems, tmp_path, signature="request -> answer", methods={"mine": better}, track=False, progress=False)
    (result,) = Run(tmp_path).results()
    assert (bank.paid, result.status, result.correct) == ([], "ok", False)


@pytest.mark.parametrize("options", [{}, {"when": "always"}, {"forks": 2}])
@pytest.mark.parametrize("again", [pay(), pay(memo="once more")])
def test_no_later_phase_makes_a_tool_run_twice(scripted, options, again):
    def script(ask):
        if "[CHECK]" in last_turn(ask):
            return "No"
        if ask.phase == "critique":
            return "Verdict: incorrect"
        has_paid = "Receipt 4711" in ask.prompt
        if ask.phase == "revise" or REPAIR in ask.prompt:
            return again if has_paid else turn(*[("pay", {"payee": "Ann", "amount": 5})] * 2)
        return turn(("submit", {"answer": "Receipt 99"})) if has_paid else pay()

    scripted(script)
    bank = Bank()
    assert with_reflection(bank.agent(), **options)(request="Pay Ann.").answer == "Receipt 99"
    assert bank.paid == [("Ann", 5)]


@pytest.mark.parametrize("draft", ["nonsense", turn(("finish", {}))])
@pytest.mark.parametrize("again", [pay(), pay(6)])
def test_nor_does_the_repair_of_a_turn_that_names_no_tool(scripted, draft, again):
    def script(ask):
        if "No turns remain" in last_turn(ask):
            return DONE
        if "Receipt" not in ask.prompt:
            return pay()
        return again if REPAIR in ask.prompt else draft

    scripted(script)
    bank = Bank()
    assert with_reflection(bank.agent(max_iters=2))(request="Pay Ann.").answer == "done"
    assert bank.paid == [("Ann", 5)]


@pytest.mark.parametrize(
    ("wrong", "verdict", "final"),
    [("Receipt 4712", "No", "4711"), ("It came from Geneva.", "No", "4711"), ("Twice is 9422", "Yes", "Twice is 9422")],
)
def test_the_final_answer_is_checked_against_what_the_tools_returned(scripted, wrong, verdict, final):
    submit = [turn(("submit", {"answer": answer})) for answer in (wrong, "4711")]
    scripted(in_order(pay(), submit[0], verdict, submit[1]))
    bank = Bank()
    assert with_reflection(bank.agent())(request="Pay Ann.").answer == final
    assert bank.paid == [("Ann", 5)]


@pytest.mark.parametrize("rule", [rules.max_words(1), lambda _, given: " " not in given.answer])
def test_a_rule_on_a_final_output_waits_for_it(scripted, rule):
    server = scripted(in_order(pay(), turn(("submit", {"answer": "it is done"})), DONE))
    assert with_reflection(Bank().agent(), rules=[rule])(request="Pay Ann.").answer == "done"
    assert len(server.asks) == 3


def test_a_rule_may_be_about_a_tools_argument(scripted, tmp_path):
    with sqlite3.connect(tmp_path / "shop.db") as connection:
        connection.execute("CREATE TABLE lamps (price int)")
    ran = []

    def run_sql(query: str):
        ran.append(query)
        return []

    agent = dspy.ReAct("question -> answer", [run_sql])
    queries = [turn(("run_sql", {"query": f"SELECT {column} FROM lamps"})) for column in ("cost", "price")]
    server = scripted(in_order(*queries, DONE))
    with_reflection(agent, rules=[rules.sql_runs(tmp_path / "shop.db", on="run_sql.query")])(question="q")
    assert ran == ["SELECT price FROM lamps"] and "no such column: cost" in server.asks[1].prompt
    with pytest.raises(RRSError, match="there is no `sql` in run_sql"):
        with_reflection(agent, rules=[rules.sql_runs(tmp_path / "shop.db", on="run_sql.sql")])


def test_saved_rules_outlive_a_new_tool(tmp_path):
    with_reflection(Bank().agent(), rules=[rules.max_words(1)]).save(tmp_path / "agent.json")
    loaded = with_reflection(dspy.ReAct("request -> answer", [Bank().pay, dspy.Tool(lambda: 1, "count")]))
    loaded.load(tmp_path / "agent.json")
    assert list(loaded.react.rrs.rules.rules) == ["max_words"]


def test_the_last_turn_is_made_to_submit(scripted):
    scripted(lambda ask: DONE if "must call `submit`" in ask.prompt else pay())
    with pytest.raises(ValueError, match="failed to produce final outputs"):
        Bank().agent(max_iters=1)(request="Pay Ann.")
    assert with_reflection(Bank().agent(max_iters=1))(request="Pay Ann.").answer == "done"


def test_native_tool_calls_are_mended_too(scripted):
    def call(name, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {"content": None, "tool_calls": [{"id": "c1", "type": "function", "function": function}]}

    server = scripted(in_order(call("pay", payee="Ann"), pay(), call("submit", answer="done")))
    lm = dspy.LM("openai/gpt-4o", model_type="chat", api_base=f"{server.url}/v1", api_key="none", cache=False)
    bank = Bank()
    with dspy.context(lm=lm):
        assert with_reflection(bank.agent())(request="Pay Ann.").answer == "done"
    assert bank.paid == [("Ann", 5)]
    assert ["tools" in ask.body for ask in server.asks] == [True, False, True]


class Choose(dspy.Signature):
    request: str = dspy.InputField()
    tools: list[dspy.Tool] = dspy.InputField()
    calls: dspy.ToolCalls = dspy.OutputField()


def test_tool_fields_of_ones_own_signature(scripted):
    def calls(**arguments):
        return tags(calls=json.dumps({"tool_calls": [{"name": "pay", "args": arguments}]}))

    tools = [dspy.Tool(Bank().pay)]
    scripted(in_order(calls(payee="Ann"), calls(payee="Ann", amount=5)))
    assert with_reflection(dspy.Predict(Choose))(request="r", tools=tools).calls.tool_calls[0].args["amount"] == 5

    server = scripted(lambda ask: "Verdict: correct" if ask.phase == "critique" else calls(payee="Ann", amount=6))
    assert RRSModule(Choose)(request="r", tools=tools).calls.tool_calls[0].args["amount"] == 6
    assert "Send money." in server.asks[0].prompt


def test_a_real_server_holds_a_repair_to_the_tools(sglang_url):
    """The small model copies the demonstrations' wrong call, so this is the grammar's work."""
    tools = [dspy.Tool(lambda count: count, "tally", "Count.", {"count": {"type": "integer", "enum": [1, 2]}})]
    plain = dspy.Predict(Choose, max_tokens=60)
    wrong = dspy.ToolCalls.from_dict_list([{"name": "add", "args": {"number": 7}}])
    plain.demos = [dspy.Example(request="Tally 2.", tools=tools, calls=wrong)] * 2
    with dspy.context(lm=connect(url=sglang_url, temperature=0)):
        result = with_reflection(plain, budget=160)(request="Tally 2.", tools=tools)
    assert not result.reflection.initial_checks["calls_fit"].passed
    assert {call.name for call in result.calls.tool_calls} == {"tally"}
