"""One row as a tree, in which each value carries the conditions that select it."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from index.render.values import text_of
from index.ui import conditions
from index.ui.fields import Fields, ShownField, kind_of

Node = dict[str, Any]

# A value that would pass either limit is shown whole as JSON text, without a tree below it.
_MOST_NODES = 3000
_MOST_LEVELS = 32


class _Number(str):
    """A number in JSON text, as it was written."""


class _Place(NamedTuple):
    column: str
    steps: tuple[str, ...] = ()
    lists: int = 0  # How many lists and JSON arrays lie around the value.
    in_array: bool = False

    def inside(self, step: str) -> "_Place":
        return self._replace(steps=(*self.steps, step))


def tree_of(row: pa.Table, fields: Fields) -> list[Node]:
    builder = _Builder(fields)
    columns = zip(row.column_names, row.columns, strict=True)
    return [builder.stored(name, each.combine_chunks(), _Place(name)) for name, each in columns]


def _can_be_array(field: ShownField) -> bool:
    """`list_contains` reads no plain text as an array, nor the JSON inside a stored list."""
    return field.kind == "json" or (field.kind == "text" and bool(field.path.view))


class _Builder:
    def __init__(self, fields: Fields) -> None:
        self._fields, self._room = fields, _MOST_NODES

    def stored(self, label: str, one: pa.Array, place: _Place) -> Node:
        """Return the node of an array's only value."""
        field, value, kind = self._field(place), one[0], kind_of(one.type)
        node: Node = {"label": label, "kind": kind, "name": field and field.name, "text": None}
        if not value.is_valid:
            return node | (conditions.for_null(field) if field and not place.lists else {})
        if children := self._children(one, place):
            return node | {"children": children}
        node["text"] = text = text_of(one)[0].as_py()
        if field is not None:
            node |= conditions.for_literal(field, conditions.literal_of(value), place.lists > 0)
        if kind in ("json", "text") and text.lstrip().startswith(("{", "[")):
            node["children"] = self._in_json_text(text, place)
        return node

    def _children(self, one: pa.Array, place: _Place) -> list[Node]:
        type = one.type
        parts: Iterable[tuple[str, pa.Array, _Place]]
        if pa.types.is_struct(type) and self._fits(type.num_fields, place):
            parts = zip(type.names, one.flatten(), map(place.inside, type.names), strict=True)
        elif pa.types.is_map(type) and self._fits(len(one[0]), place):
            keys, items = one[0].values.flatten()
            labels = text_of(keys).to_pylist()
            parts = ((key, items.slice(n, 1), place.inside(key)) for n, key in enumerate(labels))
        elif isinstance(one[0], pa.ListScalar) and self._fits(len(one[0]), place):
            items, inner = one[0].values, place._replace(lists=place.lists + 1)
            parts = ((f"[{n}]", items.slice(n, 1), inner) for n in range(len(items)))
        else:
            return []
        return [self.stored(*part) for part in parts]

    def _in_json_text(self, text: str, place: _Place) -> list[Node]:
        try:
            msgspec.json.decode(text)  # Paths lead only into what this stricter reader accepts.
            parsed = json.loads(text, parse_int=_Number, parse_float=_Number)
            return self._json_children(parsed, place)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return []

    def _json_children(self, value: dict[str, Any] | list[Any], place: _Place) -> list[Node]:
        if not self._fits(len(value), place):
            raise ValueError("too large for a tree")
        if isinstance(value, dict):
            return [self._json(key, each, place.inside(key)) for key, each in value.items()]
        inner = place._replace(lists=place.lists + 1, in_array=True)
        return [self._json(f"[{n}]", each, inner) for n, each in enumerate(value)]

    def _json(self, label: str, value: Any, place: _Place) -> Node:
        field = self._field(place)
        if field is not None and place.in_array and not _can_be_array(field):
            field = None
        node: Node = {"label": label, "kind": "text", "name": field and field.name, "text": None}
        if value is None:
            return node | (conditions.for_null(field) if field and not place.lists else {})
        if isinstance(value, dict | list):
            kind = "object" if isinstance(value, dict) else "list"
            children = self._json_children(value, place)
            text = None if value else json.dumps(value)
            return node | {"kind": kind, "text": text, "children": children}
        written: str | None
        if isinstance(value, bool):
            node |= {"kind": "boolean", "text": (written := json.dumps(value))}
        elif isinstance(value, _Number):
            node |= {"kind": "number", "text": (written := str(value))}
        else:
            node["text"], written = value, conditions.literal_of(value)
        return node | (conditions.for_literal(field, written, place.lists > 0) if field else {})

    def _field(self, place: _Place) -> ShownField | None:
        return self._fields.at(place.column, place.steps)

    def _fits(self, nodes: int, place: _Place) -> bool:
        if nodes > self._room or len(place.steps) + place.lists >= _MOST_LEVELS:
            return False
        self._room -= nodes
        return True
