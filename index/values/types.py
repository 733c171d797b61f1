"""Which type a column is stored as, and how it changes when later data has another."""

import pyarrow as pa
import pyarrow.compute as pc

from index.values.domain import NANOSECONDS, Domain, find_domain

_SIGNED = {8: pa.int8(), 16: pa.int16(), 32: pa.int32(), 64: pa.int64()}
_NUMBERS = ("integer", "decimal", "float")
# Every supported pyarrow knows these. Any other reads as its storage in a process that has not
# registered it, and how a column is packed and indexed must not depend on who reads it.
_KNOWN_EXTENSIONS = frozenset(
    f"arrow.{name}" for name in ("bool8", "fixed_shape_tensor", "json", "opaque", "uuid")
)


LOOSE = pa.opaque(pa.string(), "json", "bitstrata")
"""The stored type of a column that keeps each value as its JSON text, whatever kind that is."""

AS_LOADED = {b"bitstrata": b"as loaded"}
"""The metadata of a result's field that is of the type `json` only because `as_json` was given."""


OBJECT, LIST = pa.struct([]), pa.list_(pa.null())
"""The types of the leaves that say only that an object, or a list, is there."""

_TEXT_IDS = {each.id for each in (pa.string(), pa.large_string(), pa.string_view())}


def is_text(type: pa.DataType) -> bool:
    return type.id in _TEXT_IDS


def is_json(type: pa.DataType) -> bool:
    return isinstance(type, pa.JsonType)


def is_number(type: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_integer(type) or types.is_floating(type) or types.is_decimal(type))


def is_moment(type: pa.DataType) -> bool:
    return bool(pa.types.is_date(type) or pa.types.is_timestamp(type))


def is_list(type: pa.DataType) -> bool:
    """Whether this is a list of any kind. A map is not one."""
    return element_type(type) is not type or isinstance(type, pa.FixedSizeListType)


def elements(lists: pa.Array) -> pa.Array:
    """The elements of all the lists, end to end."""
    try:
        return lists.flatten()
    except pa.ArrowNotImplementedError:
        # Arrow cannot make an empty array of a type that has an extension type inside it.
        if pc.sum(pc.list_value_length(lists)).as_py():
            raise
        return pa.nulls(0, lists.type.value_type)


def count_fields(type: pa.DataType) -> int:
    """The number of struct fields in a type, at every depth."""
    inner = sum(count_fields(type.field(i).type) for i in range(type.num_fields))
    return inner + (int(type.num_fields) if pa.types.is_struct(type) else 0)


def show_type(type: pa.DataType) -> str:
    """A type's name for a message, which stays short however many fields the type has."""
    name = "json" if is_json(type) or type == LOOSE else str(type)
    return name if len(name) <= 50 else name.partition("<")[0] + "<...>"


def is_variable_list(type: pa.DataType) -> bool:
    return isinstance(type, pa.ListType | pa.LargeListType | pa.ListViewType | pa.LargeListViewType)


def element_type(type: pa.DataType) -> pa.DataType:
    """The type of a list's elements, or else the type itself. A fixed-size list is itself."""
    return type.value_type if is_variable_list(type) and not pa.types.is_map(type) else type


def canonical(type: pa.DataType) -> pa.DataType:
    """The type under which data of this type is stored."""
    type = _decoded(type)
    if pa.types.is_large_string(type):
        return pa.string()
    if pa.types.is_large_binary(type):
        return pa.binary()
    element = element_type(type)
    if element is not type and not pa.types.is_nested(element):
        return pa.list_(canonical(element))
    return type


