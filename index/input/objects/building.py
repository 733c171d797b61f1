"""Builds an Arrow array of the type that a `Shape` chose for some Python values."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from index.input.objects.plain import exact_number
from index.input.objects.transposing import Present, transpose
from index.values.json_text import Spelled, dumps
from index.values.parsing.times import parse_exact_moment
from index.values.types import LOOSE, count_fields, is_json, is_moment

# Arrow looks up every field of a struct in every row, which is quickest only if there are few.
_FEW_FIELDS = 24

_decode = msgspec.json.Decoder(float_hook=exact_number).decode
_decode_leniently = json.JSONDecoder(
    strict=False, parse_float=exact_number, parse_constant=Spelled.of
).decode


def as_text(values: Sequence[Any]) -> pa.Array:
    """Strings as they are, and any other value as JSON, but a time without its quotes."""
    texts = [v if v is None or type(v) is str else dumps(v).strip(b'"') for v in values]
    return pa.array(texts, pa.string())


def as_json(values: Sequence[Any], kind: pa.DataType = LOOSE) -> pa.Array:
    texts = [None if value is None else dumps(value) for value in values]
    return pa.ExtensionArray.from_storage(kind, pa.array(texts, kind.storage_type))


def parse_exactly(text: bytes) -> Any:
    """The value of a JSON text, with no number rounded. Raises `ValueError` if it is not JSON."""
    try:
        return _decode(text)
    except msgspec.DecodeError:
        return _decode_leniently(text.decode())


def build(values: list[Any], kind: pa.DataType) -> pa.Array:
    """Raises Arrow's errors, or `MisfitError`, if some value is not of the type."""
    if kind == LOOSE or is_json(kind):
        return as_json(values, kind)
    if is_moment(kind) and str in set(map(type, values)):
        return parse_exact_moment(pa.array(values), kind)
    if not pa.types.is_nested(kind) or (count_fields(kind) <= _FEW_FIELDS and _is_direct(kind)):
        return pa.array(values, kind)
    present = Present(values).select([value is not None for value in values])
    if not present.values:
        return pa.nulls(len(values), kind)
    if pa.types.is_struct(kind):
        return present.spread(_structs(present.values, kind), len(values))
    offsets = pa.array(np.cumsum([0, *map(len, present.values)]), pa.int32())
    if pa.types.is_map(kind):
        keys = build(list(chain.from_iterable(present.values)), kind.key_type)
        items = build([v for each in present.values for v in each.values()], kind.item_type)
        return present.spread(pa.MapArray.from_arrays(offsets, keys, items), len(values))
    items = build(list(chain.from_iterable(present.values)), kind.value_type)
    return present.spread(pa.ListArray.from_arrays(offsets, items), len(values))


def _is_direct(kind: pa.DataType) -> bool:
    """Whether Arrow can convert values to this type by itself."""
    inner = (kind.field(i).type for i in range(kind.num_fields))
    return not is_json(kind) and not is_moment(kind) and all(map(_is_direct, inner))


def _structs(objects: list[dict[str, Any]], kind: pa.DataType) -> pa.Array:
    fields, children = transpose(objects), []
    for field in kind:
        if (present := fields.get(field.name)) is None:
            children.append(pa.nulls(len(objects), field.type))
        else:
            children.append(present.spread(build(present.values, field.type), len(objects)))
    return pa.StructArray.from_arrays(children, fields=list(kind))
