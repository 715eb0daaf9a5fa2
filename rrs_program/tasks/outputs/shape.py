"""A JSON schema in words. Shown the schema itself, or an example, a small model copies it as its answer."""

import json
from typing import Any

Schema = dict[str, Any]
_NOUNS = {
    "string": ("a string", "strings"),
    "integer": ("an integer", "integers"),
    "number": ("a number", "numbers"),
    "boolean": ("true or false", "true or false values"),
    "null": ("null", "nulls"),
}
_FORMATS = {"date": "as YYYY-MM-DD", "date-time": "as YYYY-MM-DDTHH:MM:SS", "time": "as HH:MM:SS"}
_LIMITS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "above {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "pattern": "matching {}",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
}


def in_words(schema: Schema) -> str:
    """The first line names the value, and a line for each key of its objects follows."""
    phrase, lines = _Describer(schema.get("$defs", {})).describe(schema)
    return "\n".join([phrase, *lines])


class _Describer:
    def __init__(self, definitions: dict[str, Schema]):
        self.definitions = definitions
        self.keys_seen: dict[str, str] = {}
        """For each definition, its first key. It is described once, so a recursive one ends and none multiplies."""
        self.unfinished: set[str] = set()

    def describe(self, schema: Schema, plural: bool = False) -> tuple[str, list[str]]:
        phrase, lines = self._kind(schema, plural)
        limits = [words.format(schema[key]) for key, words in _LIMITS.items() if key in schema]
        if "prefixItems" in schema:
            limits = []
        if "format" in schema:
            limits.append(_FORMATS.get(schema["format"], f"in the format {schema['format']}"))
        return ", ".join([phrase, *limits]), lines

    def _kind(self, schema: Schema, plural: bool) -> tuple[str, list[str]]:
        if "$ref" in schema:
            return self._defined(schema["$ref"].rpartition("/")[2], plural)
        if "const" in schema:
            return _json(schema["const"]), []
        if "enum" in schema:
            start = "values from " if plural else "one of "
            return start + ", ".join(map(_json, schema["enum"])), []
        if "anyOf" in schema or "oneOf" in schema:
            return self._several(schema.get("anyOf") or schema["oneOf"], " or ", plural)
        if schema.get("type") == "array":
            return self._list(schema, "JSON lists" if plural else "a JSON list")
        if schema.get("type") == "object":
            return self._object(schema, "JSON objects" if plural else "a JSON object")
        return _NOUNS.get(schema.get("type", ""), ("any JSON value", "any values"))[plural], []

    def _defined(self, name: str, plural: bool) -> tuple[str, list[str]]:
        schema = self.definitions[name]
        if name in self.keys_seen:
            noun = "JSON objects" if plural else "a JSON object"
            return f"{noun} like the one above with the key {self.keys_seen[name]}", []
        if name in self.unfinished:
            return "of the same form again", []
        if schema.get("properties"):
            self.keys_seen[name] = _json(next(iter(schema["properties"])))
        self.unfinished.add(name)
        described = self.describe(schema, plural)
        self.unfinished.remove(name)
        return described

    def _several(self, schemas: list[Schema], separator: str, plural: bool) -> tuple[str, list[str]]:
        phrases: list[str] = []
        lines: list[str] = []
        for schema in schemas:
            phrase, own_lines = self.describe(schema, plural)
            phrases.append(phrase)
            if lines and own_lines:
                lines.append("  and for the next object:")
            lines += own_lines
        return separator.join(phrases), lines

    def _list(self, schema: Schema, noun: str) -> tuple[str, list[str]]:
        if "prefixItems" in schema:
            items, lines = self._several(schema["prefixItems"], ", then ", plural=False)
            names = [item["title"].lower() for item in schema["prefixItems"] if "title" in item]
            if names:
                items += f" ({', '.join(names)})"
        else:
            items, lines = self.describe(schema.get("items") or {}, plural=True)
        return f"{noun} of {items}", lines

    def _object(self, schema: Schema, noun: str) -> tuple[str, list[str]]:
        if not schema.get("properties"):
            if "propertyNames" in schema:
                keys, _ = self.describe({"type": "string"} | schema["propertyNames"])
                noun += f", with each key {keys},"
            values = schema.get("additionalProperties")
            if not isinstance(values, dict):
                return noun.removesuffix(","), []
            phrase, lines = self.describe(values, plural=True)
            return f"{noun} whose values are {phrase}", lines
        lines = []
        for key, member in schema["properties"].items():
            lines += self._member(key, member, key in schema.get("required", ()))
        return f"{noun} with these keys", lines

    def _member(self, key: str, schema: Schema, required: bool) -> list[str]:
        phrase, lines = self.describe(schema)
        if not required:
            phrase = "optional; " + phrase.removesuffix(" or null")
        line = f"  {_json(key)} ({phrase})"
        if schema.get("description"):
            line += f": {schema['description']}"
        return [line, *(f"  {inner}" for inner in lines)]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
