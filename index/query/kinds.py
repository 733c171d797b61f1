"""Finding which kinds of value a path holds, and from that, as what a result takes them.

The schema settles this for most paths. For one in JSON text, all the table's live rows do.
"""

import difflib
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from index.columns.lanes import Lane
from index.columns.leaves import ELEMENT, steps_of
from index.errors import QueryError
from index.filters import Path, paths_of, quote_name
from index.filters.conditions import PastFloats
from index.filters.paths import View, innermost
from index.format.ids import ids_in, less
from index.format.lazy import lazy
from index.format.slabs import Slab
from index.indexes.slab import SlabIndex
from index.query.fetch import batches_of
from index.query.matcher import Matcher
from index.values import is_keyed, is_number, is_text, show_type
from index.values.display import printable
from index.values.readings import BIG_INTEGER
from index.values.times import TIME_TYPE, read_times
from index.values.types import LIST, OBJECT, is_list

_SLABS_AT_ONCE = 512
_MOST_NOTED = 8
_MOST_COMPARED = 5000


class Kind(NamedTuple):
    type: pa.DataType
    is_several: bool  # A row may have more than one.
    is_time: bool  # They are text, and all of them spell times.


def kinds_at(matcher: Matcher, path: Path) -> Iterator[Kind]:
    """Yield the kinds of a path's values in each slab, the newest first, reading as it goes."""
    slabs = matcher.version.slabs_in()[::-1]
    yield from (kind for slab in slabs[:1] for kind in _in_slab(matcher, slab, path))
    for at in range(1, len(slabs), _SLABS_AT_ONCE):
        some = slabs[at : at + _SLABS_AT_ONCE]
        for own in matcher.version.in_waves(lambda slab: _in_slab(matcher, slab, path), some):
            yield from own


def _in_slab(matcher: Matcher, slab: Slab, path: Path) -> list[Kind]:
    matcher.context.check()
    version, index = matcher.version, matcher.index_of(slab)
    deleted, lanes, found = version.deleted_in(slab.bucket), index.lanes(path), []
    unread = index.stored if lanes is None else index.unnamed(path)
    for lane in lanes or ():
        if not deleted or less(lane.rows, deleted):
            times = index.spelled(lane) if is_text(lane.type) else None
            is_time = times is not None and times.head.count == lane.head.count
            if is_text(lane.type) and not is_time and deleted.intersect(lane.rows):
                # Text that is no time may be in deleted rows alone. Mostly one row rules that out.
                unread = unread | less(lane.rows, deleted)
            else:
                found.append(Kind(lane.type, lane.head.has_several, is_time))
    ids = ids_in(slab.bucket, less(unread, deleted))
    for some in (ids[:1], ids[1:]):
        for batch in batches_of(version, some, [path], keep=len(some) < 2):
            matcher.context.check()
            for place, _, values in batch.leaves(path):
                is_time = is_text(values.type) and not read_times(values).null_count
                found.append(Kind(values.type, ELEMENT in place, is_time))
        if lanes is not None and not slab.pooled and any(_is_plain_text(each) for each in found):
            break
    return [each for each in found if not pa.types.is_null(each.type)]


def _is_plain_text(kind: Kind) -> bool:
    return is_text(kind.type) and not kind.is_time


