"""Results of any Arrow type as plain text and as JSON, a column at a time."""

import json
import re
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from index.render.escapes import ACTIVE
from index.render.text_arrays import TEXT, changed, constant, filled, joined, rewritten
from index.values import LOOSE, convert, is_number
from index.values.buffers import raw_values, text_array, valid, whole
from index.values.spelling import spelled
from index.values.types import AS_LOADED

_JSON_WORDS = {"nan": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}


def text_of(values: pa.Array) -> pa.Array:
    """Each value as text that loses nothing. Nulls stay null."""
    values = _stored(values)
    kind = values.type
    if types.is_nested(kind) and not types.is_union(kind):
        return _unless_null(values, json_of(values))
    texts = spelled(values)
    if not types.is_floating(kind):
        return texts
    # Without a point, a whole float would be read back as an integer.
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
    return changed(texts, is_whole, lambda some: joined(some, ".0"))


def plain_columns(rows: pa.RecordBatch | pa.Table) -> list[pa.Array]:
    """The columns, for output that is not JSON. A string that came with `as_json` has no quotes."""
    return [
        _unquoted(whole(column)) if field.metadata == AS_LOADED else whole(column)
        for field, column in zip(rows.schema, rows.columns, strict=True)
    ]


def json_of(values: pa.Array) -> pa.Array:
    """Each value as JSON, nulls too."""
    if isinstance(values.type, pa.JsonType):
        texts = values.storage.cast(TEXT).to_pylist()
        return text_array("null" if text is None else _embedded(text) for text in texts)
    values = _stored(values)
    kind = values.type
    if types.is_struct(kind):
        texts = _unless_null(values, _json_objects(kind.names, values.flatten(), len(values)))
    elif types.is_nested(kind) and not types.is_union(kind):
        texts = _unless_null(values, _json_arrays(values))
    elif types.is_floating(kind):
        texts = rewritten(text_of(values), "n", _JSON_WORDS.__getitem__)
    elif is_number(kind) or types.is_boolean(kind):
        texts = text_of(values)
    else:
        texts = joined('"', rewritten(text_of(values), rf'["\\]|{ACTIVE}', _escaped), '"')
    return filled(texts, "null")


def json_rows(rows: pa.RecordBatch | pa.Table) -> pa.Array:
    """Each row as a JSON object."""
    return _json_objects(rows.schema.names, list(map(whole, rows.columns)), len(rows))


def json_array(rows: pa.Table) -> str:
    return f"[{','.join(json_rows(rows).to_pylist())}]"


def _json_objects(names: Sequence[str], columns: Sequence[pa.Array], rows: int) -> pa.Array:
    parts: list[pa.Array | str] = []
    for name, column in zip(names, columns, strict=True):
        parts += [f'{"," if parts else "{"}"{_escaped(name)}":', json_of(column)]
    return joined(*parts, "}") if parts else pa.repeat(constant("{}"), rows)


def _unquoted(values: pa.Array) -> pa.Array:
    compact = rewritten(values.storage.cast(TEXT), r'^[^"].*\s', _embedded).cast(pa.string())
    return convert(pa.ExtensionArray.from_storage(LOOSE, compact), pa.string())


def _stored(values: pa.Array) -> pa.Array:
    """Decode a dictionary, and unwrap an extension type that has no spelling of its own."""
    if isinstance(values, pa.DictionaryArray):
        return _stored(values.dictionary_decode())
    if isinstance(values, pa.ExtensionArray) and not isinstance(values.type, pa.UuidType):
        return _stored(values.storage)
    return values


def _unless_null(values: pa.Array, texts: pa.Array) -> pa.Array:
    return pc.if_else(values.is_valid(), texts, pa.nulls(len(texts), TEXT))


def _escaped(text: str) -> str:
    return _inert(json.dumps(text, ensure_ascii=False)[1:-1])


def _inert(json_text: str) -> str:
    return re.sub(ACTIVE, lambda found: f"\\u{ord(found[0]):04x}", json_text)


def _embedded(json_text: str) -> str:
    """JSON text on one line, with every digit kept. Text that is not valid becomes a string."""
    try:
        return _inert(msgspec.json.format(json_text, indent=-1))
    except (msgspec.DecodeError, RecursionError):
        return f'"{_escaped(json_text)}"'


def _json_arrays(lists: pa.Array) -> pa.Array:
    if types.is_map(lists.type):
        lists = lists.cast(pa.list_(lists.type.field(0)))
    lengths = pc.list_value_length(lists).cast(pa.int64())
    offsets = np.zeros(len(lists) + 1, np.int64)
    np.cumsum(raw_values(lengths, "i8") * valid(lengths), out=offsets[1:])
    items = pa.Array.from_buffers(
        pa.large_list(TEXT),
        len(lists),
        [None, pa.py_buffer(offsets)],
        children=[json_of(lists.flatten())],
    )
    return joined("[", pc.binary_join(items, constant(",")), "]")
