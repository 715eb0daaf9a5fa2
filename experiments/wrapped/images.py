"""Does an image reach every phase, and is it computed once? URL is a server with a vision model.

python -m experiments.wrapped.images URL
"""

import io
import sys
from typing import Literal

import dspy
import PIL.Image

from rrs_program import RRSModule, connect, with_reflection

COLOURS = ("red", "green", "blue")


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
        "RRSModule": RRSModule(Colour, budget=160),
        "with_reflection": with_reflection(dspy.Predict(Colour), when="always", budget=160),
    }
    for name, module in modules.items():
        for colour in COLOURS:
            try:
                result = module(picture=picture(colour))
            except dspy.AdapterParseError:
                print(f"{name}, {colour}: no phase gave an answer that the adapter could read")
                continue
            print(f"{name}, {colour}: {result.colour}")
            for step in result.reflection.steps:
                print(f"  {step.title:18}{step.cached_tokens} of {step.prompt_tokens} cached: {step.text[:60]!r}")


if __name__ == "__main__":
    main(sys.argv[1])
