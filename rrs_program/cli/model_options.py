"""The flags of every command that generates."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rrs_program.errors import InputError

if TYPE_CHECKING:
    import dspy

Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="NAME",
        help="A Hugging Face id or a folder. Default: the server's, else DeepSeek-R1-Distill-Qwen-1.5B.",
    ),
]
Url = Annotated[str | None, typer.Option("--url", metavar="URL", help="The server. Without it the model runs here.")]
EngineName = Annotated[
    str | None,
    typer.Option("--engine", metavar="NAME", help="sglang (with --url), local (without), litellm or litellm-chat."),
]
Thinking = Annotated[
    bool | None, typer.Option("--thinking/--no-thinking", help="A hybrid model's switch. Default: its template's.")
]
TemplateArgs = Annotated[
    list[str] | None,
    typer.Option("--template-arg", metavar="NAME=VALUE", help="A variable of the chat template. May be repeated."),
]
Precision = Annotated[
    str | None,
    typer.Option("--precision", metavar="NAME", help="Without a server: int8 (on a CPU), bfloat16, float16, float32."),
]
System = Annotated[str | None, typer.Option("--system", metavar="TEXT", help="The system message.")]
Seed = Annotated[int | None, typer.Option("--seed", metavar="N", help="Derive each request's seed from this.")]
Temperature = Annotated[float, typer.Option("--temperature", min=0, max=2, metavar="T", help="For sampling.")]
TopP = Annotated[float, typer.Option("--top-p", min=0.001, max=1, metavar="P", help="For sampling.")]
Timeout = Annotated[float, typer.Option("--timeout", min=0.1, metavar="S", help="How long a server may stay silent.")]
Budget = Annotated[
    int | None, typer.Option("--budget", metavar="N", help="The tokens that one path may generate. Default: 8192.")
]
TotalBudget = Annotated[
    int | None, typer.Option("--total-budget", metavar="N", help="The tokens that all branches may generate.")
]
Shares = Annotated[
    str | None, typer.Option("--shares", metavar="D,C,R", help="For draft, critique and revision. Default: 70,10,20.")
]
Placement = Annotated[
    str | None, typer.Option("--placement", metavar="WHERE", help="Of the cues: turn (the default) or inline.")
]
Reopen = Annotated[
    bool | None,
    typer.Option("--reopen-thinking/--no-reopen-thinking", help="Whether each cue reopens the thinking. Default: no."),
]
Forks = Annotated[int | None, typer.Option("--forks", metavar="N", help="Branches on each draft. Default: 1.")]
Focus = Annotated[
    str | None,
    typer.Option("--focus", metavar="A,B", help="For the forks: logic, calculation, constraints, omissions; or all."),
]
Rounds = Annotated[int | None, typer.Option("--rounds", metavar="N", help="The most rounds of reflection. Default: 1.")]
VARIANT_HELP = "A wording: a JSON file, or prompts:/name@alias in MLflow."
Variant = Annotated[str | None, typer.Option("--variant", metavar="FILE", help=VARIANT_HELP)]
AsJson = Annotated[bool, typer.Option("--json", help="Put only JSON on standard output.")]
Concurrency = Annotated[
    int | None,
    typer.Option("--concurrency", min=1, metavar="N", help="Whole cycles in flight. Default: by the KV cache."),
]
Experiment = Annotated[str | None, typer.Option("--experiment", metavar="NAME", help="In MLflow. Default: rrs.")]
Track = Annotated[bool, typer.Option("--track/--no-track", help="Record in MLflow.")]
Sandbox = Annotated[
    bool, typer.Option("--sandbox/--no-sandbox", help="--no-sandbox runs generated code with all your rights.")
]
Tolerance = Annotated[
    float | None, typer.Option("--tolerance", min=0, metavar="X", help="Relative; replaces each benchmark's own rule.")
]


def cycle_options(flags: dict[str, Any]) -> dict[str, Any]:
    """The options of `RRSModule` that were given. Those left out come from the variant, or are the defaults."""
    from rrs_program.settings import FOCUSES, Settings

    options = {name: value for name, value in flags.items() if name in Settings.model_fields and value is not None}
    if "shares" in options:
        options["shares"] = listed(options["shares"].replace("/", ","))
    if "focus" in options:
        options["focus"] = list(FOCUSES) if options["focus"] == "all" else listed(options["focus"])
        if unknown := set(options["focus"]) - set(FOCUSES):
            raise InputError(f"there is no focus {unknown.pop()!r}: choose from {', '.join(FOCUSES)}")
    Settings().updated(**{"budget": 16} | options)  # Refuse a bad value before a model is loaded.
    return options


def connected(flags: dict[str, Any]) -> "dspy.LM":
    from rrs_program.engines.connect import connect

    names = ("url", "engine", "temperature", "top_p", "timeout", "seed", "thinking", "precision")
    given = {name: flags[name] for name in names if flags[name] is not None}
    return connect(flags["model"], template_args=dict(map(_template_arg, flags["template_args"] or ())), **given)


def _template_arg(text: str) -> tuple[str, Any]:
    """The value is JSON if it reads as such, and else text. To a template, the text "False" would be true."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise InputError(f"--template-arg takes NAME=VALUE, not {text!r}")
    try:
        return name, json.loads(value.lower() if value.lower() in ("true", "false") else value)
    except ValueError:
        return name, value


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
