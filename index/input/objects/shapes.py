"""The type that holds a column's Python values exactly."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow as pa

from index.input.objects.plain import PLAIN
from index.input.objects.transposing import transpose
from index.values.drift import MAX_DEPTH, MAX_FIELDS
from index.values.json_text import Spelled
from index.values.parsing.dates import ISO
from index.values.readings import EXACT_IN_FLOAT
from index.values.types import LOOSE, is_json, is_list, is_moment

_is_iso = re.compile(ISO).match
_SIMPLE = {
    str: pa.string(),
    bool: pa.bool_(),
    float: pa.float64(),
    bytes: pa.binary(),
    date: pa.date32(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
}
_NATIVE = {str, bool, int, float, list, dict}
_IN_JSON = PLAIN - {bytes, timedelta}


class NoTypeError(ValueError):
    """No one Arrow type holds these values without loss."""


@dataclass(slots=True)
class Shape:
    """What has to be known of some values to choose their type."""

    kinds: set[type] = field(default_factory=set)
    low: int = 0  # The least and the greatest of the integers.
    high: int = 0
    digits: int = 0  # The most digits of a decimal before the point, and after it.
    scale: int = 0
    zoned: set[bool] = field(default_factory=set)  # Whether datetimes and times have a zone.
    nanoseconds: bool = False
    dated: bool = True  # Every string is an ISO date or timestamp.
    item: "Shape | None" = None
    fields: dict[str, "Shape"] = field(default_factory=dict)
    size: int = 0  # The number of fields at every depth. Past MAX_FIELDS, they are not kept.
    foreign: bool = False  # Some value, at any depth, must first be converted by `plain`.

    @classmethod
    def of(cls, values: Sequence[Any], wanted: pa.DataType | None, depth: int = 0) -> "Shape":
        """The shape of values that are bound for a column or field of the `wanted` type.

        Raises `RecursionError` if they nest deeper than Arrow can store.
        """
        if depth > MAX_DEPTH:
            raise RecursionError
        kinds = set(map(type, values))
        shape = cls(kinds - {type(None)}, foreign=not kinds <= PLAIN)

        def those(kind: type) -> Sequence[Any]:
            return values if len(kinds) == 1 else [v for v in values if type(v) is kind]

        for kind in list(shape.kinds):
            if kind is str:
                shape.dated = all(_is_iso(v) for v in values if type(v) is str)
            elif kind is list:
                shape._add_items(those(list), wanted, depth + 1)
            elif kind is dict and isinstance(wanted, pa.MapType):
                # The keys of a map are data, so all its values count as one field.
                items = [{"": item} for each in those(dict) for item in each.values()]
                shape._add_fields(items, pa.struct({"": wanted.item_type}), depth + 1)
            elif kind is dict:
                shape._add_fields(those(dict), wanted, depth + 1)
            elif kind not in (bool, float):
                shape._measure(kind, those(kind))
        shape.size += shape.item.size if shape.item else 0
        return shape

    def _measure(self, kind: type, values: Sequence[Any]) -> None:
        if kind is int:
            self.low, self.high = min(values), max(values)
        elif kind is Spelled:
            self.kinds = self.kinds - {kind} | {float}
        elif kind is Decimal:
            finite = [value for value in values if value.is_finite()]
            self.digits = max((value.adjusted() + 1 for value in finite), default=0)
            self.scale = max([0, *(-value.as_tuple().exponent for value in finite)])
        elif issubclass(kind, datetime | time):
            self.zoned |= {value.tzinfo is not None for value in values}
            if hasattr(kind, "nanosecond"):
                self.nanoseconds |= any(value.nanosecond for value in values)
                self.kinds = self.kinds - {kind} | {datetime}

    def _add_items(self, lists: Sequence[Any], wanted: pa.DataType | None, depth: int) -> None:
        self.item = Shape.of(list(chain.from_iterable(lists)), _item_type(wanted), depth)
        self.foreign |= self.item.foreign

    def _add_fields(self, objects: Sequence[Any], wanted: pa.DataType | None, depth: int) -> None:
        types = _field_types(wanted)
        for key, present in transpose(objects).items():
            if self.size > MAX_FIELDS:
                self.foreign = True  # The rest is not looked at.
                break
            shape = self.fields[key] = Shape.of(present.values, types.get(key), depth)
            self.size += 1 + shape.size
            self.foreign |= shape.foreign

    def fits(self, kind: pa.DataType) -> bool:
        """Whether the numbers seen go into this type unchanged."""
        largest = max(-self.low, self.high)
        if pa.types.is_integer(kind):
            signed = pa.types.is_signed_integer(kind)
            limit: int = 2 ** (kind.bit_width - signed)
            return self.kinds == {int} and -limit * signed <= self.low and self.high < limit
        if pa.types.is_decimal(kind):
            room = kind.precision - kind.scale
            exact = self.kinds <= {int, Decimal} and self.scale <= kind.scale
            return bool(exact and self.digits <= room and largest < 10**room)
        return kind == pa.float64() and self.kinds <= {int, float} and largest <= EXACT_IN_FLOAT

    @property
    def is_nested(self) -> bool:
        return not self.kinds.isdisjoint((list, dict))

    @property
    def has_json(self) -> bool:
        """Whether all the values can be written as JSON."""
        inner = [*self.fields.values(), *([self.item] if self.item else [])]
        keyed = all(isinstance(key, str) for key in self.fields)
        return keyed and self.kinds <= _IN_JSON and all(shape.has_json for shape in inner)

    @property
    def is_native(self) -> bool:
        """Whether JSON gives the values back as they are."""
        inner = [*self.fields.values(), *([self.item] if self.item else [])]
        return self.kinds <= _NATIVE and all(shape.is_native for shape in inner)

    def column_type(self, wanted: pa.DataType | None) -> pa.DataType:
        """The type of a column of these values. Nested ones with no one type are `LOOSE`."""
        try:
            if self.size > MAX_FIELDS:
                raise NoTypeError(f"its objects have more than {MAX_FIELDS} different keys")
            return self._type(wanted)
        except NoTypeError:
            was_nested = wanted is not None and pa.types.is_nested(wanted)
            if (self.is_nested or was_nested) and self.has_json:
                return LOOSE
            raise

    def _field_type(self, wanted: pa.DataType | None) -> pa.DataType:
        """A field keeps the JSON or time type that the table has for it, if its values allow."""
        if self.kinds and wanted is not None:
            if is_json(wanted) and self.has_json:
                return wanted
            if is_moment(wanted) and self.kinds == {str} and self.dated:
                return wanted
        return self._type(wanted)

    def _type(self, wanted: pa.DataType | None) -> pa.DataType:
        """The type for these values, which is `wanted` wherever it plainly holds them."""
        kinds = self.kinds
        if not kinds:
            return pa.null()
        if kinds <= {int, float, Decimal}:
            return self._number_type(wanted)
        if len(kinds) > 1:
            names = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise NoTypeError(f"it mixes {names} values")
        (kind,) = kinds
        if len(self.zoned) > 1:
            raise NoTypeError("it mixes times with and without a time zone")
        if kind is datetime:
            zone = "UTC" if True in self.zoned else None
            return pa.timestamp("ns" if self.nanoseconds else "us", zone)
        if self.item:
            return pa.list_(self.item._field_type(_item_type(wanted)))
        if kind is dict:
            return self._object_type(wanted)
        if kind not in _SIMPLE or True in self.zoned:
            zoned = " with a time zone" if self.zoned else ""
            raise NoTypeError(f"a {kind.__name__}{zoned} cannot be stored")
        return _SIMPLE[kind]

    def _number_type(self, wanted: pa.DataType | None) -> pa.DataType:
        for kind in (wanted, pa.int64(), pa.uint64()):
            if kind is not None and self.fits(kind):
                return kind
        if float in self.kinds:
            if self.fits(pa.float64()):
                return pa.float64()
            other = "Decimal values" if Decimal in self.kinds else "integers that a float rounds"
            raise NoTypeError(f"it mixes floats with {other}")
        if self.scale <= 38 and self.fits(kind := pa.decimal128(38, self.scale)):
            return kind
        raise NoTypeError("it holds a number of more than 38 digits")

    def _object_type(self, wanted: pa.DataType | None) -> pa.DataType:
        if isinstance(wanted, pa.MapType):
            item = self.fields.get("", Shape())._field_type(wanted.item_type)
            return pa.map_(wanted.key_type, wanted.item_type if item == pa.null() else item)
        if not all(isinstance(key, str) for key in self.fields):
            raise NoTypeError("its objects have keys that are not text")
        types = _field_types(wanted)
        return pa.struct({k: shape._field_type(types.get(k)) for k, shape in self.fields.items()})


def _item_type(kind: pa.DataType | None) -> pa.DataType | None:
    return kind.value_type if kind is not None and is_list(kind) else None


def _field_types(kind: pa.DataType | None) -> dict[str, pa.DataType]:
    return {f.name: f.type for f in kind} if isinstance(kind, pa.StructType) else {}