class Holds:
    """What one path holds, and the views of it that each use takes."""

    def __init__(self, matcher: Matcher, path: Path, verb: str) -> None:
        """`verb` says what the caller wants of the values, for an error."""
        self._matcher, self.path, self._type = matcher, path, innermost(path.type)
        self._kinds = set(kinds_at(matcher, path)) if path.view else None
        matcher.context.open_paths.add(path)
        if self._kinds is None:
            _check_comparable(path, verb)
            self._types, self.is_several = {self._type} - {pa.null()}, is_list(path.type)
        else:
            self._types = {kind.type for kind in self._kinds} - {LIST}
            self.is_several = any(kind.is_several or kind.type == LIST for kind in self._kinds)

    @property
    def is_empty(self) -> bool:
        return not self._types

    def _as(self, view: View, kind: pa.DataType) -> Path:
        return replace(self.path, view=view, type=pa.list_(kind) if self.is_several else kind)

    @property
    def numbers(self) -> Path | None:
        """Its numbers alone, if it has any."""
        if not (kinds := set(filter(is_number, self._types))):
            return None
        if not self.path.view:
            return self.values
        if any(map(pa.types.is_floating, kinds)):
            return self._as("number", pa.float64())
        if all(pa.types.is_integer(kind) and kind != pa.uint64() for kind in kinds):
            return self._as("number", pa.int64())
        scale = max(getattr(kind, "scale", 0) for kind in kinds)
        return self._as("number", pa.decimal256(76, scale) if scale > 0 else BIG_INTEGER)

    @lazy
    def _floats_round(self) -> bool:
        """Whether it has floats, and also integers that are too large to be floats."""
        kinds = filter(is_number, self._types)
        if {pa.types.is_floating(kind) for kind in kinds} != {True, False}:
            return False
        version, context = self._matcher.version, self._matcher.context.again(budgeted=False)
        return Matcher(version, PastFloats(self.path), context).count() > 0

    @property
    def is_mixed(self) -> bool:
        """Whether it has numbers, but only text can hold all its values."""
        return self.others is not None or self._floats_round

    @property
    def others(self) -> Path | None:
        """As text, all that is not a number, if it has such values beside numbers."""
        has_both = self.numbers is not None and not all(map(is_number, self._types))
        return self._as("other", pa.string()) if has_both else None

    @property
    def values(self) -> Path:
        """All its values, in one type."""
        if not self.path.view:
            return self._as("each", self._type) if self.is_several else self.path
        if (numbers := self.numbers) is not None and not self.is_mixed:
            return numbers
        if self._types == {pa.bool_()}:
            return self._as("boolean", pa.bool_())
        return self._as("text", pa.string())

    @property
    def times(self) -> Path:
        """Those of its values that read as times."""
        return self._as("time", TIME_TYPE)

    @property
    def is_event_time(self) -> bool:
        own = self._matcher.version.manifest.time_path
        return own is not None and own.name.lower() == self.path.name.lower()

    @property
    def spells_times(self) -> bool:
        """Whether it holds text, and nothing else but text that spells times."""
        if not self._types or not all(map(is_text, self._types)):
            return False
        kinds = kinds_at(self._matcher, self.path) if self._kinds is None else self._kinds
        texts = (kind.is_time for kind in kinds if is_text(kind.type))
        return next(texts, False) and all(texts)

    @property
    def ordered(self) -> list[Path]:
        """Its values in the views by which they are ordered, one after the other."""
        if self.is_event_time and any(map(is_text, self._types)):
            return [self.times]
        if (numbers := self.numbers) is not None:
            return [numbers] if (others := self.others) is None else [numbers, others]
        return [self.times if self.spells_times else self.values]

    @property
    def sort_keys(self) -> list[Path]:
        """As `ordered`, with no number rounded. They serve to order rows, and not to be shown."""
        first, *rest = self.ordered
        is_rounded = first.view == "number" and self._floats_round
        return [self._as("key", pa.large_binary()) if is_rounded else first, *rest]


def for_result(matcher: Matcher, path: Path) -> Path:
    """Return a path with the type that it has as a column of a result."""
    if not (path.view and path.steps) or is_list(path.type):
        return path
    holds = Holds(matcher, path, "show")
    return path if holds.is_several or holds.values.view == "text" else holds.values


def _check_comparable(path: Path, verb: str) -> None:
    kind = innermost(path.type)
    if is_keyed(kind) or pa.types.is_null(kind):
        return
    advice = "Use a column or a path of numbers, times, text or booleans"
    if pa.types.is_struct(kind) and kind != OBJECT:
        advice = f"Name one of its fields, such as {path}.{kind.field(0).name}"
    raise QueryError(f"cannot {verb} {path}, whose type is {show_type(path.type)}. {advice}")


def notes_on(matcher: Matcher) -> list[str]:
    """Return a query's notes, with one for each path that it names and no row has."""
    context = matcher.context
    paths = paths_of(matcher.plan.where) | context.open_paths
    named = {path for path in paths if path.steps and (path.view or pa.types.is_null(path.type))}
    notes = (_absence(matcher, path) for path in sorted(named, key=str)[:_MOST_NOTED])
    return [*context.notes, *filter(None, notes)]


def _has_lane(index: SlabIndex, path: Path) -> bool:
    lanes = [lane for lane in index.lanes(path) or () if not pa.types.is_null(lane.type)]
    return bool(_with_live_rows(index, lanes))


def _with_live_rows(index: SlabIndex, lanes: list[Lane]) -> list[Lane]:
    if not lanes or not (deleted := index.version.deleted_in(index.slab.bucket)):
        return lanes
    index.records.expect([name for lane in lanes for name in lane.names(())])
    return [lane for lane in lanes if not lane.rows.issubset(deleted)]


def _absence(matcher: Matcher, path: Path) -> str | None:
    version = matcher.version
    slabs = version.slabs_in()
    if any(_has_lane(index, path) for index in matcher.opened()) or any(
        not (slab.id or slab.rows) for slab in slabs
    ):
        return None  # Rows of an older format would all have to be read.
    if next(kinds_at(matcher, path), None) is not None:
        return None
    field = version.manifest.by_name[path.column]
    known: dict[str, str] = {}
    for slab in [each for each in slabs if each.id][-4:]:
        index = matcher.index_of(slab)
        lanes = [index.lane(head) for head in index.directory.heads if head.field == field.id]
        for steps in {steps_of(lane.head.place) for lane in _with_live_rows(index, lanes)}:
            if steps and len(known) < _MOST_COMPARED:
                known[".".join(steps).lower()] = quote_name(replace(path, steps=steps))
    wanted = ".".join(path.steps).lower()
    nearest = [name for name in sorted(known) if name.endswith(f".{wanted}")][:3]
    nearest = nearest or difflib.get_close_matches(wanted, known, cutoff=0.5)
    advice = f". The nearest paths are {', '.join(known[n] for n in nearest)}" if nearest else ""
    return printable(f"no row has {path}, so it is null{advice}")
