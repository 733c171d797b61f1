"""Values written as JSON text, and read back from it."""

import json
import math
import re
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from index.errors import InputError
from index.values.buffers import text_array, valid, whole
from index.values.spelling import spelled
from index.values.types import LOOSE, elements, is_json, is_list, is_text, show_type


class Spelled(float):
    """A JSON number that Python would print differently, such as 3.10 or 1e5."""

    __slots__ = ("text",)
    text: str

    @classmethod
    def of(cls, text: str) -> "Spelled":
        number = cls(text)
        number.text = text
        return number


def _encodable(value: Any) -> Any:
    if type(value) is Spelled:
        return msgspec.Raw(value.text)
    if isinstance(value, datetime):  # A subclass, such as pandas' Timestamp.
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


# Writes again what was read from JSON, with its numbers spelled as they were.
encode = msgspec.json.Encoder(enc_hook=_encodable, decimal_format="number").encode
_decode = msgspec.json.Decoder().decode
_check = msgspec.json.Decoder(msgspec.Raw).decode
# Signs that a text may hold a number that `_respelled` changes. NaN is encoded as null.
_ODD_NUMBER = re.compile(rb"\.\d*0\b|null|NaN|Infinity")


def dumps(value: Any) -> bytes:
    """A Python value as compact JSON.

    A whole number is always written without a fraction. The text is then the same whether or not
    the number was stored in a field of floats before its column became JSON.
    """
    text = encode(value)
    return encode(_respelled(value)) if _ODD_NUMBER.search(text) else text


def _respelled(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: _respelled(item) for key, item in value.items()}
    if kind is list:
        return [_respelled(item) for item in value]
    if kind in (float, Spelled) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if kind is float and value.is_integer() and abs(value) < 1e16:
        return int(value)
    if kind is Decimal and value.is_finite() and -80 < value.as_tuple().exponent < 0:
        return msgspec.Raw(f"{value:f}".rstrip("0").rstrip("."))
    return value


def to_json(array: pa.Array) -> pa.Array:
    """Each value as JSON text. A null stays null, and a struct leaves out its null fields."""
    if array.type == LOOSE:
        return array.storage
    if is_json(array.type):  # Arrow does not check these, so some may be mere text.
        given = array.storage.to_pylist()
        checked = [text if text is None or is_json_text(text) else dumps(text) for text in given]
        return text_array(checked, pa.string())
    texts = [None if value is None else dumps(value) for value in _plain(array)]
    return text_array(texts, pa.string())


def parse_json(text: str | bytes) -> Any:
    """The value that a text spells, or None if it is not JSON."""
    try:
        try:
            return _decode(text)
        except msgspec.DecodeError:  # Python also takes NaN, 1e999 and half a surrogate pair.
            return json.loads(text, parse_int=lambda n: int(n) if len(n) < 400 else float(n))
    except (ValueError, RecursionError):
        return None


def parse_all(texts: pa.Array) -> list[Any]:
    """The values of JSON texts, none of which is null. One call parses them all."""
    listed = texts.view(pa.binary()).to_pylist()
    try:
        values: list[Any] = _decode(b"[%b]" % b",".join(listed))
    except (msgspec.DecodeError, RecursionError):
        return list(map(parse_json, listed))
    return values


def from_json(values: pa.Array, type: pa.DataType) -> pa.Array:
    """`LOOSE` values as a type that holds them. As text, a string loses its quotes."""
    texts = values.storage
    if is_json(type):
        return pa.ExtensionArray.from_storage(type, texts)
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), type)
    listed = texts.view(pa.binary()).to_pylist()
    if is_text(type):
        quoted = [text is not None and text[:1] == b'"' for text in listed]
        pairs = zip(listed, quoted, strict=True)
        return text_array(
            [parse_json(text) if is_quoted else text for text, is_quoted in pairs], type
        )
    try:
        return _read_by_arrow(listed, type)
    except pa.ArrowInvalid:  # Arrow refuses a key that comes twice, and NaN.
        try:
            return pa.array([text and _fitted(parse_json(text), type) for text in listed], type)
        except (OverflowError, UnicodeError) as error:
            raise pa.ArrowInvalid(str(error)) from None


