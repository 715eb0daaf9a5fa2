"""A model whose reply is a pseudo-random function of the request, so that the same request gets the same reply."""

import json
import random

WORDS = "so the sum of both parts is even and then we add one more term to check it é ∑ 12 x = 7".split()  # noqa: SIM905
LOOP = "Nevertheless understanding everything internationally requires reconsidering the characteristics. "


def sampled_by(ask):
    """A request's body. Asking for log-probabilities changes nothing that a model writes."""
    return {name: value for name, value in ask.body.items() if name not in ("return_logprob", "logprobs")}


def reply_to(ask, thinks, salt=""):
    """Finished, long, unreadable, empty, looping or with markers; in thought or after it.

    Each is under 512 tokens, so that it arrives in one piece and no timing decides where a loop is stopped.
    """
    dice = random.Random(salt + json.dumps(sampled_by(ask), sort_keys=True))

    def prose(most):
        words = (dice.choice(WORDS) + dice.choices([" ", ".\n\n", " Wait "], [30, 2, 1])[0] for _ in range(most))
        return "".join(list(words)[: dice.randint(1, most)]).strip()

    number, chat = dice.choice([1, 2, 2, 3]), "messages" in ask.body
    if ask.forced and not chat:
        return dice.choices([_completion(ask.prompt, number), prose(90), ""], [7, 1, 1])[0]
    if ask.phase == "critique":
        verdict = dice.choice(["\nVerdict: correct", "\nVerdict: incorrect", "\n**Verdict:** wrong", ""])
        ending, marker = verdict, "[REVISE] \\boxed{9}"
    else:
        ending, marker = " " + _answer(ask.prompt, number), "\n[CRITIQUE] Again."
    said = dice.choices(
        [
            prose(12) + ending,
            prose(160) + ending,
            prose(20) + " The answer is 4.",
            "",
            prose(8) + ending + " " + marker,
            prose(8) + ending + " " + prose(160),
            prose(4) + " " + LOOP * 30,
        ],
        [9, 2, 2, 1, 2, 1, 1],
    )[0]
    in_thought = ask.prompt.rfind("<think>") > ask.prompt.rfind("</think>")
    if not (in_thought or (thinks and (chat or ask.prompt.endswith("assistant\n")))):
        return said
    thought = dice.choices([prose(25), prose(110), prose(8) + marker + prose(8), prose(8) + ending], [6, 2, 1, 1])[0]
    if chat and dice.random() < 0.3:  # From a server that parses the thinking.
        return {"reasoning_content": thought, "content": said, "finish_reason": dice.choice(["stop", "stop", "length"])}
    opening = "" if in_thought or (chat and dice.random() < 0.5) else "<think>\n"
    return opening + thought + dice.choices([f"\n</think>\n\n{said}", ending], [7, 1])[0]


def _answer(prompt, number):
    if "```python code block" in prompt:
        return f"\n```python\nprint({number})\n```"
    if "<label>" in prompt:
        return f"<label>{'abc'[number - 1]}</label>\n<count>{number}</count>"
    return f"\\boxed{{{number}}}"


def _completion(prompt, number):
    """The rest of an answer that was started for the model."""
    if prompt.endswith("In short,"):
        return " a step is wrong.\n\nAnd so on."
    if prompt.endswith("incorrect):"):
        return " correct" if number == 2 else " incorrect"
    if prompt.endswith("```python\n"):
        return f"print({number})\n```\nDone."
    if prompt.endswith("<label>"):
        return f"{'abc'[number - 1]}</label>\n<count>{number}</count> Done."
    return f"{number}}}\nDone."
