"""A path's value in each row, as a result has it."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.bitmap.posting import Positions
from index.columns.leaves import Leaves
from index.filters import Path
from index.filters.arrays import boolean_array, list_array, list_lengths, offsets_of
from index.filters.paths import has_twins, innermost, is_open, map_key, step_type
from index.values import LOOSE, convert, is_json, is_keyed, is_number, is_text
from index.values.buffers import from_numpy, text_array, valid
from index.values.json_text import parse_json
from index.values.ordering import number_keys
from index.values.readings import as_times
from index.values.spelling import printed
from index.values.types import LIST, is_list
from persist.bulk import take

_decode_as_spelled = msgspec.json.Decoder(float_hook=msgspec.Raw).decode


def shown(column: pa.Array, path: Path) -> pa.Array:
    """Return what lies at a path, objects and lists included, given its stored column."""
    found = None if pa.types.is_null(path.type) else _follow(column, path.steps, path.type)
    if found is None:
        return pa.nulls(len(column), path.type)
    return found if found.type == path.type else convert(found, path.type)


def _follow(array: pa.Array, steps: Sequence[str], result: pa.DataType) -> pa.Array | None:
    """None means that the array's type has no such place, so every value is null."""
    kind = array.type
    if not steps:
        return array
    if is_open(kind) or has_twins(kind, steps[0]):
        texts = array if is_text(kind) else convert(array, LOOSE).storage
        found = [text and _as_json(_walk(_parse(text), steps)) for text in texts.to_pylist()]
        texts = text_array([each or None for each in found], pa.string())
        return convert(pa.ExtensionArray.from_storage(LOOSE, texts), result)
    if is_list(kind):
        return _follow_lists(array, steps, innermost(result))
    if pa.types.is_null(kind) or step_type(kind, steps[0]) is None:
        return None
    if pa.types.is_struct(kind):
        inner = pc.struct_field(array, [kind.get_field_index(steps[0])])
    else:
        inner = pc.map_lookup(array, map_key(kind, steps[0]), "first")
    return _follow(inner, steps[1:], result)


def _follow_lists(lists: pa.Array, steps: Sequence[str], result: pa.DataType) -> pa.Array | None:
    elements = _follow(lists.flatten(), steps, result)
    if elements is None:
        return None
    offsets = offsets_of(list_lengths(lists))
    while is_list(elements.type):
        offsets = offsets_of(list_lengths(elements))[offsets]
        elements = elements.flatten()
    return list_array(elements, offsets, valid(lists))


def _parse(text: str) -> Any:
    try:
        return _decode_as_spelled(text)
    except (msgspec.DecodeError, RecursionError):
        return parse_json(text)


def _as_json(value: Any) -> bytes | None:
    try:
        return None if value is None else msgspec.json.encode(value)
    except (RecursionError, UnicodeEncodeError):
        return None


def _walk(value: Any, steps: Sequence[str]) -> Any:
    for at, step in enumerate(steps):
        if type(value) is str:
            value = _parse(value)
        if type(value) is list:
            return _flat([_walk(element, steps[at:]) for element in _flat(value)])
        if type(value) is not dict:
            return None
        keys = [step] if step in value else [key for key in value if key.lower() == step.lower()]
        value = value[keys[0]] if len(keys) == 1 else None
    return value


def _flat(values: list[Any]) -> list[Any]:
    """The elements in order, with those of inner lists in place of the lists."""
    flat, pending = [], values[::-1]
    while pending:
        if type(value := pending.pop()) is list:
            pending += value[::-1]
        else:
            flat.append(value)
    return flat


def takes(path: Path, kind: pa.DataType) -> bool:
    """Say whether a path's view takes leaves of a type."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if kind == LIST:
        return is_list(path.type)  # An empty list is not null.
    if path.view in ("number", "key", "other"):
        return is_keyed(kind) and is_number(kind) == (path.view != "other")
    return pa.types.is_boolean(kind) if path.view == "boolean" else is_keyed(kind)


def viewed(values: pa.Array, path: Path) -> pa.Array:
    """Return values that a path's view takes, in its type. Those that read as no time are null."""
    result = innermost(path.type)
    if isinstance(values, pa.DictionaryArray):
        if path.view != "time" and (is_text(result) or not is_text(values.type.value_type)):
            return values  # Grouping by codes is many times quicker than by texts.
        return as_times(values.dictionary).take(values.indices)
    if values.type == result or is_json(result):
        return values
    if path.view == "text" and is_number(values.type):
        return printed(values).cast(result)
    if path.view == "key":
        return number_keys(values)
    if path.view == "time":
        values = as_times(values)
    return values.cast(result, safe=False) if path.view == "number" else convert(values, result)


def assembled(found: Sequence[Leaves], rows: Positions, path: Path) -> pa.Array:
    """Return a value for each of some rising rows, or a list if the path may have several."""
    found = [each for each in found if len(each.rows) and takes(path, each.values.type)]
    valued = [each for each in found if each.values.type != LIST]
    arrays, kind = [viewed(each.values, path) for each in valued], innermost(path.type)
    if len(arrays) == 1 and not is_list(path.type):
        holders, values = valued[0].rows, arrays[0]
        if len(holders) == len(rows) and holders[0] == rows[0] and holders[-1] == rows[-1]:
            return values
    else:
        holders = np.concatenate([rows[:0], *(each.rows for each in valued)])
        values = pa.concat_arrays([pa.nulls(0, kind), *(plain(each, kind) for each in arrays)])
    places = rows.searchsorted(holders)
    if not is_list(path.type):
        picks = np.full(len(rows), -1, np.int64)
        picks[places[::-1]] = np.arange(len(places))[::-1]
        return values.take(from_numpy(picks, pa.int64(), picks >= 0))
    if values.null_count:
        places, values = places[valid(values)], values.filter(boolean_array(valid(values)))
    present = np.zeros(len(rows), np.bool_)
    for each in found:
        present[rows.searchsorted(each.rows)] = True
    offsets = offsets_of(np.bincount(places, minlength=len(rows)))
    return list_array(take(values, np.argsort(places, kind="stable")), offsets, present)


def plain(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Return the values of an array, with any dictionary looked up."""
    if isinstance(array, pa.DictionaryArray):
        if len(array.dictionary) < len(array):
            return array.dictionary.cast(kind).take(array.indices)
        return array.dictionary.take(array.indices).cast(kind)
    return array
