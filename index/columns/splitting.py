"""Splitting a column into its leaves.

It goes down one level at a time with all the rows together, so the work for each value is done in
C. JSON is parsed once, whatever the number of paths in it.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.bitmap.posting import Positions
from index.columns.leaves import (
    ELEMENT,
    EXACT_KEY,
    KEY,
    POOLED,
    POOLED_KEYS,
    QUOTED,
    Leaves,
    Place,
)
from index.filters.arrays import boolean_array, list_lengths, text_bytes
from index.filters.constants import to_float
from index.format.limits import TableLimits
from index.values import LOOSE, convert, is_json, is_text
from index.values.buffers import from_integers, from_numpy, raw_values, text_array, valid
from index.values.json_text import parse_all, parse_json
from index.values.types import LIST, OBJECT, elements, is_list
from persist.bulk import take

BIG_INTEGER = pa.decimal128(38, 0)
_MOST_STEPS = 128  # What nests deeper is one leaf, of JSON text.
_BYTES_AT_ONCE = 1 << 21  # Of JSON. Its Python objects take about ten times as much.
_OPENS, _CLOSES = (np.isin(np.arange(256), list(each)) for each in (b"{[ \t\r\n", b"}] \t\r\n"))


class Splitter:
    """Collects the leaves of one column's values.

    Given `steps`, it keeps only those that the path reaches and, with `below`, all under those.
    With `limits`, keys that are too many are pooled. With `as_text`, an object that the path
    reaches is a leaf of JSON text.
    """

    def __init__(
        self,
        limits: TableLimits | None,
        steps: Sequence[str] = (),
        below: bool = True,
        as_text: bool = False,
    ) -> None:
        self._limits, self._steps, self._below, self._as_text = limits, steps, below, as_text
        self._found: dict[tuple[Place, int], list[tuple[Positions, pa.Array]]] = {}
        self._named: dict[Place, set[str]] = {}  # The keys that have places of their own.
        self._room = limits.named_paths if limits else 0

    def add(self, column: pa.Array, rows: Positions) -> "Splitter":
        """Take a column's values in some rows, which must come after all that it has had."""
        self._arrow(column, rows, (), 0)
        return self

    def add_parsed(self, values: list[Any], rows: Positions) -> "Splitter":
        """Take values of JSON that have been parsed already."""
        self._python(values, rows, (), 0)
        return self

    def leaves(self) -> Iterator[Leaves]:
        """Yield what it has collected, and let go of it."""
        for place, kind in list(self._found):
            rows, values = zip(*self._found.pop((place, kind)), strict=True)
            if len(rows) == 1:
                yield Leaves(place, rows[0], values[0])
                continue
            found = Leaves(place, np.concatenate(rows), pa.concat_arrays(values))
            if (found.rows[1:] < found.rows[:-1]).any():
                order = np.argsort(found.rows, kind="stable")
                found = Leaves(place, found.rows[order], take(found.values, order))
            yield found

    def _keep(self, values: pa.Array, rows: Positions, place: Place, depth: int) -> None:
        if depth >= len(self._steps) and len(rows):
            self._found.setdefault((place, values.type.id), []).append((rows, values))

    def _goes_into_objects(self, depth: int) -> bool:
        return self._below or depth < len(self._steps)

    def _arrow(self, array: pa.Array, rows: Positions, place: Place, depth: int) -> None:
        kind = array.type
        if array.null_count == len(array):
            return
        if array.null_count or pa.types.is_union(kind):
            present = valid(array)
            array, rows = array.filter(boolean_array(present)), rows[present]
        if kind == LOOSE or is_json(kind):
            texts = convert(array, LOOSE).storage
            for start, stop in _stretches(texts):
                self._python(parse_all(texts[start:stop]), rows[start:stop], place, depth)
        elif is_text(kind):
            self._texts(array.cast(pa.string()), rows, place, depth)
        elif is_list(kind):
            self._keep(pa.nulls(len(rows), LIST), rows, place, depth)
            inner = np.repeat(rows, list_lengths(array))
            self._arrow(elements(array), inner, (*place, ELEMENT), depth)
        elif not (pa.types.is_struct(kind) or pa.types.is_map(kind)):
            self._keep(array, rows, place, depth)
        elif self._as_text and depth == len(self._steps):
            self._keep(convert(array, pa.string()), rows, place, depth)
        else:
            self._keep(pa.nulls(len(rows), OBJECT), rows, place, depth)
            if self._goes_into_objects(depth):
                (self._map if pa.types.is_map(kind) else self._struct)(array, rows, place, depth)

    def _struct(self, array: pa.Array, rows: Positions, place: Place, depth: int) -> None:
        twins: dict[str, list[tuple[str, pa.Array]]] = {}
        for at, name in enumerate(array.type.names):
            if depth >= len(self._steps) or name.lower() == self._steps[depth].lower():
                twins.setdefault(name.lower(), []).append((name, array.field(at)))
        for fields in twins.values():
            if len(fields) == 1:
                self._arrow(fields[0][1], rows, (*place, KEY + fields[0][0]), depth + 1)
                continue
            is_shared = sum(valid(child).astype(np.int32) for _, child in fields) > 1
            for name, child in fields:
                for mark, own in ((KEY, ~is_shared), (EXACT_KEY, is_shared)):
                    if self._follows(mark + name, depth):
                        picked = child.filter(boolean_array(own))  # type: ignore[arg-type]
                        self._arrow(picked, rows[own], (*place, mark + name), depth + 1)

    def _map(self, array: pa.Array, rows: Positions, place: Place, depth: int) -> None:
        lists = array.view(pa.list_(array.type.field(0)))
        keys, items = elements(lists).flatten()
        rows = np.repeat(rows, list_lengths(lists))
        try:
            coded = pc.dictionary_encode(keys.cast(pa.string()))
        except pa.ArrowException:  # No path can name a key that is not text.
            return
        steps = [EXACT_KEY + key for key in coded.dictionary.to_pylist()]
        for step, at in self._by_key(steps, raw_values(coded.indices, "i4"), rows, place, depth):
            self._arrow(take(items, at), rows[at], (*place, step), depth + 1)

    def _python(self, values: list[Any], rows: Positions, place: Place, depth: int) -> None:
        kinds = list(dict.fromkeys(map(type, values)))
        if len(kinds) > 1:
            codes = np.fromiter(map(kinds.index, map(type, values)), np.uint8, len(values))
            for at in _groups(codes, len(kinds)):
                self._python([values[n] for n in at.tolist()], rows[at], place, depth)
        elif not kinds:
            return
        elif kinds[0] is dict or kinds[0] is list:
            self._containers(values, rows, place, depth)
        elif kinds[0] is str:
            self._texts(text_array(values, pa.string()), rows, place, depth)
        elif depth >= len(self._steps):
            for array, own in _scalars(values):
                self._keep(array, rows[own], place, depth)

    def _containers(self, values: list[Any], rows: Positions, place: Place, depth: int) -> None:
        is_object = type(values[0]) is dict
        if len(place) >= _MOST_STEPS or (is_object and self._as_text and depth == len(self._steps)):
            if place[-1:] != (QUOTED,):
                texts = text_array(map(_json_text, values), pa.string())
                self._keep(texts, rows, place, depth)
            return
        if place[-1:] != (QUOTED,):
            self._keep(pa.nulls(len(rows), OBJECT if is_object else LIST), rows, place, depth)
        if is_object and not self._goes_into_objects(depth):
            return
        lengths = np.fromiter(map(len, values), np.intp, len(values))
        inner, items = np.repeat(rows, lengths), list(chain.from_iterable(values))
        if not is_object:
            self._python(items, inner, (*place, ELEMENT), depth)
            return
        steps, codes = _coded_keys(items, lengths)
        members = np.fromiter(chain.from_iterable(map(dict.values, values)), object, len(items))
        for step, at in self._by_key(steps, codes, inner, place, depth):
            self._python(members[at].tolist(), inner[at], (*place, step), depth + 1)

    def _texts(self, texts: pa.Array, rows: Positions, place: Place, depth: int) -> None:
        self._keep(texts, rows, place, depth)
        data, offsets = text_bytes(texts)
        opens = _OPENS[data.take(offsets[:-1], mode="clip")] if len(data) else np.zeros(0, np.bool_)
        if opens.any() and len(place) < _MOST_STEPS:
            at = np.flatnonzero(opens & _CLOSES[data.take(offsets[1:] - 1, mode="clip")])
            listed = take(texts, at).to_pylist()
            parsed = {text: parse_json(text) for text in set(listed)}
            at = at[np.array([type(parsed[text]) in (dict, list) for text in listed], np.bool_)]
            held = [value for text in listed if type(value := parsed[text]) in (dict, list)]
            self._python(held, rows[at], (*place, QUOTED), depth)

    def _follows(self, step: str, depth: int) -> bool:
        if depth >= len(self._steps):
            return True
        wanted = self._steps[depth]
        return step[1:] == wanted or (step[0] == KEY and step[1:].lower() == wanted.lower())

    def _by_key(
        self, steps: list[str], codes: NDArray[Any], rows: Positions, place: Place, depth: int
    ) -> Iterator[tuple[str, NDArray[np.intp]]]:
        """Yield each step to take, and which members of some objects lie under it."""
        if depth < len(self._steps):
            for code, step in enumerate(steps):
                if self._follows(step, depth):
                    yield step, np.flatnonzero(codes == code)
            return
        named = self._named.setdefault(place, set()) if self._limits else set(steps)
        for step in steps if not named.issuperset(steps) else ():
            assert self._limits is not None
            if step not in named and self._room > 0 and len(named) < self._limits.named_keys:
                named.add(step)
                self._room -= 1
        if not named.issuperset(steps):
            own = np.array([step in named for step in steps])
            at = np.flatnonzero(~own[codes])
            keys = take(text_array([step[1:] for step in steps], pa.string()), codes[at])
            self._keep(keys, rows[at], (*place, POOLED_KEYS), depth)
            steps = [*(step for step in steps if step in named), POOLED]
            codes = np.where(own, np.cumsum(own) - 1, len(steps) - 1)[codes]
        yield from zip(steps, _groups(codes, len(steps)), strict=True)


