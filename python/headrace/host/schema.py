"""A tool's JSON schema, from its type hints and its Google-style docstring.

It equals that of transformers' get_json_schema wherever that gives one, so that a model sees the
same prompt here as elsewhere. Descriptions are optional, and more hints are understood.
"""

import inspect
import json
import re
import types
import typing
from collections import abc
from typing import Any

from headrace.host.callables import Function, Keywords, innermost, name_of
from headrace.host.faults import Refusal

Schema = dict[str, Any]
_SCALARS = {int: "integer", float: "number", str: "string", bool: "boolean", type(None): "null"}


def _union(members: tuple[Any, ...]) -> Schema:
    options = [_of_hint(each) for each in members if each is not type(None)]
    if len(options) == 1:
        schema = options[0]
    elif all(isinstance(each.get("type"), str) for each in options):
        schema = {"type": sorted(each["type"] for each in options)}
    else:
        schema = {"anyOf": options}
    return schema | {"nullable": True} if len(options) < len(members) else schema


def _of_hint(hint: Any) -> Schema:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin is None:
        return {} if hint is Any else {"type": _SCALARS.get(hint, "object")}
    if origin in (typing.Union, types.UnionType):
        return _union(members)
    if origin is typing.Literal and all(type(each) in _SCALARS for each in members):
        kinds = list(dict.fromkeys(_SCALARS[type(each)] for each in members))
        return {"type": kinds if len(kinds) > 1 else kinds[0], "enum": list(members)}
    if origin is tuple and members and ... not in members:
        return {"type": "array", "prefixItems": [_of_hint(each) for each in members]}
    if origin in (list, tuple, abc.Sequence, abc.Iterable):
        return {"type": "array"} | ({"items": _of_hint(members[0])} if members else {})
    if origin in (dict, abc.Mapping):
        values = {"additionalProperties": _of_hint(members[1])} if len(members) == 2 else {}
        return {"type": "object"} | values
    raise Refusal(f"JSON has nothing for the type {hint}")


def _before(text: str, *headings: str) -> str:
    return re.split("|".join(headings), text, maxsplit=1)[0].strip()


def _section(doc: str, heading: str, *later: str) -> str | None:
    parts = re.split(rf"\n\s*{heading}\n", doc, maxsplit=1)
    return _before(parts[1], *later) if len(parts) == 2 else None


def _argument_notes(doc: str) -> dict[str, str]:
    notes: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in (_section(doc, "Args:", "Returns:", "Raises:") or "").split("\n"):
        if opening := re.match(r"\s*(\w+)(?: \([^()]*\))?:(.*)", line):
            lines = notes[opening[1]] = [opening[2]]
        else:
            lines.append(line)
    return {name: " ".join(filter(None, map(str.strip, text))) for name, text in notes.items()}


def _annotate(schema: Schema, note: str) -> None:
    start = note.lower().find("(choices:")
    if start >= 0 and note.endswith(")"):
        listed = note[start + len("(choices:") : -1]
        try:
            choices = list(json.loads(listed))
        except (ValueError, TypeError):
            raise Refusal(f"the choices{listed} are not a JSON list") from None
        schema["enum"] = [each.strip() if isinstance(each, str) else each for each in choices]
        note = note[:start].strip()
    schema["description"] = note


def _describe(tool: Function) -> Schema:
    inner = innermost(tool)
    body = inner if inspect.isroutine(inner) or hasattr(inner, "__wrapped__") else inner.__call__
    doc = (inspect.getdoc(body) if body.__doc__ else inspect.getdoc(inner)) or ""
    hints, keywords, notes = typing.get_type_hints(body), Keywords.of(tool), _argument_notes(doc)
    properties = {}
    for name in keywords.named:
        if name not in hints:
            raise Refusal(f"`{name}` needs a type hint, as in `{name}: str`")
        properties[name] = _of_hint(hints[name])
        if name in notes:
            _annotate(properties[name], notes[name])
    required = {"required": list(keywords.required)} if keywords.required else {}
    schema: Schema = {
        "name": name_of(tool),
        "description": _before(doc, "Args:", "Returns:", "Raises:"),
        "parameters": {"type": "object", "properties": properties} | required,
    }
    if "return" in hints:
        note = _section(doc, "Returns:", "Raises:")
        schema["return"] = _of_hint(hints["return"])
        schema["return"] |= {} if note is None else {"description": note}
    return schema


def schema_of(tool: Function) -> Schema:
    try:
        return {"type": "function", "function": _describe(tool)}
    except (Refusal, NameError) as problem:
        raise Refusal(f"the tool {name_of(tool)} cannot be described: {problem}") from None
