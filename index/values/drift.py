"""How a column's type changes when later data has another type or shape.

The rules are chosen so that the type does not depend on how the data was divided into loads.

If a shape changes anywhere in a nested column, the whole column becomes `LOOSE`. So does any column
that meets `LOOSE` values, which is how a text file gives what fits no one type.
"""

import pyarrow as pa

from index.errors import InputError
from index.values.buffers import whole
from index.values.conversion import convert
from index.values.domain import find_domain
from index.values.json_text import has_json
from index.values.types import (
    LOOSE,
    canonical,
    count_fields,
    elements,
    is_json,
    is_list,
    is_moment,
    is_number,
    is_text,
    show_type,
    widen,
)

# Objects with more different keys than this, counted at every depth, use their keys as data.
MAX_FIELDS = 1000
MAX_DEPTH = 63  # Arrow cannot write a type that nests any deeper.


class NeedsText(InputError):
    """Only a column of text could hold both the old values and the new ones.

    `column` is the column's name, if the code that raised the error knew it.
    """

    column: str | None = None


def type_for(old: pa.DataType | None, values: pa.Array) -> pa.DataType:
    """The type that a column has once these values have arrived.

    `convert` may still refuse a value, such as an integer that a float would round.
    """
    if old is not None and old == values.type:
        return old
    if is_too_deep(values.type):
        raise InputError(f"the values nest more than {MAX_DEPTH} levels deep")
    new = canonical(values.type)
    return new if old is None else _column_type(old, new, convert(values, new))


def common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """A type for the values that two racing loads stored, or None if there is none."""
    try:
        return _column_type(*((b, a) if is_text(a) and pa.types.is_nested(b) else (a, b)), None)
    except InputError:
        return None


def always_converts(old: pa.DataType, new: pa.DataType) -> bool:
    """Whether `convert` takes every possible value of the one type to the other."""
    if old == new or pa.types.is_null(old):
        return True
    if is_text(new) or new == LOOSE:
        return has_json(old)
    if is_json(new):
        return has_json(old) and not is_text(old)
    return _always_converts_inside(old, new)


def _always_converts_inside(old: pa.DataType, new: pa.DataType) -> bool:
    if old == new or pa.types.is_null(old):
        return True
    if is_json(new):
        return has_json(old)
    if pa.types.is_struct(old) and pa.types.is_struct(new):
        types = {field.name: field.type for field in new}
        return all(f.name in types and _always_converts_inside(f.type, types[f.name]) for f in old)
    if pa.types.is_map(old) and pa.types.is_map(new):
        keys = _always_converts_inside(old.key_type, new.key_type)
        return keys and _always_converts_inside(old.item_type, new.item_type)
    if is_list(old) and is_list(new) and not pa.types.is_fixed_size_list(new):
        return _always_converts_inside(old.value_type, new.value_type)
    was, now = find_domain(old), find_domain(new)
    if was is None or now is None:
        return False
    if now.kind == "float":
        return was.kind in ("integer", "float") and was.width < now.width
    if was.kind in ("integer", "decimal") and now.kind in ("integer", "decimal"):
        inside = now.low * now.unit <= was.low * was.unit
        inside &= (was.high - 1) * was.unit <= (now.high - 1) * now.unit
        return inside and now.unit <= was.unit
    if was.kind == now.kind == "timestamp":
        return now.unit == was.unit or (now.unit < was.unit and new.unit != "ns")
    if was.kind == now.kind == "time":
        return now.unit <= was.unit
    return was.kind == "binary" and new == pa.binary()


def is_too_deep(type: pa.DataType, room: int = MAX_DEPTH) -> bool:
    inner = (type.field(i).type for i in range(type.num_fields))
    return room < 0 or any(is_too_deep(each, room - 1) for each in inner)


class _ShapeChange(Exception):
    """At some place in a column, the old values and the new ones have no type in common."""

    def __init__(self, path: str, old: pa.DataType, new: pa.DataType) -> None:
        place = f"its field {path[1:]!r:.200} is" if path.strip("[]") else "its elements are"
        super().__init__(
            f"{place if path else 'it is'} {show_type(old)}, and cannot take {show_type(new)}"
        )


