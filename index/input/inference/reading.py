"""Converts text to a given type without loss, or fails. Inference uses it to see what fits."""

import re
from dataclasses import dataclass
from enum import IntEnum

import pyarrow as pa
import pyarrow.compute as pc

from index.errors import InputError
from index.input.objects.building import build, parse_exactly
from index.input.objects.shapes import Shape
from index.input.text.cells import NULL_WORDS
from index.values import LOOSE, common_type, convert, is_json, is_number, is_text, recast
from index.values.parsing import dates, formats
from index.values.parsing.checks import MisfitError, Trust, first_misfit, require, strings
from index.values.parsing.numbers import parse_boolean, parse_number, plain_number
from index.values.parsing.times import from_epoch, parse_clock, parse_moment
from index.values.types import is_moment

EPOCH = "epoch:"  # A convention, followed by the unit if one was named.

_BINARIES = (pa.binary(), pa.large_binary())
_BYTE_ESCAPE = re.compile(rb"\\x([0-9A-Fa-f]{2})")
_LONGEST_SCALAR = 1000


class Rank(IntEnum):
    """Of the readings that fit a column, only those of the best rank compete."""

    NAMED = 0  # The user named its convention.
    USUAL = 1
    LAST_RESORT = 2


@dataclass(frozen=True)
class Reading:
    """One way to understand a column's text."""

    type: pa.DataType
    trust: Trust = Trust.GUESSED
    convention: str = ""  # A number's decimal mark; or a date's order, its format, or EPOCH.
    rank: Rank = Rank.USUAL
    within: pa.DataType | None = None  # The table's type, if that cannot widen to this one.
    grows: bool = False  # It is a nested type that may gain fields.

    @property
    def spelling(self) -> tuple[str, bool]:
        """A cache key: `respell` gives the same result for readings with equal spellings."""
        return self.convention, self.rank == Rank.NAMED or self.trust >= Trust.KNOWN

    def respell(self, values: pa.Array) -> pa.Array:
        """The values in the standard spelling. They have been through `without_nulls`."""
        convention, sure = self.spelling
        if not convention or convention.startswith(EPOCH) or values.null_count == len(values):
            return values
        if (pc.max(pc.binary_length(values)).as_py() or 0) > _LONGEST_SCALAR:
            values = pc.utf8_replace_slice(values, _LONGEST_SCALAR, 2**31 - 1, "?")
        if is_number(self.type):
            return plain_number(values, convention, sure)
        if "%" in convention:
            return formats.to_iso(values, convention)
        return dates.to_iso(values, convention, sure)

    def parse(self, values: pa.Array) -> pa.Array:
        """Convert values that have been through `respell`. Raises `MisfitError`."""
        if values.null_count == len(values):
            return pa.nulls(len(values), self.type)
        try:
            parsed = self._parsed(values, self.type)
            if self.within is not None:
                convert(parsed, self.within)
        except MemoryError:
            raise
        except (pa.ArrowException, InputError, ValueError, RecursionError) as error:
            raise MisfitError from error
        return parsed

    def _parsed(self, values: pa.Array, kind: pa.DataType) -> pa.Array:
        if is_number(kind):
            return parse_number(values, kind, self.trust)
        if self.convention.startswith(EPOCH):
            return from_epoch(values, kind, self.convention.removeprefix(EPOCH) or None)
        if is_moment(kind):
            return parse_moment(values, kind, self.trust)
        if pa.types.is_boolean(kind):
            return parse_boolean(values, self.trust)
        if pa.types.is_nested(kind):
            return self._nested(values, kind)
        if pa.types.is_time(kind):
            return parse_clock(values, kind)
        if pa.types.is_duration(kind):
            return values.cast(pa.int64()).cast(kind)
        if kind in _BINARIES or pa.types.is_fixed_size_binary(kind):
            return _unescaped(values.cast(pa.binary())).cast(kind)
        return convert(values, kind) if is_json(kind) else values.cast(kind)

    def _nested(self, values: pa.Array, kind: pa.DataType) -> pa.Array:
        texts = values.view(pa.binary()).to_pylist()
        objects = [None if text is None else parse_exactly(text) for text in texts]
        built = build(objects, Shape.of(objects, kind).column_type(kind))
        require(built.type != LOOSE)
        if self.grows and pa.types.is_nested(common_type(kind, built.type) or LOOSE):
            return built
        return recast(built, kind)

    def convert_surveyed(self, values: pa.Array) -> pa.Array:
        """Convert values that are known to fit, which saves most of the checks."""
        values = self.respell(values)
        try:
            if self.trust == Trust.GUESSED and self.convention and self.rank != Rank.LAST_RESORT:
                return values.cast(self.type)
        except (ValueError, TypeError) as error:
            raise MisfitError from error
        return self.parse(values)

    def fits(self, respelled: pa.Array) -> bool:
        try:
            self.parse(respelled)
        except MisfitError:
            return False
        return True

    def first_misfit(self, respelled: pa.Array) -> int | None:
        return first_misfit(respelled, self.fits)


def takes_text(kind: pa.DataType) -> bool:
    return is_text(kind) or kind == LOOSE or kind in _BINARIES


def without_nulls(values: pa.Array, spellings: tuple[str, ...], text: bool) -> pa.Array:
    """Put null for its spellings. Unless the values are to stay text, trim them too."""
    words = set(spellings)
    if not text:
        values = pc.utf8_trim_whitespace(values)
        words |= NULL_WORDS
    if not words:
        return values
    absent = pc.is_in(values, strings(words))
    return pc.if_else(absent, pa.NA, values) if absent.true_count else values


def _unescaped(blobs: pa.Array) -> pa.Array:
    """Read each `\\xAB` as one byte, which is how filters and the command line spell blobs."""
    escaped = pc.match_substring(blobs, "\\x")
    if not escaped.true_count:
        return blobs
    plain = [
        _BYTE_ESCAPE.sub(lambda found: bytes([int(found[1], 16)]), blob)
        for blob in blobs.filter(escaped).to_pylist()
    ]
    return pc.replace_with_mask(blobs, escaped, pa.array(plain, pa.binary()))
