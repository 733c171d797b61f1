"""The *shape* of a `LOOSE` column: the one Arrow type that fits all its values, if there is one.

Joining shapes gives the same in any order, so it does not matter how rows are split into loads.
`LOOSE` itself stands for no shape.
"""

import pyarrow as pa

from index.values.domain import find_domain
from index.values.drift import MAX_FIELDS
from index.values.types import LOOSE, count_fields, is_list

WIDE_INTEGER = pa.decimal128(19, 0)  # In a shape: integers, of which a float would round some.
_NUMBERS = {
    frozenset((pa.int64(), pa.float64())): pa.float64(),
    frozenset((pa.int64(), WIDE_INTEGER)): WIDE_INTEGER,
}


def joined_shape(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """The shape of a column that holds values of both shapes."""
    joined = _joined(one, other)
    return LOOSE if joined is None or count_fields(joined) > MAX_FIELDS else joined


def _joined(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    if one == other or pa.types.is_null(other):
        return None if one == LOOSE else one
    if pa.types.is_null(one):
        return None if other == LOOSE else other
    if pa.types.is_list(one) and pa.types.is_list(other):
        element = _joined(one.value_type, other.value_type)
        return None if element is None else pa.list_(element)
    if not (pa.types.is_struct(one) and pa.types.is_struct(other)):
        return _NUMBERS.get(frozenset((one, other)))
    fields = {field.name: field.type for field in one}
    for field in other:
        if (joined := _joined(fields.get(field.name, pa.null()), field.type)) is None:
            return None
        fields[field.name] = joined
    return pa.struct(fields)


def shape_of_type(type: pa.DataType) -> pa.DataType:
    """A shape that fits any values of an Arrow type, once they are written as JSON."""
    if pa.types.is_struct(type):
        fields = {field.name: shape_of_type(field.type) for field in type}
        return LOOSE if LOOSE in fields.values() else pa.struct(fields)
    if is_list(type):
        element = shape_of_type(type.value_type)
        return LOOSE if element == LOOSE else pa.list_(element)
    if (domain := find_domain(type)) is None:
        return type if pa.types.is_null(type) else LOOSE
    if domain.kind == "integer":
        return pa.int64() if domain.width < 8 else WIDE_INTEGER if domain.low else LOOSE
    if domain.kind in ("float", "decimal"):
        return pa.float64() if domain.kind == "float" else LOOSE
    return type if domain.kind == "boolean" else pa.string()


def is_respelled_by_json(type: pa.DataType) -> bool:
    """Whether some value of a type reads as another kind once it is JSON, as a time or NaN does."""
    if pa.types.is_nested(type):
        return any(is_respelled_by_json(type.field(at).type) for at in range(type.num_fields))
    is_kept = type in (LOOSE, pa.json_(), pa.string(), pa.bool_(), pa.null())
    return not (is_kept or pa.types.is_integer(type))


def type_of_shape(shape: pa.DataType) -> pa.DataType:
    """The type that results give to values of a shape. With no shape, it is still `LOOSE`."""
    if pa.types.is_struct(shape):
        return pa.struct({field.name: type_of_shape(field.type) for field in shape})
    if pa.types.is_list(shape):
        return pa.list_(type_of_shape(shape.value_type))
    return pa.int64() if shape == WIDE_INTEGER else shape
