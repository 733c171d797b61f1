"""A table's columns and the paths inside them, under the names that the page uses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from index import QueryError
from index.filters import Path, path_at, quote_name, resolve_path
from index.values import element_type, is_json, is_keyed, is_number, is_text, show_type


class ShownField(NamedTuple):
    name: str  # As the arguments of a query take it.
    spelled: str  # As it is written in a filter.
    path: Path

    @property
    def kind(self) -> str:
        return "text" if self.path.view and is_text(self.path.type) else kind_of(self.path.type)

    @property
    def can_have_keys(self) -> bool:
        return self.kind in ("text", "json") or types.is_map(self.path.type)

    def described(self) -> dict[str, object]:
        return {
            "name": self.name,
            "spelled": self.spelled,
            "type": show_type(self.path.type),
            "kind": self.kind,
            "parts": [self.path.column, *self.path.steps],
            "sortable": is_keyed(self.path.type),
            "can_have_keys": self.can_have_keys,
            "countable": is_keyed(element_type(self.path.type)),
        }


class Fields:
    def __init__(self, schema: pa.Schema) -> None:
        self._columns = dict(zip(schema.names, schema.types, strict=True))
        self._types = {"_id": pa.int64(), **self._columns}

    def __iter__(self) -> Iterator[ShownField]:
        """Yield each column, and after it the fields of the structs inside it."""
        for column, type in self._columns.items():
            for steps in _steps_in(type):
                if (field := self.at(column, steps)) is not None:
                    yield field

    def spellings(self) -> list[str]:
        return [field.spelled for field in self]

    def named(self, name: str) -> ShownField:
        path = resolve_path(name, self._types)
        if (field := self.at(path.column, path.steps)) is None:
            raise QueryError(f"{name!r} cannot be told apart from another column or field")
        return field

    def at(self, column: str, steps: Sequence[str]) -> ShownField | None:
        """Return the field at exactly this place, or None if no name can reach it."""
        if (path := path_at(column, steps, self._types[column])) is None:
            return None
        if not steps:
            return ShownField(column, quote_name(column), path)
        # A column may itself be named "a.b". Quoting every part then reaches the field b of a.
        quoted = ".".join('"' + part.replace('"', '""') + '"' for part in (column, *steps))
        for spelled in (quote_name(path), quoted):
            try:
                if resolve_path(spelled, self._types) == path:
                    return ShownField(spelled, spelled, path)
            except QueryError:
                continue
        return None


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


def _steps_in(type: pa.DataType, steps: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    yield steps
    while kind_of(type) == "list" and not types.is_union(type):
        type = type.value_type
    for field in type if types.is_struct(type) else ():
        yield from _steps_in(field.type, (*steps, field.name))
