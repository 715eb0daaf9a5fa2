"""Plain DSPy programs to wrap, and scripts for them."""

import json

import dspy

REPAIR = "An earlier attempt failed"


class Rag(dspy.Module):
    def __init__(self):
        self.search = dspy.Predict("question -> query")
        self.respond = dspy.ChainOfThought("context, question -> answer")

    def forward(self, question):
        query = self.search(question=question).query
        return self.respond(context=f"Notes on {query}", question=question)

    async def aforward(self, question):
        query = (await self.search.acall(question=question)).query
        return await self.respond.acall(context=f"Notes on {query}", question=question)


def tags(**values):
    return "\n".join(f"<{name}>\n{value}\n</{name}>" for name, value in values.items())


def last_turn(ask):
    return ask.prompt.rpartition("<|im_start|>user")[2]


def rag(draft="far too many words here", repair="Paris", revision="Lyon"):
    def script(ask):
        if "`query`" in ask.prompt:
            return tags(query="capitals")
        if ask.phase == "critique":
            return "It is wrong.\nVerdict: incorrect"
        if ask.phase == "revise":
            return tags(plan="Think again.", answer=revision)
        if REPAIR in ask.prompt:
            return tags(plan="Be brief.", answer=repair)
        return tags(plan="Look it up.", answer=draft)

    return script


def turn(*calls):
    listed = [{"name": name, "args": arguments} for name, arguments in calls]
    return tags(next_thought="Go on.", tool_calls=json.dumps({"tool_calls": listed}))


def in_order(*replies):
    """The last reply is given from then on."""
    left = list(replies)
    return lambda ask: left.pop(0) if len(left) > 1 else left[0]
