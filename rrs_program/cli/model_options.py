"""The flags that the commands share, other than those of a SOURCE. Typer names each after its field."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rrs_program.engines.registry import NAMES, provider_in
from rrs_program.errors import InputError

_SHARED_WITH_CRITIC = ("temperature", "top_p", "timeout", "seed")

Folder = Annotated[Path, Argument(metavar="DIR", help="A folder that `rrs eval` wrote.")]
Url = Annotated[str | None, Option("--url", metavar="URL", help="The server. Without it the model runs here.")]
EngineName = Annotated[
    str | None, Option(metavar="NAME", help=f"{', '.join(NAMES)}. Default: the one for --url, else local.")
]
Timeout = Annotated[float, Option(min=0.1, metavar="S", help="How long a server may stay silent.")]
VARIANT_HELP = "A wording: a JSON file, or prompts:/name@alias in MLflow."
Variant = Annotated[str | None, Option(metavar="FILE", help=VARIANT_HELP)]
VoteOn = Annotated[str | None, Option(metavar="A,B", help="The outputs by which forks agree. Default: all of them.")]
AsJson = Annotated[bool, Option("--json", help="Put only JSON on standard output.")]


@dataclass
class ServerFlags:
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A Hugging Face id or a folder. Default: the server's, else DeepSeek-R1-Distill-Qwen-1.5B.",
        ),
    ] = None
    url: Url = None
    engine: EngineName = None
    precision: Annotated[
        str | None, Option(metavar="NAME", help="Without a server: int8 (on a CPU), bfloat16, float16, float32.")
    ] = None
    thinking: Annotated[bool | None, Option(help="A hybrid model's switch. Default: its template's.")] = None
    template_args: Annotated[
        list[str] | None,
        Option("--template-arg", metavar="NAME=VALUE", help="A variable of the chat template. May be repeated."),
    ] = None
    tokenizer: Annotated[
        str | None,
        Option(metavar="NAME", help="A Hugging Face id or a folder, for the template. Default: the model's."),
    ] = None
    num_ctx: Annotated[int | None, Option(metavar="N", help="The context to ask Ollama for. Default: 16384.")] = None
    timeout: Timeout = 3600

    def arguments(self) -> dict[str, Any]:
        """For `connect`."""
        given = {name: value for name, value in _given(self).items() if not name.startswith("critic_")}
        return given | {"template_args": dict(map(_template_arg, self.template_args or ()))}


@dataclass
class ModelFlags(ServerFlags):
    seed: Annotated[int | None, Option(metavar="N", help="Derive each request's seed from this.")] = None
    temperature: Annotated[
        float | None, Option(min=0, max=2, metavar="T", help="Default: 0.6, if the model takes one.")
    ] = None
    top_p: Annotated[
        float | None, Option(min=0.001, max=1, metavar="P", help="Default: 0.95, if the model takes one.")
    ] = None
    prices: Annotated[
        str | None, Option(metavar="IN,OUT[,CACHED]", help="Dollars for a million tokens. Default: litellm's, if any.")
    ] = None
    critic_model: Annotated[
        str | None, Option(metavar="NAME", help="Another model to write the critique; for litellm, provider/name.")
    ] = None
    critic_url: Annotated[str | None, Option(metavar="URL", help="The critic's server.")] = None
    critic_engine: Annotated[str | None, Option(metavar="NAME", help="Default: chosen by its name and URL.")] = None
    critic_prices: Annotated[str | None, Option(metavar="IN,OUT[,CACHED]", help="As --prices.")] = None

    def connect(self) -> dict[str, Any]:
        """The keywords `lm` and, if a critic was asked for, `critic_lm`."""
        from rrs_program.engines.connect import connect

        writer = self.arguments()
        writer["prices"], critic_prices = _prices(self.prices), _prices(self.critic_prices)
        if not (self.critic_model or self.critic_url or self.critic_engine):
            return {"lm": connect(**writer)}
        critic: dict[str, Any] = {name: writer[name] for name in _SHARED_WITH_CRITIC if name in writer}
        critic["prices"] = critic_prices
        critic["engine"], critic["url"] = self._critic_server()
        if critic["url"] and critic["url"] != self.url:  # RRS_API_KEY is for the writer's server alone.
            keys = (
                os.environ.get(f"{owner}_API_KEY".upper()) for owner in ("RRS_CRITIC", provider_in(self.critic_model))
            )
            critic["api_key"] = next(filter(None, keys), "none")
        elif not critic["url"] and critic["engine"] != "local":  # A hosted critic keeps its own defaults.
            critic = dict.fromkeys(("temperature", "top_p")) | critic
        if critic["engine"] != "local":  # First, so that a wrong server is refused before a model is loaded.
            return {"critic_lm": connect(self.critic_model, **critic), "lm": connect(**writer)}
        if self.url or self.engine not in (None, "local"):
            writer.pop("precision", None)
        return {"lm": connect(**writer), "critic_lm": connect(self.critic_model, precision=self.precision, **critic)}

    def _critic_server(self) -> tuple[str | None, str | None]:
        """The critic's engine and URL."""
        if self.critic_engine:
            return self.critic_engine, self.critic_url
        provider = provider_in(self.critic_model)
        if self.engine in ("litellm", "litellm-chat") and provider == provider_in(self.model):
            return self.engine, self.critic_url or self.url
        return "litellm" if provider else None if self.critic_url else "local", self.critic_url


