"""Finds the mistake in a config, and says it in a plain sentence.

No value is quoted back, since it may be a token.
"""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, get_args, get_origin

import msgspec
from msgspec import inspect

from appliance.settings import Section

_SIMPLE = {
    inspect.BoolType: "true or false, without quotes",
    inspect.StrType: "text in quotes",
    inspect.CustomType: "a path in quotes",
    inspect.DictType: "a table",
    inspect.StructType: "a table",
}


def decode_path(_: type, value: object) -> Path:
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("Expected a path")
    try:
        return Path(value).expanduser().absolute()
    except RuntimeError as error:
        raise ValueError("Expected a path") from error


def first_mistake(settings: Mapping[str, Any], root: type[Section]) -> str | None:
    return next(_in_table(settings, root, "", root), None)


def suggest(word: str, choices: Sequence[str]) -> str:
    """Ends a sentence that says that `word` is wrong."""
    nearest = get_close_matches(word.lower(), choices, 1, 0.5)
    return f"did you mean `{nearest[0]}`?" if nearest else f"the choices are {', '.join(choices)}."


def _in_table(
    table: Mapping[str, Any], section: type[Section], path: str, root: type[Section]
) -> Iterator[str]:
    fields = {field.name: field for field in msgspec.structs.fields(section)}
    within = f" in `{path[:-1]}`" if path else ""
    for key in table:
        if key not in fields:
            hint = _where_it_belongs(key, root) or suggest(key, list(fields))
            yield f"There is no setting `{key}`{within}; {hint}"
    for name, field in fields.items():
        if name in table:
            yield from _in_value(table[name], field.type, path + name, root)
        elif field.required:
            yield f"`{name}` is missing{within}; add it, as {_expected(field.type)}."
    # What is left is a rule between settings, which the section states in its own words.
    if error := _error(table, section):
        yield f"In `{path[:-1]}`, {error}." if path else f"{error[0].upper()}{error[1:]}."


def _in_value(value: object, kind: Any, path: str, root: type[Section]) -> Iterator[str]:
    if not _error(value, kind):
        return
    section, repeated = _section_of(kind), get_origin(kind) is tuple
    bare = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    if section and repeated and isinstance(value, list):
        for number, table in enumerate(value, 1):
            yield from _in_value(table, section, f"{path}[{number}]", root)
    elif section and repeated:
        yield f"`{path}` may be repeated, so it takes double brackets: [[{path}]]."
    elif section and isinstance(value, dict):
        yield from _in_table(value, section, f"{path}.", root)
    elif get_origin(bare) is dict and isinstance(value, dict):
        key_kind, value_kind = get_args(bare)
        for key, entry in value.items():
            if _error(key, key_kind):
                yield f"The key `{key}` in `{path}` must be {_expected(key_kind)}."
            yield from _in_value(entry, value_kind, f"{path}.{key}", root)
    yield f"`{path}` must be {_expected(section or kind)}."


def _where_it_belongs(key: str, root: type[Section]) -> str | None:
    """TOML puts a key in whichever section is above it, which is easily missed."""
    sections = {field.name: _section_of(field.type) for field in msgspec.structs.fields(root)}
    if key in sections:
        return "move it above the first section."
    homes = [name for name, section in sections.items() if section and key in section.__struct_fields__]
    return f"it belongs in the section `{homes[0]}`." if len(homes) == 1 else None


def _section_of(kind: Any) -> type[Section] | None:
    """The section that a setting holds: alone, optionally or repeatedly."""
    inner = get_args(kind)[0] if get_origin(kind) in (tuple, UnionType) else kind
    return inner if isinstance(inner, type) and issubclass(inner, Section) else None


def _error(value: object, kind: Any) -> str | None:
    try:
        msgspec.convert(value, kind, dec_hook=decode_path)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _expected(kind: Any) -> str:
    return _describe(inspect.type_info(kind))


def _describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata(extra_json_schema={"description": str(description)}):
            return description
        case inspect.UnionType(types=(inner, *_)):
            return _describe(inner)
        case inspect.VarTupleType(item_type=inner):
            return f"a list in brackets, each item {_describe(inner)}"
        case inspect.LiteralType(values=values):
            return "one of " + ", ".join(f'"{value}"' for value in values)
        case inspect.IntType() | inspect.FloatType():
            bounds = {"above": kind.gt, "at least": kind.ge, "at most": kind.le}
            limits = " and ".join(f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None)
            number = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            return f"{number} without quotes{f', {limits}' * bool(limits)}"
    return _SIMPLE.get(type(kind), "something else")
