"""A path: a column, or a place inside one that is a struct, a map, a list or JSON text."""

from collections.abc import Sequence
from typing import Literal

import pyarrow as pa
from msgspec import Struct

from index.values import LOOSE, is_json, is_text
from index.values.buffers import text_array
from index.values.display import show_name
from index.values.types import is_list

View = Literal["", "any", "json", "each", "text", "number", "key", "boolean", "time", "other"]
"""Which of a path's values are meant, and as what.

With none, the schema gives the path one type, and `each` takes the values in its lists one by one.
`any` is for a path whose values may be of any kind,
which is how a filter sees JSON text. A result needs one type, so it takes every value as `text`, or
only those that read as a `number`, a `boolean` or a `time`, or as text all `other` than numbers.
`key` takes numbers that fit no one type, as bytes in their order. `json` is what lies there, as
JSON text.
"""


class Path(Struct, frozen=True):
    """Where a row's values come from."""

    column: str
    steps: tuple[str, ...]  # The fields and keys below the column.
    view: View
    type: pa.DataType  # Of the values. A path through a list gives one flat list for each row.

    def __hash__(self) -> int:
        return hash((self.column, self.steps, self.view))  # Hashing an Arrow type is slow.

    def __str__(self) -> str:
        return ".".join(map(show_name, (self.column, *self.steps)))

    @property
    def name(self) -> str:
        """The name of the result column."""
        return ".".join((self.column, *self.steps))

    @property
    def is_plain(self) -> bool:
        """Whether each row has one value at most, and all are of one type."""
        return not self.view and not is_list(self.type)


def whole_column(column: str, type: pa.DataType) -> Path:
    return Path(column, (), "any", pa.string()) if type == LOOSE else Path(column, (), "", type)


def path_at(column: str, steps: Sequence[str], type_of_column: pa.DataType) -> Path | None:
    """The path with exactly these steps, or None if a column of this type has no such place."""
    if not steps:
        return whole_column(column, type_of_column)
    type, through_list = type_of_column, False
    view: View = ""
    for step in steps:
        through_list |= is_list(type)
        type = innermost(type)
        if is_open(type) or has_twins(type, step):
            view, type = "any", pa.string()
            break
        if (type := step_type(type, step)) is None:
            return None
    return Path(column, tuple(steps), view, pa.list_(innermost(type)) if through_list else type)


def is_open(type: pa.DataType) -> bool:
    """Whether a value of this type may hold JSON, and so have any path inside it."""
    return is_text(type) or is_json(type) or type == LOOSE


def has_twins(type: pa.DataType, step: str) -> bool:
    """Whether a struct has several fields that a step could mean. Each row then decides."""
    return pa.types.is_struct(type) and list(map(str.lower, type.names)).count(step.lower()) > 1


def innermost(type: pa.DataType) -> pa.DataType:
    """The type of the elements inside any number of lists."""
    while is_list(type):
        type = type.value_type
    return type


def step_type(type: pa.DataType, step: str) -> pa.DataType | None:
    """The type of a struct's field or of a map's value, or None if there is no such thing."""
    if pa.types.is_struct(type):
        index = type.get_field_index(step)
        return type.field(index).type if index >= 0 else None
    if pa.types.is_map(type):
        return None if map_key(type, step) is None else type.item_type
    return type if pa.types.is_null(type) else None  # It may yet become a struct.


def map_key(type: pa.DataType, step: str) -> pa.Scalar | None:
    try:
        return text_array([step]).cast(type.key_type)[0]
    except pa.ArrowException:
        return None
