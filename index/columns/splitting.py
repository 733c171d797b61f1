"""Splitting a column into its leaves.

It goes down one level at a time, with all the rows and all the keys of that level together. So the
work for each value is done in C, and JSON is parsed once, whatever the number of paths in it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from index.bitmap.posting import Positions
from index.columns.leaves import ELEMENT, EXACT_KEY, KEY, POOLED, POOLED_KEYS, QUOTED, Leaves
from index.columns.places import Naming, Numbers, Places, key_steps
from index.filters.arrays import boolean_array, list_lengths, text_bytes
from index.filters.constants import to_float
from index.values import LOOSE, convert, is_json, is_text
from index.values.buffers import from_integers, from_numpy, raw_values, text_array, valid
from index.values.json_text import parse_all, parse_json
from index.values.members import Members, grouped
from index.values.readings import BIG_INTEGER
from index.values.types import LIST, OBJECT, elements, is_list
from persist.bulk import take

_MOST_STEPS = 128  # What nests deeper is one leaf, of JSON text.
_BYTES_AT_ONCE = 1 << 19  # Of JSON. Its Python objects take about ten times as much.
_MOST_UNSORTED = 1 << 20  # This many leaves are put with those of their own places at a time.
_KINDS = {kind: code for code, kind in enumerate((str, int, float, bool, type(None), dict, list))}
_OPENS, _CLOSES = (np.isin(np.arange(256), list(each)) for each in (b"{[ \t\r\n", b"}] \t\r\n"))


class _At(NamedTuple):
    """Where some values lie: the row and the place of each. The places are all equally deep."""

    rows: Positions
    places: Numbers
    depth: int = 0  # Their keys.
    length: int = 0  # All their steps.

    def only(self, chosen: NDArray[Any] | slice) -> "_At":
        return _At(self.rows[chosen], self.places[chosen], self.depth, self.length)

    def repeated(self, counts: NDArray[Any]) -> "_At":
        return _At(self.rows.repeat(counts), self.places.repeat(counts), self.depth, self.length)

    def down(self, places: Numbers, is_key: bool) -> "_At":
        return _At(self.rows, places, self.depth + is_key, self.length + 1)


class Splitter:
    """Collects the leaves of one column's values.

    Given `steps`, it keeps only those that the path reaches and, with `below`, all under those.
    `naming` says which keys get places of their own, and the others are pooled. With `as_text`, an
    object that the path reaches is a leaf of JSON text.
    """

    def __init__(
        self,
        naming: Naming,
        steps: Sequence[str] = (),
        below: bool = True,
        as_text: bool = False,
    ) -> None:
        self._steps, self._below, self._as_text = steps, below, as_text
        self._places = Places(naming)
        # By place and type, and those of several places by type alone.
        self._found: dict[tuple[int, int], list[tuple[Positions, pa.Array]]] = defaultdict(list)
        self._unsorted: dict[str, list[tuple[Numbers, Positions, pa.Array]]] = defaultdict(list)
        self._unsorted_count = 0

    def add(self, column: pa.Array, rows: Positions) -> "Splitter":
        """Take a column's values in some rows, which must come after all that it has had."""
        self._arrow(column, _At(rows, np.zeros(len(rows), np.int32)))
        return self

    def add_parsed(self, values: list[Any], rows: Positions) -> "Splitter":
        """Take values of JSON that have been parsed already."""
        self._python(values, _At(rows, np.zeros(len(rows), np.int32)))
        return self

    def leaves(self) -> Iterator[Leaves]:
        """Yield what it has collected, in the order in which it met the places, and let go."""
        self._sort()
        for key in sorted(self._found):
            place = self._places.listed[key[0]]
            rows, values = zip(*self._found.pop(key), strict=True)
            if len(rows) == 1:
                yield Leaves(place, rows[0], values[0])
                continue
            found = Leaves(place, np.concatenate(rows), pa.concat_arrays(values))
            if (found.rows[1:] < found.rows[:-1]).any():
                order = np.argsort(found.rows, kind="stable")
                found = Leaves(place, found.rows[order], take(found.values, order))
            yield found

    def _keep(self, values: pa.Array, at: _At) -> None:
        if at.depth < len(self._steps) or not len(values):
            return
        if (at.places == at.places[0]).all():
            self._found[int(at.places[0]), values.type.id].append((at.rows, values))
            return
        self._unsorted[str(values.type)].append((at.places, at.rows, values))
        self._unsorted_count += len(values)
        if self._unsorted_count > _MOST_UNSORTED:
            self._sort()

    def _sort(self) -> None:
        while self._unsorted:
            places, all_rows, arrays = zip(*self._unsorted.popitem()[1], strict=True)
            order, spans = grouped(np.concatenate(places))
            rows, values = np.concatenate(all_rows)[order], take(pa.concat_arrays(arrays), order)
            for place, span in spans:
                self._found[place, values.type.id].append((rows[span], values[span]))
        self._unsorted_count = 0

    def _under(self, at: _At, step: str) -> _At:
        return at.down(self._places.under(at.places, step), step not in (ELEMENT, QUOTED))

    def _goes_into_objects(self, at: _At) -> bool:
        return self._below or at.depth < len(self._steps)

    def _is_wanted_as_text(self, at: _At) -> bool:
        return self._as_text and at.depth == len(self._steps)

    def _arrow(self, array: pa.Array, at: _At) -> None:
        kind = array.type
        if array.null_count == len(array):
            return
        if array.null_count or pa.types.is_union(kind):
            present = valid(array)
            array, at = array.filter(boolean_array(present)), at.only(present)
        if kind == LOOSE or is_json(kind):
            texts = convert(array, LOOSE).storage
            for span in _stretches(texts):
                self._python(parse_all(texts[span]), at.only(span))
        elif is_text(kind):
            self._texts(array.cast(pa.string()), at)
        elif is_list(kind):
            self._keep(pa.nulls(len(array), LIST), at)
            self._arrow(elements(array), self._under(at, ELEMENT).repeated(list_lengths(array)))
        elif not (pa.types.is_struct(kind) or pa.types.is_map(kind)):
            self._keep(array, at)
        elif self._is_wanted_as_text(at):
            self._keep(convert(array, pa.string()), at)
        else:
            self._keep(pa.nulls(len(array), OBJECT), at)
            if self._goes_into_objects(at):
                (self._map if pa.types.is_map(kind) else self._struct)(array, at)

    def _struct(self, array: pa.Array, at: _At) -> None:
        twins: dict[str, list[tuple[str, pa.Array]]] = {}
        for number, name in enumerate(array.type.names):
            if self._follows(KEY + name, at):
                twins.setdefault(name.lower(), []).append((name, array.field(number)))
        for fields in twins.values():
            is_shared = np.sum([valid(child) for _, child in fields], axis=0) > 1
            for name, child in fields:
                for mark, is_own in ((KEY, ~is_shared), (EXACT_KEY, is_shared)):
                    if (own := is_own & valid(child)).any() and self._follows(mark + name, at):
                        picked = child if own.all() else child.filter(boolean_array(own))
                        where = at if own.all() else at.only(own)
                        self._arrow(picked, self._under(where, mark + name))

    def _map(self, array: pa.Array, at: _At) -> None:
        lists = array.view(pa.list_(array.type.field(0)))
        keys, items = elements(lists).flatten()
        at = at.repeated(list_lengths(lists))
        if items.null_count:  # A null is no leaf, and so its key needs no place.
            at = at.only(present := valid(items))
            keys, items = (each.filter(boolean_array(present)) for each in (keys, items))
        try:
            coded = pc.dictionary_encode(keys.cast(pa.string()))
        except pa.ArrowException:  # No path can name a key that is not text.
            return
        steps = [EXACT_KEY + key for key in coded.dictionary.to_pylist()]
        chosen, at = self._members(steps, raw_values(coded.indices, "i4"), at)
        self._arrow(items if chosen is None else take(items, chosen), at)

    def _python(self, values: list[Any], at: _At, is_quoted: bool = False) -> None:
        kinds = bytes(map(_KINDS.__getitem__, map(type, values)))
        if not kinds or kinds.count(kinds[0]) == len(kinds):
            groups = [(values, at)] if values else []
        else:
            order, spans = grouped(np.frombuffer(kinds, np.uint8))
            ordered = np.fromiter(values, object, len(values))[order]
            groups = [(ordered[span].tolist(), at.only(order[span])) for _, span in spans]
        for own, own_at in groups:
            if type(own[0]) in (dict, list):
                self._containers(own, own_at, is_quoted)
            elif type(own[0]) is str:
                self._texts(text_array(own, pa.string()), own_at)
            elif at.depth >= len(self._steps):
                for array, chosen in _scalars(own):
                    self._keep(array, own_at.only(chosen))

    def _containers(self, values: list[Any], at: _At, is_quoted: bool) -> None:
        """Go into objects, or into lists. The string that holds one is the leaf in its place."""
        is_object = type(values[0]) is dict
        if at.length >= _MOST_STEPS or (is_object and self._is_wanted_as_text(at)):
            if not is_quoted:
                self._keep(text_array(map(_json_text, values), pa.string()), at)
            return
        if not is_quoted:
            self._keep(pa.nulls(len(values), OBJECT if is_object else LIST), at)
        if is_object and not self._goes_into_objects(at):
            return
        lengths = np.fromiter(map(len, values), np.intp, len(values))
        if not is_object:
            items = list(chain.from_iterable(values))
            self._python(items, self._under(at, ELEMENT).repeated(lengths))
            return
        members = Members()
        items = list(members.add(values))
        chosen, at = self._members(*key_steps(members, lengths), at.repeated(lengths))
        self._python(items if chosen is None else [items[n] for n in chosen.tolist()], at)

    def _texts(self, texts: pa.Array, at: _At) -> None:
        self._keep(texts, at)
        data, offsets = text_bytes(texts)
        opens = _OPENS[data.take(offsets[:-1], mode="clip")] if len(data) else np.zeros(0, np.bool_)
        if opens.any() and at.length < _MOST_STEPS:
            may = np.flatnonzero(opens & _CLOSES[data.take(offsets[1:] - 1, mode="clip")])
            for span in _stretches(some := take(texts, may)):
                listed = some[span].to_pylist()
                parsed = {text: parse_json(text) for text in set(listed)}
                holds = np.array([type(parsed[text]) in (dict, list) for text in listed], np.bool_)
                held = [value for text in listed if type(value := parsed[text]) in (dict, list)]
                self._python(held, self._under(at.only(may[span][holds]), QUOTED), is_quoted=True)

    def _follows(self, step: str, at: _At) -> bool:
        if at.depth >= len(self._steps):
            return True
        wanted = self._steps[at.depth]
        return step[1:] == wanted or (step[0] == KEY and step[1:].lower() == wanted.lower())

    def _members(
        self, steps: list[str], codes: NDArray[Any], at: _At
    ) -> tuple[NDArray[np.intp] | None, _At]:
        """Return which members of some objects to go into, or None for all, and where those lie."""
        chosen = None
        if at.depth < len(self._steps):
            is_followed = np.array([self._follows(step, at) for step in steps], np.bool_)
            chosen = np.flatnonzero(is_followed[codes])
            codes, at = codes[chosen], at.only(chosen)
        places = self._places.under_keys(at.places, steps, codes, may_pool=chosen is None)
        if len(pooled := np.flatnonzero(places < 0)):
            keys = take(text_array([step[1:] for step in steps], pa.string()), codes[pooled])
            self._keep(keys, self._under(at.only(pooled), POOLED_KEYS))
            places[pooled] = self._places.under(at.places[pooled], POOLED)
        return chosen, at.down(places, is_key=True)


def _json_text(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except RecursionError:  # It only just parsed. The row itself still has it.
        return b""


def _stretches(texts: pa.Array) -> Iterator[slice]:
    offsets, start = text_bytes(texts)[1].astype(np.int64), 0
    while start < len(texts):
        stop = min(len(texts), int(offsets.searchsorted(offsets[start] + _BYTES_AT_ONCE)))
        yield slice(start, stop)
        start = stop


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
        small, large, huge = (np.flatnonzero(sizes == size) for size in range(3))
        yield from_integers([values[at] for at in small], pa.int64()), small
        yield from_integers([values[at] for at in large], BIG_INTEGER), large
        yield from_numpy(np.array([to_float(values[at]) for at in huge]), pa.float64()), huge
