"""One table at one version: its manifest, its tally, its slabs, and readers of its streams."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import TypeVar

import msgspec
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS
from index.format import ranges
from index.format.catalog import Catalog
from index.format.ids import Buckets, add_to, inside, without
from index.format.lazy import lazy
from index.format.legacy.manifests import from_format1, from_format2, old_slabs
from index.format.legacy.rows import old_fragments
from index.format.limits import table_limits
from index.format.manifest import Manifest, Tally
from index.format.marks import DELETED, Marks
from index.format.ranges import Ranges
from index.format.records import Keeper, Records, Span
from index.format.rows import FragmentSource, FreshRows, RowReader, fresh_rows
from index.format.slabs import ROWS, STORED, Slab, decode_summary
from index.format.streams import CODECS, LATEST, Role, Streams, find_table, tables_in
from index.format.waves import in_waves
from index.scan import BitmapKey
from persist import BlobMeta, CorruptionError, NotFoundError
from persist.bulk import Fetcher, Handle, Lookup, Part, Task, arrangement_of, unpack

_T = TypeVar("_T")
_R = TypeVar("_R")

MANIFEST_KEY, TALLY_KEY = b"manifest", b"tally"
NOT_CREATED = -1  # The id of a table whose first commit is still to come.
_DECODED_GROWTH = 40  # A record takes up to this many times its stored size in memory.

_decode_manifest = msgspec.msgpack.Decoder(Manifest).decode
_decode_tally = msgspec.msgpack.Decoder(Tally).decode


class TableVersion:
    """A table in one state of the store. It never changes.

    `near` is another version of the same table. What has been decoded of it is reused.
    """

    manifest: Manifest
    tally: Tally
    _near_catalog: Catalog | None

    def __init__(
        self, handle: Handle, streams: Streams, meta: BlobMeta, near: "TableVersion | None" = None
    ) -> None:
        self.handle, self.streams, self.meta = handle, streams, meta
        self.name, self.limits = streams.name, table_limits(handle.limits)
        self._records: dict[str, object] = {}
        self._near_catalog = None if near is None else vars(near).get("catalog", near._near_catalog)
        known = near._records if near else {}
        if "catalog" in streams.by_role:
            # Each write replaced the one record, so the newest part has it.
            self.manifest, self.tally = self._record(self.parts("catalog")[-1], from_format1, known)
        elif streams.id == NOT_CREATED:
            self.manifest, self.tally = (near.manifest if near else Manifest()), Tally()
        else:
            manifest, tally = self.parts("manifest")
            decode = from_format2 if self.is_of_older_format else _decode_manifest
            self.manifest = self._record(manifest, decode, known)
            self.tally = self._record(tally, _decode_tally, known)

    def at(self, meta: BlobMeta) -> "TableVersion":
        """Return the same table in another state."""
        if meta is self.meta:
            return self
        streams: Streams | None = self.streams
        if meta.id_mapping is not self.meta.id_mapping and self.streams.id != NOT_CREATED:
            streams = tables_in(meta).get(self.streams.id)
        if streams is None:
            raise NotFoundError(f"the table {self.name!r} has been dropped")
        return TableVersion(self.handle, streams, meta, self)

    def under(self, manifest: Manifest) -> "TableVersion":
        """Return this version with another manifest, such as the draft of a change."""
        other = copy(self)
        other.manifest = manifest
        return other

    def with_only(self, slabs: list[Slab], parts: list[Part]) -> "TableVersion":
        """Return this version with just some slabs that have been uploaded and not committed."""
        other = TableVersion(self.handle, self.streams, self.meta, self)
        other.manifest, other.tally = self.manifest, Tally(self.tally.next_id)
        # They are safe from `gc` for as long as the version of their first upload is.
        other.seqno_read = min([self.meta.seqno, *(p.staged for p in parts if p.inline is None)])
        other.catalog = Catalog(slabs, parts)
        return other

    def existed_at(self, meta: BlobMeta) -> bool:
        return self.streams.id < len(meta.id_mapping) + len(meta.graveyard)

    @property
    def is_of_older_format(self) -> bool:
        return "summaries" not in self.streams.by_role

    @property
    def members(self) -> range:
        return range(self.tally.next_id)

    def parts(self, role: Role) -> list[Part]:
        stream = self.streams.by_role.get(role)
        return [] if stream is None else list(arrangement_of(self.meta, stream.id).parts())

    def reader(self, role: Role) -> Lookup:
        stream = self.streams.by_role.get(role)
        if stream is None:
            return self.handle.reader_of((), LATEST, self.meta.seqno)
        return self.handle.reader(self.meta, stream.id, CODECS.get(role, LATEST))

    @lazy
    def seqno_read(self) -> int:
        return self.meta.seqno

    @lazy
    def catalog(self) -> Catalog:
        """The slabs of the settled rows."""
        if self.is_of_older_format:
            return Catalog(old_slabs(self.tally), [])
        ids = [self.streams.by_role[role].id for role in ("summaries", "slabs")]
        source = [arrangement_of(self.meta, each) for each in ids]
        if (near := self._near_catalog) and near.is_made_from(source):
            return near
        summaries = [self._record(part, decode_summary, {}) for part in self.parts("summaries")]
        return Catalog([slab for each in summaries for slab in each], self.parts("slabs"), source)

    @lazy
    def fresh_slabs(self) -> dict[int, Slab]:
        fresh = self.tally.fresh
        each = (
            (n, ranges.within(fresh, n, BUCKET_BITS)) for n in ranges.groups(fresh, BUCKET_BITS)
        )
        return {bucket: Slab(spans, rows=ranges.size(spans)) for bucket, spans in each}

    def slabs_in(self, members: range | None = None) -> list[Slab]:
        """Return the slabs, fresh rows too, that reach into some ids, by bucket."""
        members = self.members if members is None else members
        found = self.catalog.slabs_in(members)
        if fresh := [s for s in self.fresh_slabs.values() if ranges.overlap(s.members, members)]:
            return sorted(found + fresh, key=lambda slab: slab.bucket)
        return found

    def pieces(self, bucket: int, bitmap: BitMap) -> Iterator[tuple[Slab, BitMap]]:
        """Cut positions of stored rows into stretches that each lie in one slab, in order."""
        slabs = self.slabs_in(range(bucket << BUCKET_BITS, (bucket + 1) << BUCKET_BITS))
        for span, at in sorted((span, at) for at, s in enumerate(slabs) for span in s.spans):
            if own := inside(bitmap, bucket, (span,)):
                yield slabs[at], own

    @lazy
    def fetcher(self) -> Fetcher:
        return self.handle.reader_of((), LATEST, self.seqno_read).fetcher

    def in_waves(self, work: Callable[[_T], _R], items: Sequence[_T]) -> list[_R]:
        return in_waves(work, items, self.fetcher, self.handle.cache.capacity)

    def records(self, slab: Slab, keeper: Keeper) -> Records:
        return Records(slab.id, self.catalog.parts_of(slab), self.fetcher, keeper)

    @lazy
    def marks(self) -> Marks:
        return Marks(self.reader("postings"), self.handle.cache)

    @lazy
    def fresh(self) -> FreshRows:
        return fresh_rows(self.handle, self.parts("fresh") if self.tally.fresh else [])

    @property
    def rows(self) -> RowReader:
        return RowReader(self._sources, self.in_waves)

    def _sources(self, members: range) -> Iterator[tuple[int, int, FragmentSource | FreshRows]]:
        for slab in self.slabs_in(members):
            source = self.source_of(slab)
            yield from ((start, stop, source) for start, stop in slab.spans)

    def source_of(self, slab: Slab) -> FragmentSource | FreshRows:
        cache = self.handle.cache
        if slab.id:
            records = self.records(slab, Keeper(cache))

            def find(spans: Sequence[Span]) -> Iterator[tuple[bytes, memoryview]]:
                return records.find([(ROWS + start, ROWS + stop) for start, stop in spans])

            return FragmentSource(find, slab.id, cache, {})
        if slab is self.fresh_slabs.get(slab.bucket):
            return self.fresh
        return old_fragments(self.reader("rows"), cache, self.manifest.format1)

    def stored_in(self, slab: Slab) -> BitMap:
        """Return the positions of a slab's rows, deleted or not."""
        if slab.rows == len(slab.positions):
            return slab.positions
        if not slab.id:
            return self.marks.in_bucket(BitmapKey.EXISTS, slab.bucket) & slab.positions
        records = self.records(slab, Keeper(self.handle.cache))
        return records.get_all([STORED], decode_bitmap)[0]

    def stored(self, ids: Ranges = ranges.EVERY_ID) -> Buckets:
        """Return those of the ids that have a row, deleted or not."""
        found: Buckets = {}
        for slab in self.slabs_in(range(ids[0][0], ids[-1][1])) if ids else ():
            if ranges.common(slab.spans, ids):
                add_to(found, slab.bucket, inside(self.stored_in(slab), slab.bucket, ids))
        return found

    def deleted(self, ids: Ranges = ranges.EVERY_ID) -> Buckets:
        if not self.tally.deleted:
            return {}
        return self.marks.among(DELETED, ranges.common(self.tally.landed, ids))

    @contextmanager
    def fetching_marks(self, slabs: Iterable[Slab]) -> Iterator[None]:
        """Fetch the marks of deletion in some slabs on another thread, while the block runs."""
        segments = sorted({slab.segment for slab in slabs}) if self.tally.deleted else []
        task = Task(partial(self.marks.prefetch, DELETED, segments)) if segments else None
        yield
        if task is not None:
            task.result()

    def deleted_in(self, bucket: int) -> BitMap:
        return self.marks.in_bucket(DELETED, bucket) if self.tally.deleted else BitMap()

    def live(self, ids: Ranges = ranges.EVERY_ID) -> Buckets:
        """Return those of the ids whose rows queries see."""
        return without(self.stored(ids), self.deleted(ids))

    def _record(
        self, part: Part, decode: Callable[[memoryview], _T], known: dict[str, object]
    ) -> _T:
        """Decode the one record in an inline part, unless it is in `known` or the cache."""
        cache, name = self.handle.cache, ("record", part.key)
        record = known.get(part.key) or cache.get(name)
        if record is None:
            reader = self.handle.reader_of([part], LATEST, self.meta.seqno)
            try:
                ((_, values),) = reader.values(b"", None)
                record = decode(values[-1])
            except (ValueError, LookupError, msgspec.MsgspecError) as error:
                raise CorruptionError(
                    f"the manifest of {self.name!r} is not valid: {error}"
                ) from error
            cache.put(name, record, _DECODED_GROWTH * part.size)
        self._records[part.key] = record
        return record  # type: ignore[return-value]


def find_version(handle: Handle, name: str) -> TableVersion | None:
    """Return the current version of the table with this name, if there is one."""
    meta = handle.current()
    streams = find_table(meta, name)
    return None if streams is None else TableVersion(handle, streams, meta)


def decode_bitmap(data: memoryview) -> tuple[BitMap, int]:
    raw = bytes(unpack(data))
    return BitMap.deserialize(raw), len(raw) + 500
