"""Writes the debugger's messages as TypeScript declarations, which `npm run lint` checks the JavaScript against."""

import json
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

from msgspec import Struct, structs

from simpler_nb.render import messages
from simpler_nb.render.debugger import requests

PATH = Path(__file__).parents[2] / "build" / "messages.d.ts"
_SIMPLE = {int: "number", float: "number", str: "string", bool: "boolean", NoneType: "null"}


def formatted(kind: object) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return str(parts[1])
    if origin is Literal:
        return " | ".join(map(json.dumps, parts))
    if origin in (Union, UnionType):
        return " | ".join(map(formatted, parts))
    if origin is dict:
        return f"Record<string, {formatted(parts[1])}>"
    if origin is list or (origin is tuple and parts[-1] is ...):
        return f"Array<{formatted(parts[0])}>"
    if origin is tuple:
        return f"[{', '.join(map(formatted, parts))}]"
    return _SIMPLE.get(kind) or kind.__name__


def members(struct: type[Struct]) -> list[str]:
    hints = get_type_hints(struct, include_extras=True)
    return [f"{field.encode_name}: {formatted(hints[field.name])}" for field in structs.fields(struct)]


def declaration(struct: type[Struct]) -> str:
    if struct.__struct_config__.array_like:
        return f"  type {struct.__name__} = [{', '.join(members(struct))}];"
    return "\n".join([f"  interface {struct.__name__} {{", *(f"    {m};" for m in members(struct)), "  }"])


def signature(request: type[requests.Request]) -> str:
    return f"    {request.__struct_config__.tag}: [[{', '.join(members(request))}], {request.answer.__name__}];"


def declarations() -> str:
    classes = [each for each in vars(messages).values() if isinstance(each, type) and issubclass(each, Struct)]
    lines = [
        "// Generated from messages.py and debugger/requests.py by tests/js/declarations.py.",
        "declare namespace Wire {",
    ]
    lines += [declaration(each) for each in classes if each is not Struct]
    for name, union in (("Questions", requests.Question), ("Commands", requests.Command)):
        lines += [f"  interface {name} {{", *map(signature, get_args(union)), "  }"]
    return "\n".join([*lines, "}", ""])


if __name__ == "__main__":
    PATH.parent.mkdir(exist_ok=True)
    PATH.write_text(declarations())
