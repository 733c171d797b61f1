"""Sets of one column's non-null values, as intervals."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.deadline import checked
from index.values.buffers import Mask, binary_array, true, valid, whole
from index.values.display import show_bytes, show_rank
from index.values.domain import Domain, domain_of
from index.values.keys import encode_keys, ordinals, ordinals_of_keys

# Bytes for text and binary, otherwise a rank. A set never mixes the two.
Edge = Any
# From an edge up to, and not including, another. None is no end on that side.
Interval = tuple[Edge | None, Edge | None]

_MOST_PASSES = 8  # Up to here, one pass over an array for each edge beats a search for each value.
_MOST_SHOWN = 5


class ValueSet(msgspec.Struct, frozen=True, cache_hash=True):
    """An immutable set of non-null values of one type. Equal sets compare equal."""

    domain: Domain
    # Strictly rising and within the domain. Membership flips at each edge, starting from "out".
    edges: tuple[Edge, ...]

    @staticmethod
    def of(domain: Domain, intervals: Iterable[Interval]) -> "ValueSet":
        """The union of intervals, which may be empty, overlap, or reach outside the domain."""
        least: Edge = domain.low if domain.width else b""
        clipped = [
            (least if start is None or start < least else start, stop)
            for start, stop in checked(intervals)
        ]
        if len(clipped) > 1:
            clipped.sort(key=lambda interval: interval[0])
        edges: list[Edge] = []
        for start, stop in checked(clipped):
            if domain.width and start >= domain.high:
                break
            if stop is not None and stop <= start:
                continue
            if edges and start <= edges[-1]:
                reached = edges.pop()
                stop = None if stop is None else max(stop, reached)
            else:
                edges.append(start)
            if stop is None or (domain.width and stop >= domain.high):
                break
            edges.append(stop)
        return ValueSet(domain, tuple(edges))

    @property
    def is_empty(self) -> bool:
        return not self.edges

    @property
    def is_everything(self) -> bool:
        return len(self.edges) == 1 and self.complement().is_empty

    def meets(self, ranks: range) -> bool:
        """Whether any value of these ranks is in the set."""
        flips = bisect_right(self.edges, ranks.start)
        return flips % 2 == 1 or flips != bisect_right(self.edges, ranks.stop - 1)

    def complement(self) -> "ValueSet":
        least = self.domain.low if self.domain.width else b""
        if self.edges and self.edges[0] == least:
            return ValueSet(self.domain, self.edges[1:])
        return ValueSet(self.domain, (least, *self.edges))

    def union(self, *others: "ValueSet") -> "ValueSet":
        intervals = [pair for each in (self, *others) for pair in _pairs(each.edges)]
        return ValueSet.of(self.domain, intervals)

    def intersection(self, *others: "ValueSet") -> "ValueSet":
        return self.complement().union(*(other.complement() for other in others)).complement()

    def key_ranges(self, stored_type: pa.DataType) -> list[tuple[bytes, bytes | None]]:
        """Sorted half-open ranges of keys. A single value is `(key, key + b"\\0")`.

        `stored_type` is the set's own type, or one that the column was widened from.
        """
        if pa.types.is_null(stored_type):
            return []
        if not self.domain.width:
            return _pairs(self.edges)
        stored = domain_of(stored_type)
        return [
            (stored.key(a), stored.key(b) + b"\0") for a, b in checked(self._rank_ranges(stored))
        ]

    def ordinal_ranges(self, stored_type: pa.DataType) -> list[tuple[int, int]]:
        """Sorted inclusive ranges of the ordinals of `stored_type`."""
        if pa.types.is_null(stored_type):
            return []
        stored = domain_of(stored_type)
        return [(a + stored.bias, b + stored.bias) for a, b in self._rank_ranges(stored)]

    def ordinal_edges(self, stored_type: pa.DataType) -> list[int]:
        """The ordinals of `stored_type` at which membership flips."""
        ranges = self.ordinal_ranges(stored_type)
        return [edge for low, high in ranges for edge in (low, high + 1) if edge < 1 << 64]

    def contains(self, array: pa.Array) -> Mask:
        """Which of the array's values are in the set. A null is not."""
        array = whole(array)
        if array.null_count == len(array):
            return np.zeros(len(array), np.bool_)
        if 0 < domain_of(array.type).width <= 8:
            mask = _ordinals_inside(ordinals(array), _ordinal_edges(self, array.type))
        else:
            mask = self.contains_keys(encode_keys(array), array.type)
        return mask & valid(array) if array.null_count else mask

    def contains_keys(self, keys: pa.Array, stored_type: pa.DataType) -> Mask:
        """Which of these keys of `stored_type` are those of values in the set."""
        if 0 < (width := domain_of(stored_type).width) <= 8:
            edges = _ordinal_edges(self, stored_type)
            return _ordinals_inside(ordinals_of_keys(keys, width), edges)
        return _keys_inside(keys, *_key_edges(self, stored_type))

    def describe(self, name: str) -> str:
        """The set as a short SQL-like condition on a name, which is written as it is given."""
        if self.is_empty:
            return "FALSE"
        if self.is_everything:
            return f"{name} IS NOT NULL"
        for values, one, many in ((self, "=", "IN"), (self.complement(), "!=", "NOT IN")):
            pairs = _pairs(values.edges)
            if all(self._is_point(*pair) for pair in pairs):
                shown = [self._show(start) for start, _ in pairs[:_MOST_SHOWN]]
                if len(pairs) == 1:
                    return f"{name} {one} {shown[0]}"
                return f"{name} {many} ({_shorten(shown, len(pairs), ', ')})"
        pairs = _pairs(self.edges)
        shown = [self._describe_interval(name, *pair) for pair in pairs[:_MOST_SHOWN]]
        return shown[0] if len(pairs) == 1 else f"({_shorten(shown, len(pairs), ' OR ')})"

    def _rank_ranges(self, stored: Domain) -> list[tuple[int, int]]:
        edges = self.edges
        if stored != self.domain:
            moved = [_narrow(edge, self.domain, stored) for edge in edges]
            edges = ValueSet.of(stored, _pairs(moved)).edges
        return [(start, (stored.high if end is None else end) - 1) for start, end in _pairs(edges)]

    def _is_point(self, start: Edge, stop: Edge | None) -> bool:
        if self.domain.width:
            return bool(start + 1 == (self.domain.high if stop is None else stop))
        return bool(start + b"\0" == stop)

    def _show(self, edge: Edge) -> str:
        return (show_rank if self.domain.width else show_bytes)(self.domain, edge)

    def _describe_interval(self, name: str, start: Edge, stop: Edge | None) -> str:
        if self._is_point(start, stop):
            return f"{name} = {self._show(start)}"
        sides = []
        if start not in (b"", self.domain.low):
            sides.append(self._describe_edge(name, start, ">=", ">"))
        if stop is not None:
            sides.append(self._describe_edge(name, stop, "<", "<="))
        return " AND ".join(sides)

    def _describe_edge(self, name: str, edge: Edge, at: str, after: str) -> str:
        """An edge lies between two values. Name it by the one that is shorter to write."""
        forms = [(at, self._show(edge))]
        if self.domain.width:
            forms.append((after, self._show(edge - 1)))
        elif edge.endswith(b"\0"):
            forms.append((after, self._show(edge[:-1])))
        operator, value = min(forms, key=lambda form: len(form[1].rstrip("0")))
        return f"{name} {operator} {value}"


