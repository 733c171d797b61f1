"""One column of JSON as cells. Only its distinct values are parsed, and only if they need it."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.errors import InputError
from index.input.objects.building import from_json
from index.input.objects.shapes import Shape
from index.input.objects.transposing import Present
from index.input.options import Settings
from index.input.text.cells import NULL_WORDS
from index.values import is_json, is_text
from index.values.buffers import bitmap, slots, text_array, true, valid
from index.values.drift import MAX_DEPTH
from index.values.json_text import encode, is_json_text
from index.values.parsing.checks import any_match, strings

# The first character of a value shows its kind. Any other starts a number.
_KINDS: dict[str, type] = {'"': str, "{": dict, "[": list, "t": bool, "f": bool}
_NULL = b"null"
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def encoded_fields(row: dict[str, Any]) -> dict[str, Any]:
    return {key: msgspec.Raw(encode(value)) for key, value in row.items()}


def open_objects(value: Any) -> Any:
    """An encoded value with its objects, but nothing else, turned into dicts."""
    start = memoryview(value)[0]
    if start != ord("{"):
        return None if start == _NULL[0] else value
    try:
        fields = _fields(value)
    except msgspec.DecodeError:  # It holds NaN, which only Python's own parser takes.
        fields = encoded_fields(from_json(text_array([bytes(value)], pa.string()))[0])
    return {key: open_objects(inner) for key, inner in fields.items()}


def json_column(
    name: str, column: Present, place: Callable[[int], str], settings: Settings
) -> tuple[pa.DictionaryArray, Shape]:
    """A column's values as text, in which strings are as they are and other values are JSON."""
    coded, kinds = _coded(column.values)
    texts, wanted = coded.dictionary, settings.type_of(name)
    shape = Shape(kinds)
    as_json = wanted is not None and is_json(wanted)
    if kinds == {str} and not as_json and not pc.match_substring(texts, "\\").true_count:
        texts = pc.binary_slice(texts.view(pa.binary()), 1, -1).view(pa.string())
    elif str in kinds or shape.is_nested:
        stays_text = wanted is not None and (as_json or is_text(wanted))
        # Text that is stored does not depend on the spaces and escapes that the writer chose.
        loose = str in kinds or any_match(texts, r"[:,{[]\s|\s[]}:,]|\\[u/]")
        try:
            values = from_json(texts) if loose or not stays_text else []
            if shape.is_nested and not stays_text:
                shape = Shape.of(values, wanted)
            if loose:
                texts = pa.array([_as_text(value, as_json) for value in values], pa.string())
        except (RecursionError, ValueError) as error:
            raise _unreadable(name, error, coded, column, place) from None
    if str in kinds:
        quoted = true(pc.starts_with(coded.dictionary, '"'))
        absent = true(pc.is_in(texts, strings(NULL_WORDS.union(settings.nulls))))
        if absent[quoted].all():
            shape.kinds.discard(str)
    return pa.DictionaryArray.from_arrays(coded.indices, texts, safe=False), shape


def _coded(values: list[Any]) -> tuple[pa.DictionaryArray, set[type]]:
    """The encoded values as an array, and their kinds."""
    try:
        data = b"".join(values)
    except TypeError:  # Flattening leaves None for null.
        values = [_NULL if value is None else value for value in values]
        data = b"".join(values)
    offsets = np.zeros(len(values) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, values), np.int32, len(values)), out=offsets[1:])
    starts = np.frombuffer(data, np.uint8)[offsets[:-1]]
    buffers = [bitmap(starts != _NULL[0]), pa.py_buffer(offsets), pa.py_buffer(data)]
    coded = pa.Array.from_buffers(pa.string(), len(values), buffers).dictionary_encode()
    present = map(chr, np.flatnonzero(np.bincount(starts)))
    return coded, {_KINDS.get(start, float) for start in present if start != "n"}


def _as_text(value: Any, as_json: bool) -> str | bytes:
    if type(value) is str and (
        not as_json or (value.startswith(("{", "[")) and is_json_text(value))
    ):
        return value
    return encode(value)


def _unreadable(
    name: str,
    error: Exception,
    coded: pa.DictionaryArray,
    column: Present,
    place: Callable[[int], str],
) -> InputError:
    def is_bad(code: int) -> bool:
        try:
            level = from_json(coded.dictionary[code : code + 1])
        except (RecursionError, ValueError):
            return True
        for _ in range(MAX_DEPTH + 1):
            inner = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
            level = list(chain.from_iterable(inner))
        return bool(level)

    code = next(filter(is_bad, range(len(coded.dictionary))), 0)
    row = column.positions()[((slots(coded.indices, "i4") == code) & valid(coded)).argmax()]
    problem = f"cannot be read: {error!s:.200}"
    if isinstance(error, RecursionError):
        problem = f"nests too deeply, past {MAX_DEPTH} levels. Give --type {name}=string"
    return InputError(f"{place(int(row))}: column {name!r} {problem}")
