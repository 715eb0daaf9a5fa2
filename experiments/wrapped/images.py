"""Does an image reach every phase, and is it computed once? URL is a server with a vision model.

python -m experiments.wrapped.images URL
"""

import io
import sys
from typing import Literal

import dspy
import PIL.Image
from dspy.utils.exceptions import AdapterParseError

from rrs_program import RRSModule, connect, with_reflection


class Colour(dspy.Signature):
    """Which colour is the picture?"""

    picture: dspy.Image = dspy.InputField()
    colour: Literal["red", "green", "blue"] = dspy.OutputField()


def picture(colour: str) -> dspy.Image:
    file = io.BytesIO()
    PIL.Image.new("RGB", (64, 64), colour).save(file, "PNG")
    return dspy.Image(file.getvalue())


def main(url: str) -> None:
    dspy.configure(lm=connect(url=url, temperature=0, max_tokens=32))
    modules = {
        "red": RRSModule(Colour, budget=160),
        "blue": with_reflection(dspy.Predict(Colour), when="always", budget=160),
    }
    for colour, module in modules.items():
        title = f"{type(module).__name__}, shown {colour}"
        try:
            result = module(picture=picture(colour))
        except AdapterParseError:
            print(f"{title}: no phase gave an answer that the adapter could read")
            continue
        print(f"{title}: {result.colour}")
        for step in result.reflection.steps:
            print(f"  {step.title:18}{step.cached_tokens} of {step.prompt_tokens} cached: {step.text[:60]!r}")


if __name__ == "__main__":
    main(sys.argv[1])
