"""From rows of JSON to columns of JSON text. No value is parsed unless its column needs that."""

import re
from collections.abc import Callable, Collection
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.input.objects.building import parse_exactly
from index.input.objects.flattening import flattened
from index.input.objects.transposing import Present
from index.input.options import Settings
from index.input.text.decoding import count_of
from index.values import is_json
from index.values.buffers import bitmap, from_numpy, text_array, true, valid
from index.values.json_text import encode, is_json_text

# The first character of a value shows its kind. Any other starts a number.
_KINDS: dict[str, type] = {'"': str, "{": dict, "[": list, "t": bool, "f": bool}
_NULL = b"null"
# Written so, and not with +, the search skips quickly to each backslash.
_ESCAPES = re.compile(rb"\\(?:u....|.)(?:\\(?:u....|.))*")
_PUNCTUATION = np.isin(np.arange(256), list(b"{}[]:,"))
_string = msgspec.json.Decoder(str).decode
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def encoded_fields(row: dict[str, Any]) -> dict[str, Any]:
    return {key: msgspec.Raw(encode(value)) for key, value in row.items()}


def json_columns(
    columns: dict[str, Present], settings: Settings, place: Callable[[int], str]
) -> dict[str, Present]:
    """Flatten columns of JSON text as the options ask, and put null for each spelling of it."""
    if settings.flatten:
        lists = {
            name: Present(_with_nulls(texts, ()).view(pa.binary()).to_pylist(), rows)
            for name, (texts, rows) in columns.items()
        }
        flat = flattened(lists, settings.flatten, place, _open_objects)
        columns = {
            name: Present(text_array((each or _NULL for each in values), pa.string()), rows)
            for name, (values, rows) in flat.items()
        }
    return {
        name: Present(_with_nulls(texts, settings.nulls), rows)
        for name, (texts, rows) in columns.items()
    }


def _with_nulls(texts: pa.Array, words: Collection[str]) -> pa.Array:
    offsets, data = _bytes_of(texts)
    present = data[offsets[:-1]] != _NULL[0]
    if words:
        present &= ~true(pc.is_in(texts, text_array([*words, *map(encode, words)], pa.string())))
    if present.all():
        return texts
    return pa.Array.from_buffers(texts.type, len(texts), [bitmap(present), *texts.buffers()[1:]])


def _open_objects(value: Any) -> Any:
    """An encoded value with its objects, but nothing else, turned into dicts."""
    start = memoryview(value or _NULL)[0]
    if start != ord("{"):
        return None if start == _NULL[0] else value
    try:
        fields = _fields(value)
    except msgspec.DecodeError:  # It holds NaN, which only Python's own parser takes.
        fields = encoded_fields(parse_exactly(bytes(value)))
    return {key: _open_objects(inner) for key, inner in fields.items()}


def _bytes_of(texts: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    _, offsets, data = texts.buffers()
    return (
        np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset),
        np.frombuffer(data or b"", np.uint8),
    )


def kinds_of(texts: pa.Array) -> set[type]:
    """The kinds of these JSON values. Any number counts as a float."""
    if texts.null_count == len(texts):
        return set()
    offsets, data = _bytes_of(texts)
    starts = offsets[:-1][valid(texts)] if texts.null_count else offsets[:-1]
    return {_KINDS.get(chr(start), float) for start in np.bincount(data[starts]).nonzero()[0]}


def first_other(texts: pa.Array, kind: type | None) -> int:
    """How many values, other than nulls, come before the first one of another kind."""
    offsets, data = _bytes_of(texts)
    starts = data[offsets[:-1][valid(texts)]]
    others = [start for start in np.unique(starts) if _KINDS.get(chr(start), float) is not kind]
    return int(np.isin(starts, others).argmax())


def coded(texts: pa.Array) -> pa.DictionaryArray:
    """A column of JSON text as cells. Finding the equal ones would cost more than it saves."""
    codes = from_numpy(np.arange(len(texts), dtype=np.int32), pa.int32(), valid(texts))
    return pa.DictionaryArray.from_arrays(codes, texts, safe=False)


def compacted(texts: pa.Array) -> pa.Array:
    """JSON texts without needless spaces and escapes, and otherwise as they were written."""
    if texts.null_count == len(texts):
        return texts
    offsets, data = _bytes_of(texts)
    spaces = offsets[0] + np.flatnonzero(data[offsets[0] : offsets[-1]] <= ord(" "))
    # No value starts or ends with a space, and one that is outside a string touches punctuation.
    spaces = spaces[_PUNCTUATION[data[spaces - 1]] | _PUNCTUATION[data[spaces + 1]]]
    spaced = np.zeros(len(texts), np.bool_)
    spaced[offsets.searchsorted(spaces, "right") - 1] = True
    texts = _changed(texts, spaced & valid(texts), _compact)
    if not _has_escapes(texts):
        return texts
    return _changed(texts, true(pc.match_substring_regex(texts, r"\\[u/]")), _with_fewest_escapes)


def _has_escapes(texts: pa.Array) -> bool:
    offsets, data = _bytes_of(texts)
    return count_of("\\", data[offsets[0] : offsets[-1]]) > 0


def _with_fewest_escapes(text: bytes) -> bytes:
    return _ESCAPES.sub(lambda found: encode(_string(b'"%b"' % found[0]))[1:-1], text)


def _compact(text: Any) -> Any:
    try:
        return msgspec.json.format(text, indent=-1)
    except msgspec.DecodeError:  # It holds NaN, so it was written again, and is compact.
        return text


def as_cells(texts: pa.Array, wanted: pa.DataType | None) -> pa.Array:
    """JSON values as a CSV file would hold them: strings lose their quotes and escapes.

    For the type `json`, only those do that hold an object or a list.
    """
    kinds = kinds_of(texts)
    if wanted is not None and is_json(wanted):
        holds = true(pc.match_substring_regex(texts, r'^"[{[]'))
        return _changed(compacted(texts), holds, _held_json)
    if dict in kinds or list in kinds:
        texts = compacted(texts)
    elif str not in kinds:
        return texts
    plain = pc.binary_slice(texts.view(pa.binary()), 1, -1).view(pa.string())
    if kinds != {str}:
        plain = pc.if_else(pc.starts_with(texts, '"'), plain, texts)
    if not _has_escapes(texts):
        return plain
    escaped = true(pc.match_substring_regex(texts, r'^"[^\\]*\\'))
    return _changed(pc.if_else(_mask(escaped), texts, plain), escaped, _string)


def _held_json(text: bytes) -> str | bytes:
    held = _string(text)
    return held if is_json_text(held) else text


def _mask(which: NDArray[np.bool_]) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(which), [None, bitmap(which)])


def _changed(
    texts: pa.Array, which: NDArray[np.bool_], change: Callable[[bytes], str | bytes]
) -> pa.Array:
    if not which.any():
        return texts
    mask = _mask(which)
    changed = map(change, texts.filter(mask).view(pa.binary()).to_pylist())
    return pc.replace_with_mask(texts, mask, text_array(changed, pa.string()))
