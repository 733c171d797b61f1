"""A table's columns and the paths inside them, under the names that the page uses."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from index import QueryError
from index.filters import quote_name, resolve_path
from index.filters.paths import innermost
from index.values import element_type, is_json, is_keyed, is_number, is_text
from index.values.display import show_name

Parts = tuple[str, ...]  # A column, and the steps below it.

_PART = re.compile(r'"((?:[^"]|"")*)"|([^."]+)')


class ShownField(NamedTuple):
    name: str  # As the arguments of a query take it.
    spelled: str  # As it is written in a filter.
    parts: Parts
    type: pa.DataType  # Inside text that holds JSON, the schema knows no better than text.
    kind: str  # The family of its values, as far as the schema and the table's time tell it.

    def described(self) -> dict[str, object]:
        return {
            "name": self.name,
            "spelled": self.spelled,
            "kind": self.kind,
            "parts": self.parts,
            "sortable": is_keyed(self.type),
            "countable": is_keyed(element_type(self.type)),
        }


class Fields:
    def __init__(self, schema: pa.Schema, time: str | None) -> None:
        self._types = {"_id": pa.int64(), **dict(zip(schema.names, schema.types, strict=True))}
        self._places = [p for own in schema for p in _places_in(own.type, (own.name,))]
        self._dotted = {parts[-1].lower() for parts in self._places if "." in parts[-1]}
        self._time = time and parts_of(time)

    def __iter__(self) -> Iterator[ShownField]:
        """Yield each column, and after it the fields of the structs inside it."""
        return filter(None, map(self.at, self._places))

    def named(self, name: str) -> ShownField:
        """Return the field that a user means by a name, in any of its spellings."""
        path = resolve_path(name, self._types)
        field = self.at((path.column, *path.steps))
        if field is None:
            raise QueryError(f"{name!r} could be any of several fields. Spell it exactly")
        return field

    def at(self, parts: Sequence[str]) -> ShownField | None:
        """Return the field at exactly this place, or None if the schema has no room for it."""
        column, *steps = parts = tuple(parts)
        if (type := _type_at(self._types[column], steps)) is None:
            return None
        spelled = ".".join([quote_name(column), *map(show_name, steps)])
        # A column may itself be named "a.b". Quoting every part then reaches the field b of a.
        runs = combinations(range(len(parts) + 1), 2) if self._dotted and steps else ()
        if any(".".join(parts[i:j]).lower() in self._dotted for i, j in runs if j > i + 1):
            spelled = ".".join('"' + part.replace('"', '""') + '"' for part in parts)
        kind = kind_of(type)
        kind = "time" if parts == self._time and kind != "date" else kind
        return ShownField(spelled if steps else column, spelled, parts, type, kind)


def parts_of(path: str) -> Parts:
    """Split a path as the library gives it, in which a part with a dot has quotes."""
    return tuple(plain or quoted.replace('""', '"') for quoted, plain in _PART.findall(path))


def kind_of(type: pa.DataType) -> str:
    """Return the family of a type, by which the page aligns and colours its values."""
    tests = {
        "json": is_json,
        "text": is_text,
        "number": is_number,
        "time": types.is_timestamp,
        "date": types.is_date,
        "boolean": types.is_boolean,
        "object": lambda type: types.is_struct(type) or types.is_map(type),
        "list": types.is_nested,
    }
    return next((kind for kind, test in tests.items() if test(type)), "other")


def _type_at(type: pa.DataType, steps: Sequence[str]) -> pa.DataType | None:
    """A path that crosses a list gives a list."""
    has_several = False
    for step in steps:
        has_several |= kind_of(type) == "list"
        type = innermost(type)
        if types.is_map(type):
            type = type.item_type
        elif types.is_struct(type) and (at := type.get_field_index(step)) >= 0:
            type = type.field(at).type
        elif is_text(type) or is_json(type) or types.is_null(type):
            type = pa.string()
        else:
            return None
    return pa.list_(innermost(type)) if has_several else type


def _places_in(type: pa.DataType, parts: Parts) -> Iterator[Parts]:
    yield parts
    inner = innermost(type)
    for field in inner if types.is_struct(inner) else ():
        yield from _places_in(field.type, (*parts, field.name))
