"""Keep keys out of errors and out of what is saved. A server may quote the key that it was sent."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

SECRETS = r"key$|secret|password|credential|token$|headers"
"""The names of the options that may hold one."""
_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_FIELD = re.compile(r"(?i)key$|secret|password|credential|token$|authorization|cookie")
_USER = re.compile(r"(?<=://)[^/\s]+@|^[^/\s]+:[^/\s]+@")
_ADDRESSES = ("url", "base", "endpoint")
_SPELT = re.compile(r"(?<=://)[^/\s]+(?=@)|\bsk-[\w*.-]{6,}|(?<=Bearer )[^\s'\"]+")
_SHORTEST = 6
"""A shorter one, such as "none", only fills a place."""
_HIDDEN = "[hidden]"


def without_keys(text: str, options: Mapping[str, Any] | None = None) -> str:
    """Without those of the environment and of these options, and what looks like one."""
    keys = [value for name, value in os.environ.items() if _VARIABLE.search(name)]
    for key in sorted([*keys, *_keys_in(options or {})], key=len, reverse=True):
        if len(key.strip()) >= _SHORTEST:
            text = text.replace(key.strip(), _HIDDEN)
    return _SPELT.sub(_HIDDEN, text)


@contextmanager
def keys_hidden(options: Mapping[str, Any]) -> Iterator[None]:
    """In an error that leaves the block, and in those that a traceback would print with it."""
    try:
        yield
    except Exception as error:
        link: BaseException | None = error
        seen = set()
        while link and id(link) not in seen:
            seen.add(id(link))
            _hide(link, options)
            link = link.__cause__ or link.__context__
        raise


def storable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without a key, a header that carries one, and the password in an address."""
    kept = {}
    for name, value in options.items():
        if isinstance(value, str) and _FIELD.search(name):
            continue
        if isinstance(value, str) and name.endswith(_ADDRESSES):
            value = _USER.sub("", value)
        elif isinstance(value, dict) and name not in ("template_args", "chat_template_kwargs"):
            value = storable(value)
        kept[name] = value
    return kept


def _keys_in(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _keys_in(value)
        elif isinstance(value, str) and _FIELD.search(str(name)):
            yield value.removeprefix("Bearer ")
        elif isinstance(value, str) and str(name).endswith(_ADDRESSES) and (user := _USER.search(value)):
            yield user[0].removesuffix("@").rpartition(":")[2]


def _hide(error: BaseException, options: Mapping[str, Any]) -> None:
    error.args = tuple(without_keys(part, options) if isinstance(part, str) else part for part in error.args)
    if isinstance(vars(error).get("message"), str):
        vars(error)["message"] = without_keys(vars(error)["message"], options)
