"""A chat request. A field that is not named here is ignored, and never goes to the model's server."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from rrs_program.api.failures import Failure

MOST_CHOICES = 16
_SAMPLING = {"temperature", "top_p", "seed", "frequency_penalty", "presence_penalty"}


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Turn(_Part):
    role: Literal["system", "developer", "user", "assistant"]
    content: str = ""

    @field_validator("content", mode="before")
    @classmethod
    def _as_text(cls, content: Any) -> Any:
        if not isinstance(content, list):
            return "" if content is None else content
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
            raise ValueError("RRS takes text only, and no images, audio or files")
        return "\n".join(part["text"] for part in content)


class JsonSchema(_Part):
    given: dict[str, Any] = Field(default={}, alias="schema")


class ResponseFormat(_Part):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: JsonSchema | None = None


class StreamOptions(_Part):
    include_usage: bool | None = None


class ChatRequest(_Part):
    model: str
    tools: Any = None
    functions: Any = None
    tool_choice: Any = None
    messages: list[Turn] = Field(min_length=1)
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    seed: int | None = None
    stop: list[Annotated[str, Field(min_length=1, max_length=1000)]] = Field(default=[], max_length=16)
    n: int | None = Field(default=None, ge=1, le=MOST_CHOICES)
    response_format: ResponseFormat | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    logprobs: Any = None
    logit_bias: Any = None

    @field_validator("stop", mode="before")
    @classmethod
    def _one_or_several(cls, stop: Any) -> Any:
        return [stop] if stop and isinstance(stop, str) else stop or []

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            request = cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            param, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
            cause += ". RRS calls no tools of its clients" * (first["input"] in ("tool", "function"))
            raise Failure(400, f"{param}: {cause}." if param else f"{cause}.", param=param or None) from None
        if (request.tools or request.functions) and request.tool_choice != "none":
            message = "RRS calls no tools of its clients: send this request to the model's own server."
            raise Failure(400, message, "unsupported_parameter", "tools")
        for name in ("logprobs", "logit_bias"):
            if getattr(request, name):
                raise Failure(400, f"RRS does not take {name}.", "unsupported_parameter", name)
        if not request.turns or request.turns[-1].role != "user" or not request.turns[-1].content.strip():
            raise Failure(400, "The last message must be the user's, and not empty.", param="messages")
        return request

    @property
    def turns(self) -> list[Turn]:
        return [turn for turn in self.messages if turn.role in ("user", "assistant")]

    @property
    def system(self) -> list[str]:
        return [turn.content for turn in self.messages if turn.role in ("system", "developer") and turn.content.strip()]

    @property
    def limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def sampling(self) -> dict[str, Any]:
        """Clients send a penalty of 0 unasked, which some providers refuse."""
        given = self.model_dump(include=_SAMPLING, exclude_none=True)
        return {name: value for name, value in given.items() if value or not name.endswith("penalty")}

    @property
    def wanted_schema(self) -> dict[str, Any] | None:
        if not (form := self.response_format) or form.type == "text":
            return None
        if form.type == "json_schema" and not form.json_schema:
            raise Failure(400, "response_format lacks its json_schema.", param="response_format")
        return (form.json_schema and form.json_schema.given) or {"type": "object"}