def _fitted(value: Any, type: pa.DataType) -> Any:
    """A parsed value for `pa.array`, which would drop unknown keys and take text for a list."""
    if isinstance(value, dict) and pa.types.is_struct(type) and value.keys() <= set(type.names):
        return {key: _fitted(item, type.field(key).type) for key, item in value.items()}
    if isinstance(value, list) and is_list(type):
        return [_fitted(item, type.value_type) for item in value]
    if value is not None and pa.types.is_nested(type):
        raise pa.ArrowInvalid("a value has another shape")
    is_huge = isinstance(value, int) and 10**38 <= abs(value) < 10**308
    is_float = is_huge or value in ("NaN", "Infinity", "-Infinity")
    return float(value) if is_float and pa.types.is_floating(type) else value


def _read_by_arrow(texts: list[bytes | None], type: pa.DataType) -> pa.Array:
    from pyarrow import json as reader

    lines = b'{"v":' + b'}\n{"v":'.join([text or b"null" for text in texts]) + b"}"
    reading = reader.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    parsing = reader.ParseOptions(pa.schema([("v", type)]), True, "error")
    return whole(reader.read_json(pa.py_buffer(lines), reading, parsing).column(0))


def to_text(array: pa.Array) -> pa.Array:
    """Each value as text: nested values as JSON, and any other as it is usually written."""
    kind = array.type
    if pa.types.is_nested(kind) or is_json(kind):
        return to_json(array)
    return spelled(array).cast(pa.string())


def _plain(array: pa.Array) -> list[Any]:
    """The values as objects that `dumps` writes without loss."""
    kind, present = array.type, valid(array).tolist()
    values: list[Any]
    if is_json(kind) or kind == LOOSE:
        return [text and msgspec.Raw(text) for text in array.storage.to_pylist()]
    if pa.types.is_struct(kind):
        values = [{} if there else None for there in present]
        for name, child in zip(kind.names, array.flatten(), strict=True):
            rows = valid(child).nonzero()[0].tolist()
            for row, value in zip(rows, _plain(child.drop_null()) if rows else (), strict=True):
                values[row][name] = value
        return values
    if pa.types.is_map(kind):
        pairs = _plain(array.view(pa.list_(kind.field(0))))
        key, item = kind.field(0).type.names
        return [
            row and {str(p[key]): p.get(item) for p in row} if row != [] else {} for row in pairs
        ]
    if is_list(kind):
        items = iter(_plain(elements(array)))
        lengths = pc.list_value_length(array).to_pylist()
        return [None if n is None else [next(items) for _ in range(n)] for n in lengths]
    if not has_json(kind):
        raise InputError(f"values of type {show_type(kind)} cannot be written as JSON")
    values = (to_text(array) if pa.types.is_temporal(kind) else array).to_pylist()
    return values


def has_json(type: pa.DataType) -> bool:
    """Whether JSON can hold the values of this type. It has no way to write bytes."""
    types = pa.types
    if types.is_union(type) or types.is_interval(type):
        return False
    if types.is_nested(type):
        return all(has_json(type.field(i).type) for i in range(type.num_fields))
    plain = types.is_primitive(type) or types.is_decimal(type) or types.is_null(type)
    return bool(
        plain or type == LOOSE or is_text(type) or isinstance(type, pa.JsonType | pa.UuidType)
    )


def is_json_text(text: str) -> bool:
    try:
        _check(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def check_json(texts: pa.Array, type: pa.DataType) -> pa.Array:
    """The texts as the JSON type, if each of them is JSON."""
    for text in texts.drop_null().unique().to_pylist():
        if not is_json_text(text):
            raise InputError(f"the text {text[:60]!r} is not JSON")
    return pa.ExtensionArray.from_storage(type, texts)


def without_empty_structs(type: pa.DataType) -> pa.DataType:
    """The type with JSON in place of each struct of no fields, which Parquet and DuckDB refuse."""
    if pa.types.is_struct(type):
        fields = [field.with_type(without_empty_structs(field.type)) for field in type]
        return pa.struct(fields) if fields else pa.json_()
    if is_list(type) and (element := without_empty_structs(type.value_type)) != type.value_type:
        return pa.list_(element)
    return type
