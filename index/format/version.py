"""One table at one version: its manifest, its tally, and readers of its streams."""

from collections.abc import Callable
from copy import copy
from typing import TypeVar

import msgspec

from index.format import ranges
from index.format.ids import Buckets, add_to, from_ranges, without
from index.format.lazy import lazy
from index.format.legacy.catalog import from_catalog
from index.format.limits import table_limits
from index.format.manifest import Manifest, Tally
from index.format.postings import DELETED, Postings
from index.format.ranges import Ranges
from index.format.rows import RowReader
from index.format.streams import CODECS, LATEST, Role, Streams, tables_in
from index.scan import BitmapKey
from persist import BlobMeta, CorruptionError, NotFoundError
from persist.bulk import Handle, Lookup, Part, arrangement_of

_T = TypeVar("_T")

MANIFEST_KEY, TALLY_KEY = b"manifest", b"tally"
NOT_CREATED = -1  # The id of a table whose first commit is still to come.

_DECODED_GROWTH = 40  # A record takes up to this many times its stored size in memory.
_decode_manifest = msgspec.msgpack.Decoder(Manifest).decode
_decode_tally = msgspec.msgpack.Decoder(Tally).decode


class TableVersion:
    """A table in one state of the store. It never changes.

    `near` is another version of the same table. Its decoded manifest and tally are reused if they
    are the same.
    """

    manifest: Manifest
    tally: Tally

    def __init__(
        self, handle: Handle, streams: Streams, meta: BlobMeta, near: "TableVersion | None" = None
    ) -> None:
        self.handle, self.streams, self.meta = handle, streams, meta
        self.name, self.limits = streams.name, table_limits(handle.limits)
        self._records: dict[str, object] = {}
        known = near._records if near else {}
        if "catalog" in streams.by_role:
            # Each write replaced the one record, so the newest part has it.
            self.manifest, self.tally = self._record(self.parts("catalog")[-1], from_catalog, known)
        elif streams.id == NOT_CREATED:
            self.manifest, self.tally = (near.manifest if near else Manifest()), Tally()
        else:
            manifest, tally = self.parts("manifest")
            self.manifest = self._record(manifest, _decode_manifest, known)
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

    def existed_at(self, meta: BlobMeta) -> bool:
        return self.streams.id < len(meta.id_mapping) + len(meta.graveyard)

    @property
    def members(self) -> range:
        return range(self.tally.next_id)

    def parts(self, role: Role) -> list[Part]:
        stream = self.streams.by_role.get(role)
        return [] if stream is None else list(arrangement_of(self.meta, stream.id).parts())

    def reader(self, role: Role) -> Lookup:
        stream = self.streams.by_role.get(role)
        if stream is None:
            return self.handle.reader_of((), CODECS[role], self.meta.seqno)
        return self.handle.reader(self.meta, stream.id, CODECS[role])

    @lazy
    def postings(self) -> Postings:
        return Postings(self.handle, self.reader("postings"), self.manifest.format1)

    @lazy
    def zones(self) -> Lookup:
        return self.reader("zones")

    @lazy
    def lanes(self) -> Lookup:
        return self.reader("lanes")

    @lazy
    def rows(self) -> RowReader:
        fresh = self.parts("fresh") if self.tally.fresh else []
        return RowReader(self.handle, self.reader("rows"), self.manifest.format1, fresh)

    def stored(self, ids: Ranges = ranges.EVERY_ID) -> Buckets:
        """Return those of the ids that have a row, deleted or not."""
        found = self.postings.among(BitmapKey.EXISTS, ranges.common(self.tally.settled, ids))
        for bucket, bitmap in from_ranges(ranges.common(self.tally.fresh, ids)).items():
            add_to(found, bucket, bitmap)
        return found

    def deleted(self, ids: Ranges = ranges.EVERY_ID) -> Buckets:
        if not self.tally.deleted:
            return {}
        return self.postings.among(DELETED, ranges.common(self.tally.landed, ids))

    def live(self, ids: Ranges = ranges.EVERY_ID) -> Buckets:
        """Return those of the ids whose rows queries see."""
        return without(self.stored(ids), self.deleted(ids))

    def _record(
        self, part: Part, decode: Callable[[memoryview], _T], known: dict[str, object]
    ) -> _T:
        """Decode the manifest, tally or catalog in a part, unless it is in `known` or the cache."""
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
