"""The changes of type that a user may ask for, beyond those that a column makes by itself."""

from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa

from index.errors import InputError
from index.values.conversion import convert
from index.values.domain import is_keyed
from index.values.drift import common_type
from index.values.parsing.checks import MisfitError, Trust, first_misfit
from index.values.parsing.numbers import parse_boolean, parse_number
from index.values.parsing.times import from_epoch, parse_clock, parse_exact_moment
from index.values.types import LOOSE, canonical, is_list, is_moment, is_number, is_text, show_type


def recast(array: pa.Array, type: pa.DataType) -> pa.Array:
    """The same values as `type`, or an `InputError` that names the first one that would be lost.

    This does all that `convert` does. It also reads text as numbers, times and booleans, and
    numbers as times since 1970. What a value becomes never depends on the values beside it.
    """
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array([recast(chunk, type) for chunk in array.chunks], type)
    array = convert(array, canonical(array.type))
    if array.type == LOOSE and is_keyed(type):
        array = convert(array, pa.string())
    if is_list(array.type) and is_list(type) and not pa.types.is_nested(type.value_type):
        lists = pa.concat_arrays([convert(array, pa.list_(array.type.value_type))])
        elements = recast(lists.values, type.value_type)
        mask = lists.is_null() if lists.null_count else None
        return convert(pa.ListArray.from_arrays(lists.offsets, elements, mask=mask), type)
    if not _goes_by_text(array.type, type):
        return convert(array, type)
    texts = convert(array, pa.string())

    def fits(values: pa.Array) -> bool:
        try:
            _parsed(values, type, is_number(array.type))
        except (MisfitError, pa.ArrowInvalid):
            return False
        return True

    if (at := first_misfit(texts, fits)) is not None:
        value = texts[at].as_py()[:60]
        raise InputError(f"the value {value!r} cannot be stored as {show_type(type)} without loss")
    return _parsed(texts, type, is_number(array.type))


def as_retyped(array: pa.Array, type: pa.DataType, former: Iterable[pa.DataType]) -> pa.Array:
    """New values for a column that `set_type` took from the `former` types to `type`.

    Values like those that it used to hold are converted as the stored ones were, and text takes
    any value. The rest, and those that would lose something, are returned as they are.
    """
    given = canonical(array.type)
    if given != type and (is_text(type) or any(_are_alike(old, given) for old in former)):
        with suppress(InputError):
            return recast(array, type)
    return array


def _goes_by_text(source: pa.DataType, type: pa.DataType) -> bool:
    types = pa.types
    if is_text(source):
        others = types.is_boolean(type) or types.is_time(type) or types.is_binary(type)
        return bool(is_number(type) or is_moment(type) or others)
    return is_number(source) and bool(types.is_timestamp(type) or types.is_boolean(type))


def _are_alike(old: pa.DataType, new: pa.DataType) -> bool:
    return not pa.types.is_null(old) and common_type(old, new) is not None


def _parsed(texts: pa.Array, type: pa.DataType, numbers: bool) -> pa.Array:
    if pa.types.is_boolean(type):
        return parse_boolean(texts, Trust.KNOWN)
    if numbers:
        # Microseconds are the unit of a plain `timestamp`, so they say nothing of the numbers.
        return from_epoch(texts, type, None if type.unit == "us" else type.unit)
    if is_number(type):
        return parse_number(texts, type, Trust.KNOWN)
    if is_moment(type):
        return parse_exact_moment(texts, type)
    if pa.types.is_time(type):
        return parse_clock(texts, type)
    return texts.cast(type)