def _json_text(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except RecursionError:  # It only just parsed. The row itself still has it.
        return b""


def _stretches(texts: pa.Array) -> Iterator[tuple[int, int]]:
    offsets, start = text_bytes(texts)[1].astype(np.int64), 0
    while start < len(texts):
        stop = min(len(texts), int(offsets.searchsorted(offsets[start] + _BYTES_AT_ONCE)))
        yield start, stop
        start = stop


def _groups(codes: NDArray[Any], count: int) -> list[NDArray[np.intp]]:
    """Return, for each code below `count`, the rising places that have it."""
    order = np.argsort(codes.astype(np.uint16) if count < 1 << 16 else codes, kind="stable")
    stops = np.bincount(codes, minlength=count).cumsum().tolist()
    return [order[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]


def _coded_keys(keys: list[str], lengths: NDArray[np.intp]) -> tuple[list[str], NDArray[Any]]:
    """Number the keys of objects of some lengths. Return the steps, and each key's number."""
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    codes = np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys))
    steps, folded = [KEY + key for key in numbers], [key.lower() for key in numbers]
    if len(set(folded)) < len(folded):  # Some keys differ only in case, maybe in one object.
        firsts = {key: number for number, key in enumerate(folded)}
        classes = np.array([firsts[key] for key in folded])
        members = np.flatnonzero(np.bincount(classes)[classes][codes] > 1)
        owners = lengths.cumsum().searchsorted(members, "right")
        pairs = owners * len(steps) + classes[codes[members]]
        _, pair_of, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        shared = members[counts[pair_of] > 1]
        twins, renumbered = np.unique(codes[shared], return_inverse=True)
        codes[shared] = len(steps) + renumbered
        steps += [EXACT_KEY + steps[number][1:] for number in twins.tolist()]
    return steps, codes


def _scalars(values: list[Any]) -> Iterator[tuple[pa.Array, NDArray[np.intp] | slice]]:
    """Turn Python's nulls, booleans or numbers, all of one type, into arrays, with their places."""
    kind, every = type(values[0]), slice(None)
    if values[0] is None:
        yield pa.nulls(len(values)), every
    elif kind is bool:
        yield boolean_array(np.array(values, np.bool_)), every
    elif kind is float:
        yield from_numpy(np.array(values, np.float64), pa.float64()), every
    elif min(values) >= -(2**63) and max(values) < 2**63:
        yield from_numpy(np.array(values, np.int64), pa.int64()), every
    else:
        sizes = np.array([(not -(2**63) <= n < 2**63) + (abs(n) >= 10**38) for n in values])
        small, large, huge = _groups(sizes, 3)
        yield from_integers([values[at] for at in small], pa.int64()), small
        yield from_integers([values[at] for at in large], BIG_INTEGER), large
        yield from_numpy(np.array([to_float(values[at]) for at in huge]), pa.float64()), huge
