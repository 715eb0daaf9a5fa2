"""A chat request."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError, field_validator, model_validator

from rrs_program.api.failures import Failure
from rrs_program.api.messages import Conversation, Part, Turn

MOST_CHOICES = 16
MOST_TOOLS = 512
_SAMPLING = {"temperature", "top_p", "seed", "frequency_penalty", "presence_penalty"}
P = TypeVar("P", bound=Part)


class JsonSchema(Part):
    given: dict[str, Any] = Field(default={}, alias="schema")


class ResponseFormat(Part):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: JsonSchema | None = None


class StreamOptions(Part):
    include_usage: bool | None = None


class Function(Part):
    name: str = Field(min_length=1, max_length=256)
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Tool(Part):
    function: Function

    @model_validator(mode="before")
    @classmethod
    def _is_function(cls, tool: Any) -> Any:
        if isinstance(tool, dict) and tool.get("type", "function") != "function":
            raise ValueError(f"RRS takes tools of the type function, and not {str(tool['type'])[:40]}")
        return tool


class AllowedTools(Part):
    mode: Literal["auto", "required"] = "auto"
    tools: list[Tool]


class ToolChoice(Part):
    function: Function | None = None
    allowed_tools: AllowedTools | None = None


class ChatRequest(Part):
    model: str
    messages: list[Turn] = Field(min_length=1)
    tools: list[Tool] = Field(default=[], max_length=MOST_TOOLS)
    tool_choice: ToolChoice | Literal["auto", "none", "required"] | None = None
    parallel_tool_calls: bool | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    seed: int | None = None
    stop: list[Annotated[str, Field(max_length=1000)]] = Field(default=[], max_length=16)
    n: int | None = Field(default=None, ge=1, le=MOST_CHOICES)
    response_format: ResponseFormat | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    functions: Any = None
    logprobs: Any = None
    logit_bias: Any = None

    @field_validator("stop", "tools", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        if isinstance(given, list):
            return [item for item in given if item != ""]
        return [given] if given else []

    def checked(self) -> Self:
        if self.functions:
            raise Failure(400, "RRS does not take functions: send them as tools.", "unsupported_parameter", "functions")
        for name in ("logprobs", "logit_bias"):
            if getattr(self, name):
                raise Failure(400, f"RRS does not take {name}.", "unsupported_parameter", name)
        offered = {tool.function.name for tool in self.tools}
        if len(offered) < len(self.tools):
            raise Failure(400, "Two tools have one name.", param="tools")
        if self.callable_tools - offered or (self.must_call and not self.callable_tools):
            raise Failure(400, "tool_choice asks for a tool that is not among the tools.", param="tool_choice")
        return self

    @cached_property
    def conversation(self) -> Conversation:
        return Conversation.of(self.messages)

    @property
    def named_tool(self) -> str | None:
        choice = self.tool_choice
        return choice.function.name if isinstance(choice, ToolChoice) and choice.function else None

    @cached_property
    def callable_tools(self) -> set[str]:
        if self.named_tool:
            return {self.named_tool}
        if self.tool_choice == "none":
            return set()
        return {tool.function.name for tool in (self._allowed or self).tools}

    @property
    def must_call(self) -> bool:
        mode = self._allowed.mode if self._allowed else self.tool_choice
        return mode == "required" or bool(self.named_tool)

    @property
    def _allowed(self) -> AllowedTools | None:
        return self.tool_choice.allowed_tools if isinstance(self.tool_choice, ToolChoice) else None

    @property
    def limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def sampling(self) -> dict[str, Any]:
        """Clients send a penalty of 0 unasked, which some providers refuse. Servers refuse a `top_p` of 0."""
        given = self.model_dump(include=_SAMPLING, exclude_none=True)
        if given.get("top_p") == 0:
            del given["top_p"]
            given["temperature"] = 0.0
        return {name: value for name, value in given.items() if value or not name.endswith("penalty")}

    @property
    def wanted_schema(self) -> dict[str, Any] | None:
        form = self.response_format
        if not form or form.type == "text":
            return None
        if form.type == "json_schema" and not form.json_schema:
            raise Failure(400, "response_format lacks its json_schema.", param="response_format")
        return (form.json_schema and form.json_schema.given) or {"type": "object"}


def parsed(kind: type[P], given: bytes | dict[str, Any]) -> P:
    try:
        return kind.model_validate_json(given) if isinstance(given, bytes) else kind.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        param = ".".join(map(str, first["loc"]))
        cause = first["msg"].removeprefix("Value error, ")
        raise Failure(400, f"{param}: {cause}." if param else f"{cause}.", param=param or None) from None