@dataclass
class CycleFlags:
    strategy: Annotated[
        str | None, Option("--strategy", metavar="FILE:NAME", help="Your own: an async function of a Search.")
    ] = None
    rules: Annotated[
        list[str] | None,
        Option("--rule", metavar="RULE", help="As max_words(80), FILE:NAME, a sentence, or auto. May be repeated."),
    ] = None
    on_fail: Annotated[
        str | None, Option(metavar="WHAT", help="If a rule stays broken: raise (the default), or give the best.")
    ] = None
    keep: Annotated[str | None, Option(metavar="A,B", help="Outputs that no repair may change.")] = None
    system: Annotated[str | None, Option(metavar="TEXT", help="The system message.")] = None
    budget: Annotated[int | None, Option(metavar="N", help="The tokens that one path may generate. Default: 8192.")] = (
        None
    )
    shares: Annotated[
        str | None, Option(metavar="D,C,R", help="For draft, critique and revision, as the paper's 70,10,20.")
    ] = None
    placement: Annotated[str | None, Option(metavar="WHERE", help="Of the cues: turn (the default) or inline.")] = None
    reopen_thinking: Annotated[bool | None, Option(help="Whether each cue reopens the thinking. Default: no.")] = None
    rounds: Annotated[int | None, Option(metavar="N", help="The most rounds of reflection. Default: 1.")] = None
    forks: Annotated[int | None, Option(metavar="N", help="Branches on each draft. Default: 1.")] = None
    when: Annotated[
        str | None, Option("--when", metavar="WHEN", help="To reflect: always (the default), or unsure.")
    ] = None
    min_confidence: Annotated[float | None, Option(metavar="P", help="A draft below this is unsure. Default: 0.9.")] = (
        None
    )
    evidence: Annotated[
        str | None, Option(metavar="A,B", help="Steps until the answer is settled, as program,critique,retry.")
    ] = None
    tools: Annotated[str | None, Option(metavar="A,B", help="For the critic: python, or FILE:NAME.")] = None
    whole_draft: Annotated[bool | None, Option(help="Whether a draft may take it all. Default: unless --shares.")] = (
        None
    )
    verifier_timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="A verifier that takes longer fails the answer. Default: 120.")
    ] = None
    exit_at: Annotated[float | None, Option(metavar="P", help="Stop thinking at a probe this sure, as 0.999.")] = None

    def options(self) -> dict[str, Any]:
        """The options of `RRSModule` that were given. Those left out come from the variant, or are the defaults."""
        from rrs_program.cli.rule_options import read_rules
        from rrs_program.cli.task_options import named
        from rrs_program.settings import FOCUSES, Settings

        options = _given(self)
        if "shares" in options:
            options["shares"] = listed(options["shares"].replace("/", ","))
        if "focus" in options:
            options["focus"] = list(FOCUSES) if options["focus"] == "all" else listed(options["focus"])
            if unknown := set(options["focus"]) - set(FOCUSES):
                raise InputError(f"there is no focus {unknown.pop()!r}: choose from {', '.join(FOCUSES)}")
        if "evidence" in options:
            options["evidence"] = listed(options["evidence"].lower())
        if "keep" in options:
            options["keep"] = listed(options["keep"])
        rules = options.pop("rules", None)
        tools = listed(options.pop("tools", ""))
        strategy = options.pop("strategy", None)
        Settings().updated(**{"budget": 16} | options)  # Refuse a bad value before a model is loaded.
        for tool in tools:
            if tool != "python" and ":" not in tool:
                raise InputError(f"there is no tool {tool!r}: give python, or a function as FILE:NAME")
        if tools:
            options["tools"] = [tool if tool == "python" else named(tool, "--tools") for tool in tools]
        if rules:
            options["rules"] = read_rules(rules)
        if strategy:
            options["strategy"] = named(strategy, "--strategy")
        return options


@dataclass
class StrategyFlags(CycleFlags):
    focus: Annotated[
        str | None, Option(metavar="A,B", help="For the forks: logic, calculation, constraints, omissions; or all.")
    ] = None
    total_budget: Annotated[int | None, Option(metavar="N", help="The tokens that all branches may generate.")] = None
    max_votes: Annotated[
        int | None, Option(metavar="N", help="The most answers that adaptive mode or resample gathers. Default: 16.")
    ] = None
    race: Annotated[int | None, Option(metavar="N", help="Write N drafts at once, and take the first.")] = None


@dataclass
class GradingFlags:
    tolerance: Annotated[
        float | None, Option(min=0, metavar="X", help="Relative; replaces each benchmark's own rule.")
    ] = None
    sandbox: Annotated[bool, Option(help="--no-sandbox runs generated code with all your rights.")] = True
    track: Annotated[bool, Option(help="Record in MLflow.")] = True


@dataclass
class RunFlags(GradingFlags):
    experiment: Annotated[str | None, Option(metavar="NAME", help="In MLflow. Default: rrs.")] = None
    concurrency: Annotated[
        int | None, Option(min=1, metavar="N", help="Whole cycles in flight. Default: by the KV cache.")
    ] = None


def _given(flags: ServerFlags | CycleFlags) -> dict[str, Any]:
    return {name: value for name, value in asdict(flags).items() if value is not None}


def _prices(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(price.removeprefix("$")) for price in listed(text)]
    except ValueError:
        raise InputError(f"prices are dollars for a million tokens, as 0.15,0.60, not {text!r}") from None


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