def _decoded(type: pa.DataType) -> pa.DataType:
    """The type without dictionaries, run ends or views at any depth.

    All three share bytes between rows, so the bytes of a deleted row could not be erased.
    """
    if pa.types.is_string_view(type):
        return pa.string()
    if pa.types.is_binary_view(type):
        return pa.binary()
    if pa.types.is_list_view(type) or pa.types.is_large_list_view(type):
        return pa.list_(_decoded(type.value_type))
    if pa.types.is_dictionary(type) or pa.types.is_run_end_encoded(type):
        return _decoded(type.value_type)
    if isinstance(type, pa.BaseExtensionType):
        storage = _decoded(type.storage_type)
        known = type.extension_name in _KNOWN_EXTENSIONS
        return type if known and storage == type.storage_type else storage
    fields = [type.field(i) for i in range(type.num_fields)]
    plain = [field.with_type(_decoded(field.type)) for field in fields]
    if plain == fields:
        return type
    if pa.types.is_struct(type):
        return pa.struct(plain)
    if pa.types.is_map(type):
        return pa.map_(*plain[0].type, keys_sorted=type.keys_sorted)
    if pa.types.is_union(type):
        return pa.union(plain, type.mode, type.type_codes)
    if pa.types.is_fixed_size_list(type):
        return pa.list_(plain[0], type.list_size)
    return pa.large_list(plain[0]) if pa.types.is_large_list(type) else pa.list_(plain[0])


def widen(old: pa.DataType, new: pa.DataType) -> pa.DataType | None:
    """A type that holds every value of `old`, and as many of `new` as it safely can.

    It is None if the two do not go together. `type_for` builds on this: it also looks inside nested
    types, and at the values themselves.
    """
    if old == new or pa.types.is_null(new):
        return old
    if pa.types.is_null(old):
        return new
    was, now = find_domain(old), find_domain(new)
    if was is None or now is None:
        return old if canonical(old) == canonical(new) else None
    if was.kind in _NUMBERS and now.kind in _NUMBERS:
        return _widen_number(old, was, new, now)
    if was.kind != now.kind:
        return old if (was.kind, now.kind) == ("timestamp", "date") else None
    if was.kind == "binary":
        return pa.binary()
    if was.kind == "timestamp" and was.unit > max(now.unit, NANOSECONDS["us"]):
        # Nanoseconds span only 1677 to 2262, so old values might not fit them. Microseconds are
        # safe, because `convert` lets in no timestamp that is beyond them.
        return pa.timestamp("us" if new.unit == "ns" else new.unit, old.tz)
    if was.kind == "time" and was.unit > now.unit:
        return new
    return old


def _widen_number(old: pa.DataType, was: Domain, new: pa.DataType, now: Domain) -> pa.DataType:
    if was.kind == "float":
        if now.kind == "float":
            return new if now.width > was.width else old
        return old if now.kind == "integer" and now.width < was.width else pa.float64()
    if now.kind == "float":
        return pa.float64() if was.kind == "integer" and was.width <= 4 else old
    if "decimal" in (was.kind, now.kind):
        return _widen_decimal(old, was, new, now)
    if was.low <= now.low and now.high <= was.high:
        return old
    if now.low <= was.low and was.high <= now.high:
        return new
    if was.width == 8:
        return old
    unsigned, signed = (old, new) if was.low == 0 else (new, old)
    return _SIGNED[min(64, max(2 * unsigned.bit_width, signed.bit_width))]


def _widen_decimal(old: pa.DataType, was: Domain, new: pa.DataType, now: Domain) -> pa.DataType:
    (old_digits, old_scale), (new_digits, new_scale) = _digits(old, was), _digits(new, now)
    scale = max(old_scale, new_scale)
    precision = max(old_digits, new_digits) + scale
    if was.kind == "decimal" and (precision, scale) == (old.precision, old.scale):
        return old
    if precision <= 38:
        return pa.decimal128(precision, scale)
    # Few tools read 256-bit decimals, so a column becomes one only if the data already is.
    if precision <= 76 and 32 in (was.width, now.width):
        return pa.decimal256(precision, scale)
    return pa.decimal128(38, scale) if was.width < 32 and old_digits + scale <= 38 else old


def _digits(type: pa.DataType, domain: Domain) -> tuple[int, int]:
    """How many digits the type has before the point, and after it."""
    if domain.kind == "decimal":
        return type.precision - type.scale, type.scale
    return len(str(domain.high)), 0