def _pairs(edges: Sequence[Edge]) -> list[tuple[Edge, Edge | None]]:
    return list(zip(edges[::2], (*edges[1::2], None), strict=False))


def _shorten(shown: list[str], total: int, separator: str) -> str:
    more = [f"... {total - len(shown):,} more"] if total > len(shown) else []
    return separator.join(shown + more)


def _narrow(edge: int, wide: Domain, narrow: Domain) -> int:
    """The lowest rank of `narrow` whose value is at least that of `edge` in `wide`."""
    if wide.kind != "float":
        return -(-edge * wide.unit // narrow.unit)
    value = wide.float_at(edge)
    if narrow.kind == "float":
        return narrow.first_float_from(value)
    if math.isfinite(value):
        return math.ceil(value)
    return narrow.low if value < 0 else narrow.high


# A scan asks one set about many blocks, and preparing a large set costs more than one block does.
@lru_cache(maxsize=32)
def _ordinal_edges(values: ValueSet, type: pa.DataType) -> NDArray[np.uint64]:
    return np.array(values.ordinal_edges(type), np.uint64)


def _ordinals_inside(values: NDArray[np.uint64], edges: NDArray[np.uint64]) -> Mask:
    if len(edges) > _MOST_PASSES:
        return (np.searchsorted(edges, values, "right") & 1).astype(np.bool_)
    mask = np.zeros(len(values), np.bool_)
    for edge in edges:
        mask ^= values >= edge
    return mask


@lru_cache(maxsize=32)
def _key_edges(values: ValueSet, type: pa.DataType) -> tuple[pa.Array, pa.Array]:
    """The single keys at which membership flips, and the edges that remain without them."""
    points: list[bytes] = []
    edges: list[bytes] = []
    for edge in (edge for pair in values.key_ranges(type) for edge in pair if edge is not None):
        if edges and edges[-1] + b"\0" == edge:
            points.append(edges.pop())
        else:
            edges.append(edge)
    return binary_array(points), binary_array(edges)


def _keys_inside(keys: pa.Array, points: pa.Array, edges: pa.Array) -> Mask:
    if len(edges) > _MOST_PASSES:
        known, distinct = edges.to_pylist(), keys.unique()
        inside = [bisect_right(known, key or b"") % 2 for key in distinct.to_pylist()]
        places = pc.index_in(keys, value_set=distinct)
        mask = np.array(inside, np.bool_)[np.frombuffer(places.buffers()[1], np.int32, len(keys))]
    else:
        mask = np.zeros(len(keys), np.bool_)
        for edge in edges:
            mask ^= true(pc.greater_equal(keys, edge))
    if len(points) == 1:
        mask ^= true(pc.equal(keys, points[0]))
    elif len(points):
        mask ^= true(pc.is_in(keys, value_set=points))
    return mask
