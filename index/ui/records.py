"""One row as a tree, in which each value carries the conditions that select it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from index.render.values import text_of
from index.ui import conditions
from index.ui.fields import Fields, ShownField, kind_of
from index.values.types import AS_LOADED

Node = dict[str, Any]

# A value that would pass either limit is shown whole as JSON text, without a tree below it.
_MOST_NODES = 3000
_MOST_LEVELS = 32


class _Number(str):
    """A number in JSON text, as it was written."""


class _TooLargeError(Exception):
    pass


class _Place(NamedTuple):
    column: str
    steps: tuple[str, ...] = ()
    lists: int = 0  # How many lists and JSON arrays lie around the value.
    is_named: bool = True  # The path of an array in a string reaches the string, not its elements.

    def inside(self, step: str) -> "_Place":
        return self._replace(steps=(*self.steps, step), is_named=True)


def tree_of(row: pa.Table, fields: Fields) -> list[Node]:
    builder = _Builder(fields)
    return [
        builder.stored(own.name, each.combine_chunks(), _Place(own.name), own.metadata == AS_LOADED)
        for own, each in zip(row.schema, row.columns, strict=True)
    ]


def _parsed(text: str) -> Any:
    return json.loads(text, parse_int=_Number, parse_float=_Number)


class _Builder:
    def __init__(self, fields: Fields) -> None:
        self._fields, self._room = fields, _MOST_NODES

    def stored(self, label: str, one: pa.Array, place: _Place, as_loaded: bool = False) -> Node:
        """Return the node of an array's only value."""
        field, value, kind = self._field(place), one[0], kind_of(one.type)
        if not value.is_valid:
            return self._json(label, None, place) | {"kind": kind}
        if as_loaded:
            with suppress(_TooLargeError, RecursionError):
                return self._json(label, _parsed(value.as_py()), place)
        node: Node = {"label": label, "kind": kind, "name": field and field.name, "text": None}
        with suppress(_TooLargeError):
            if children := self._children(one, place):
                return node | {"children": children}
        node["text"] = text = text_of(one)[0].as_py()
        if kind in ("json", "text") and not as_loaded:
            node["children"] = self._in_text(text, place._replace(is_named=kind == "json"))
        return node | (conditions.for_value(field, value) if field else {})

    def _children(self, one: pa.Array, place: _Place) -> list[Node]:
        type = one.type
        parts: Iterable[tuple[str, pa.Array, _Place]]
        if pa.types.is_struct(type):
            self._make_room(type.num_fields, place)
            parts = zip(type.names, one.flatten(), map(place.inside, type.names), strict=True)
        elif pa.types.is_map(type):
            self._make_room(len(one[0]), place)
            keys, items = one[0].values.flatten()
            labels = text_of(keys).to_pylist()
            parts = ((key, items.slice(n, 1), place.inside(key)) for n, key in enumerate(labels))
        elif isinstance(one[0], pa.ListScalar):
            self._make_room(len(one[0]), place)
            items, inner = one[0].values, place._replace(lists=place.lists + 1)
            parts = ((f"[{n}]", items.slice(n, 1), inner) for n in range(len(items)))
        else:
            return []
        return [self.stored(*part) for part in parts]

    def _in_text(self, text: str, place: _Place) -> list[Node]:
        """Text that holds an object or an array has paths too."""
        with suppress(msgspec.DecodeError, UnicodeError, _TooLargeError, RecursionError):
            if text.lstrip().startswith(("{", "[")):
                msgspec.json.decode(text)  # Paths lead only into what this stricter reader accepts.
                return self._json_children(_parsed(text), place)
        return []

    def _json_children(self, value: dict[str, Any] | list[Any], place: _Place) -> list[Node]:
        self._make_room(len(value), place)
        if isinstance(value, dict):
            return [self._json(key, each, place.inside(key)) for key, each in value.items()]
        inner = place._replace(lists=place.lists + 1)
        return [self._json(f"[{n}]", each, inner) for n, each in enumerate(value)]

    def _json(self, label: str, value: Any, place: _Place) -> Node:
        field = self._field(place)
        node: Node = {"label": label, "kind": "text", "name": field and field.name, "text": None}
        if value is None:
            return node | (conditions.for_null(field) if field and not place.lists else {})
        if isinstance(value, dict | list):
            kind = "object" if isinstance(value, dict) else "list"
            children = self._json_children(value, place)
            text = None if value else json.dumps(value)
            return node | {"kind": kind, "text": text, "children": children}
        if isinstance(value, bool | _Number):
            text = str(value).lower() if isinstance(value, bool) else str(value)
            node |= {"kind": "boolean" if isinstance(value, bool) else "number", "text": text}
            return node | (conditions.for_literal(field, text) if field else {})
        node |= {"text": value, "children": self._in_text(value, place._replace(is_named=False))}
        return node | (conditions.for_value(field, value) if field else {})

    def _field(self, place: _Place) -> ShownField | None:
        return self._fields.at((place.column, *place.steps)) if place.is_named else None

    def _make_room(self, nodes: int, place: _Place) -> None:
        if nodes > self._room or len(place.steps) + place.lists >= _MOST_LEVELS:
            raise _TooLargeError
        self._room -= nodes
