"""Changes an array's type without changing any value, or refuses."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.errors import InputError
from index.values.buffers import raw_values, valid, whole
from index.values.display import printable, show_rank
from index.values.domain import NANOSECONDS, Domain, domain_of, find_domain
from index.values.json_text import check_json, from_json, to_json, to_text
from index.values.keys import encode_keys
from index.values.readings import as_floats
from index.values.types import (
    LOOSE,
    canonical,
    elements,
    is_json,
    is_list,
    is_text,
    show_type,
    widen,
)

_TEMPORAL = ("date", "timestamp", "time", "duration")


def convert(array: pa.Array, type: pa.DataType) -> pa.Array:
    """The same values as `type`, or an `InputError` that names one that would change.

    `type_for` decides which changes of type a column may make. This function carries them out,
    directly from any earlier type to any later one. All data must pass through here before it is
    stored, even if it has the type already, because `widen` relies on the check of timestamps'
    range. A chunked array stays chunked.
    """
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array([convert(chunk, type) for chunk in array.chunks], type)
    try:
        if array.type == LOOSE and type != LOOSE:
            read = from_json(array, type)
            return read if read.type == type else _convert(read, type)
        if is_json(type) and is_text(canonical(array.type)):
            # A whole column of text is JSON already. Text in a field is a JSON string.
            return check_json(_convert(array, type.storage_type), type)
        if is_text(type) and not is_text(canonical(array.type)):
            return to_text(_convert(array, canonical(array.type))).cast(type)
        return _convert(array, type)
    except pa.ArrowMemoryError:
        raise
    except pa.ArrowException as error:
        raise InputError(f"{_mismatch(array.type, type)}: {error!s:.200}") from None


def _mismatch(source: pa.DataType, type: pa.DataType) -> InputError:
    return InputError(f"values of type {show_type(source)} cannot be stored as {show_type(type)}")


def check_text(array: pa.Array) -> None:
    """Refuse text that is not UTF-8, which Arrow takes on trust from Parquet and elsewhere."""
    if not len(array):
        return
    if is_list(array.type):
        check_text(elements(array))
    elif pa.types.is_struct(array.type):
        for i in range(array.type.num_fields):
            check_text(array.field(i))
    elif pa.types.is_string(array.type):
        _, offsets, data = array.buffers()
        ends = np.frombuffer(offsets, np.int32, len(array) + 1, array.offset * 4)
        if np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]].max(initial=0) < 128:
            return
        try:
            array.validate(full=True)
        except pa.ArrowInvalid:
            raise InputError("some text is not UTF-8; decode it, or load it as binary") from None


def _convert(array: pa.Array, type: pa.DataType) -> pa.Array:
    source = array.type
    if source == type and not _has_coarse_timestamps(type):
        return array
    if pa.types.is_null(source) or not len(array):
        return pa.nulls(len(array), type)
    if pa.types.is_dictionary(source):
        values = _convert(array.dictionary, canonical(source.value_type))
        return _convert(values.take(array.indices), type)
    if pa.types.is_run_end_encoded(source):
        return _convert(pc.run_end_decode(array), type)
    if is_json(type) or type == LOOSE:
        return pa.ExtensionArray.from_storage(type, to_json(array).cast(type.storage_type))
    if isinstance(source, pa.BaseExtensionType):
        return _convert(array.storage, type)
    if is_list(source) and is_list(type):
        return _convert_list(array, type)
    if pa.types.is_struct(source) and pa.types.is_struct(type):
        return _convert_struct(array, type)
    if pa.types.is_map(source) and pa.types.is_map(type):
        entries = array.view(pa.list_(source.field(0)))
        return _convert_list(entries, pa.list_(type.field(0)), by_position=True).view(type)
    return _convert_scalars(array, type)


def _convert_scalars(array: pa.Array, type: pa.DataType) -> pa.Array:
    source = array.type
    if array.null_count == len(array):
        return pa.nulls(len(array), type)
    if widen(type, canonical(source)) is None and widen(canonical(source), type) is None:
        raise _mismatch(source, type)
    was, now = find_domain(source), find_domain(type)
    if was is None or now is None or not now.width:
        return rebased(array).cast(type)
    if now.kind in _TEMPORAL:
        return _convert_temporal(array, was, type, now)
    converted = _convert_numbers(array, type)
    if converted is None:
        raise _refusal(_first_inexact(array, type), type)
    return converted


def _has_coarse_timestamps(type: pa.DataType) -> bool:
    if pa.types.is_timestamp(type):
        return type.unit in ("s", "ms")
    if pa.types.is_struct(type):
        return any(_has_coarse_timestamps(field.type) for field in type)
    return is_list(type) and _has_coarse_timestamps(type.value_type)


def rebased(array: pa.Array) -> pa.Array:
    """A slice of large text with offsets from 0. Arrow will not cast one that starts past 2 GiB."""
    large = array.type in (pa.large_string(), pa.large_binary())
    return pa.concat_arrays([array]) if large and array.offset else array


def _convert_struct(array: pa.Array, type: pa.DataType, by_position: bool = False) -> pa.Array:
    names = type.names if by_position or array.type.names == type.names else array.type.names
    if names == type.names:
        given = array.flatten()
    else:
        named = dict(zip(names, array.flatten(), strict=True))
        given = [named.pop(name, None) for name in type.names]
        if lost := [name for name, child in named.items() if child.null_count < len(child)]:
            raise InputError(f"the values of the field {lost[0]!r} would be lost")
    children = []
    for child, field in zip(given, type, strict=True):
        try:
            absent = child is None
            children.append(
                pa.nulls(len(array), field.type) if absent else _convert(child, field.type)
            )
        except InputError as error:
            raise InputError(f"field {field.name!r}: {error}") from None
    mask = array.is_null() if array.null_count or not children else None
    return pa.StructArray.from_arrays(children, fields=list(type), mask=mask)


def _convert_list(array: pa.Array, type: pa.DataType, by_position: bool = False) -> pa.Array:
    if pa.types.is_fixed_size_list(type):
        return _convert_list(array, pa.list_(type.value_field)).cast(type)
    counts = pc.list_value_length(array)
    lengths = np.where(valid(array), raw_values(counts, f"i{counts.type.byte_width}"), 0)
    offsets = np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))
    if by_position:
        items = _convert_struct(elements(array), type.value_type, by_position)
    else:
        items = _convert(elements(array), type.value_type)
    starts = pa.Array.from_buffers(pa.int64(), len(offsets), [None, pa.py_buffer(offsets)])
    mask = array.is_null() if array.null_count else None
    lists = pa.LargeListArray if pa.types.is_large_list(type) else pa.ListArray
    return lists.from_arrays(starts, items, type=type, mask=mask)


def _convert_temporal(array: pa.Array, was: Domain, type: pa.DataType, now: Domain) -> pa.Array:
    """Changes the unit alone: every timestamp counts from the epoch in UTC, whatever its zone."""
    ranks = raw_values(array, f"i{was.width}").astype(np.int64, copy=False)
    low, high = now.low, now.high - 1
    if _has_coarse_timestamps(type):
        high = high * NANOSECONDS["us"] // now.unit
        low = -high
    bad = (ranks < -(-low * now.unit // was.unit)) | (ranks > high * now.unit // was.unit)
    if now.unit > was.unit:
        bad |= ranks % (now.unit // was.unit) != 0
    bad &= valid(array)
    if bad.any():
        raise _refusal(array.slice(int(bad.argmax()), 1), type)
    if array.type == type:
        return array
    if now.unit > was.unit:
        scaled = ranks // (now.unit // was.unit)
    else:
        scaled = ranks * (was.unit // now.unit)
    validity = array.is_valid().buffers()[1] if array.null_count else None
    data = pa.py_buffer(scaled.astype(f"i{now.width}", copy=False))
    return pa.Array.from_buffers(type, len(array), [validity, data])


def _convert_numbers(array: pa.Array, type: pa.DataType) -> pa.Array | None:
    """The array as `type`, or None if that would change a value."""
    kinds = domain_of(array.type).kind, domain_of(type).kind
    try:
        if "float" in kinds and kinds[0] != kinds[1] and "integer" in kinds:
            return _convert_integers_and_floats(array, type)
        converted = _cast_number(array, type)
        if "float" not in kinds:
            return converted
        back = _cast_number(converted, array.type)
    except pa.ArrowInvalid:
        return None
    return converted if encode_keys(back).equals(encode_keys(array)) else None


def _cast_number(array: pa.Array, type: pa.DataType) -> pa.Array:
    kinds = domain_of(array.type).kind, domain_of(type).kind
    if "decimal" not in kinds:
        return array.cast(type)
    if kinds[1] == "float":
        return as_floats(array, type)
    if kinds[0] == "float":
        # A float stands for its shortest digits: 0.1 is the decimal 0.1.
        exact = array.cast(pa.float64()) if array.type == pa.float16() else array
        magnitudes = np.abs(
            raw_values(exact, f"f{exact.type.byte_width}")[valid(exact)], dtype="f8"
        )
        # Arrow's parser is not safe with exponents far outside a decimal's range.
        if (
            (magnitudes != 0) & ~((magnitudes >= 10.0**-type.scale / 2) & (magnitudes < 1e76))
        ).any():
            raise pa.ArrowInvalid("out of range")
        return exact.cast(pa.string()).cast(pa.decimal256(76, type.scale)).cast(type)
    if kinds[0] == "integer":
        array = array.cast(pa.decimal128(20, 0))  # Directly, Arrow judges by type and not by value.
    return array.cast(type)


def _convert_integers_and_floats(array: pa.Array, type: pa.DataType) -> pa.Array | None:
    """Arrow refuses every integer above 2^53, though many of them are floats too."""
    converted = array.cast(type, safe=False)
    floats, integers = (array, converted) if pa.types.is_integer(type) else (converted, array)
    domain, present = domain_of(integers.type), valid(array)
    reals = raw_values(floats, f"f{floats.type.byte_width}")[present].astype(np.float64)
    wholes = raw_values(integers, f"{'i' if domain.low else 'u'}{domain.width}")[present]
    if not ((reals >= domain.low) & (reals < float(domain.high))).all():
        return None
    same = (reals == wholes) & (reals.astype(wholes.dtype) == wholes)
    return converted if same.all() else None


def _first_inexact(array: pa.Array, type: pa.DataType) -> pa.Array:
    while len(array) > 1:
        half = len(array) // 2
        array = array[:half] if _convert_numbers(array[:half], type) is None else array[half:]
    return array


def _refusal(value: pa.Array, type: pa.DataType) -> InputError:
    domain = domain_of(value.type)
    rank = int.from_bytes(encode_keys(whole(value))[0].as_py()) - domain.bias
    return InputError(
        f"the {value.type} value {printable(show_rank(domain, rank))} cannot be stored as {type} "
        "without loss; correct the value, or load it into a column of a type that holds it"
    )