def _column_type(old: pa.DataType, new: pa.DataType, values: pa.Array | None) -> pa.DataType:
    """With no `values`, the new type may hold any value."""
    as_text = has_json(old) and has_json(new)
    if LOOSE in (old, new) and as_text and not is_json(old):
        return old if values is not None and values.null_count == len(values) else LOOSE
    try:
        joined = _joined(old, new, values, "")
    except _ShapeChange as change:
        nested = pa.types.is_nested(new)
        if as_text and (pa.types.is_nested(old) or (is_text(old) and (nested or is_json(new)))):
            return old if is_text(old) else LOOSE
        if as_text and not is_text(old) and (nested or is_text(new)):
            raise NeedsText(str(change)) from None
        raise InputError(f"{change}. Convert the data, or give it another column name") from None
    grew = joined not in (old, new) and count_fields(joined) > max(MAX_FIELDS, count_fields(old))
    return LOOSE if grew and as_text else joined


def _joined(old: pa.DataType, new: pa.DataType, values: pa.Array | None, path: str) -> pa.DataType:
    """A type of the same shape as both. Raises `_ShapeChange` if there is none."""
    if old == new or pa.types.is_null(new) or (is_json(old) and has_json(new)):
        return old
    if pa.types.is_null(old):
        return new
    if pa.types.is_struct(old) and pa.types.is_struct(new):
        return _joined_structs(old, new, values, path)
    if pa.types.is_map(old) and pa.types.is_map(new):
        key = _joined(old.key_type, new.key_type, None, f"{path}.key")
        item = _joined(old.item_type, new.item_type, None, f"{path}.value")
        return old if (key, item) == (old.key_type, old.item_type) else pa.map_(key, item)
    if is_list(old) and is_list(new):
        inner = None if values is None else elements(whole(values))
        element = _joined(old.value_type, new.value_type, inner, f"{path}[]")
        size = getattr(old, "list_size", None)
        sized = size in (None, getattr(new, "list_size", None)) or _fit(values, old)
        return old if element == old.value_type and sized else pa.list_(element)
    joined = _joined_scalars(old, new, values)
    # Data frames give a type even to a column that has no values. Such a type changes nothing.
    if joined is None and values is not None and values.null_count == len(values):
        return old
    # Inside a nested column, a number that no other type holds is kept in JSON text.
    inexact = joined is not None and path and is_number(new) and values is not None
    if joined is None or (inexact and not _fit(values, joined)):
        raise _ShapeChange(path, old, new)
    return joined


def _joined_structs(
    old: pa.DataType, new: pa.DataType, values: pa.Array | None, path: str
) -> pa.DataType:
    fields = {field.name: field for field in old}
    if len(fields) < len(old) or len(set(new.names)) < len(new):
        raise InputError("it has two fields of one name, so its fields cannot be matched")
    for name in fields.keys() - set(new.names):
        fields[name] = fields[name].with_nullable(True)
    children = [None] * len(new) if values is None else values.flatten()
    for field, child in zip(new, children, strict=True):
        if (had := fields.get(field.name)) is None:
            fields[field.name] = field.with_nullable(True)
        else:
            kind = _joined(had.type, field.type, child, f"{path}.{field.name}")
            fields[field.name] = had.with_type(kind).with_nullable(had.nullable or field.nullable)
    return pa.struct(list(fields.values()))


def _joined_scalars(
    old: pa.DataType, new: pa.DataType, values: pa.Array | None
) -> pa.DataType | None:
    types = pa.types
    if types.is_nested(old) or types.is_nested(new):
        return None
    if types.is_integer(old) and types.is_floating(new):
        return old if _fit(values, old) else pa.float64()
    if types.is_date(old) and types.is_timestamp(new):
        return old if new.tz is None and _fit(values, old) else new
    wider = widen(old, new)
    if (
        wider == old
        and pa.uint64() in (old, new)
        and types.is_integer(new)
        and types.is_integer(old)
    ):
        return old if _fit(values, old) else pa.int64() if old == pa.uint64() else new
    if wider is not None and is_moment(old) and types.is_timestamp(new) and new.unit == "ns":
        return wider if _fit(values, wider) else pa.timestamp("ns", old.tz)
    return wider


def _fit(values: pa.Array | None, type: pa.DataType) -> bool:
    if values is None:
        return False
    try:
        convert(values, type)
    except InputError:
        return False
    return True
