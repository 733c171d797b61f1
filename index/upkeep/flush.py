"""Flushing the fresh rows: storing those of many small appends as one slab, with its indexes."""

import logging
from collections.abc import Iterator

import pyarrow as pa
from msgspec.structs import replace

from index.format import ranges
from index.format.version import TableVersion
from index.write.builder import store_slabs
from index.write.commit import Apply, Edit, commit
from index.write.cutting import SlabRows
from persist.bulk import StaleError

_log = logging.getLogger("index")


def _is_full(version: TableVersion) -> bool:
    limits, parts = version.limits, version.parts("fresh")
    return (
        len(parts) >= limits.fresh_appends
        or sum(part.size for part in parts) >= limits.fresh_bytes
        or ranges.size(version.tally.fresh) >= limits.fresh_rows
    )


def has_passed_a_limit(version: TableVersion, edit: Edit) -> bool:
    """Say whether this very append took the fresh rows past a multiple of one of their limits.

    Only that append's writer flushes them, so that racing writers do not all do the same work. If
    it crashes, the writer that passes the next multiple flushes them.
    """
    parts, (own,) = version.parts("fresh"), edit.parts["fresh"]
    keys = [part.key for part in parts]
    if own.key not in keys:
        return False
    count, rows = keys.index(own.key) + 1, ranges.size(edit.tally.fresh)
    size = sum(part.size for part in parts[:count])
    own_rows = edit.tally.next_id - int.from_bytes(own.lower)
    limits = version.limits
    return (
        count % limits.fresh_appends == 0
        or size % limits.fresh_bytes < own.size
        or rows % limits.fresh_rows < own_rows
    )


def flush(version: TableVersion, only_if_due: bool = False) -> TableVersion:
    def prepare(version: TableVersion) -> Apply | None:
        parts, ids = version.parts("fresh"), version.tally.fresh
        if not parts or (only_if_due and not _is_full(version)):
            return None
        _log.debug("flushing %d fresh rows of %r", ranges.size(ids), version.name)
        stage = version.handle.stage(version.meta.seqno, inline=False)
        staged = store_slabs(stage, version.limits, _fresh_slabs(version))

        def apply_to(met: TableVersion) -> Edit:
            flushed_by_another = met.parts("fresh")[: len(parts)] != parts
            if flushed_by_another or met.tally.alters != version.tally.alters:
                raise StaleError
            tally = replace(met.tally, fresh=ranges.minus(met.tally.fresh, ids))
            return Edit(met.manifest, tally, added=staged, flushed=parts)

        return apply_to

    return commit(version, prepare).version


def _fresh_slabs(version: TableVersion) -> Iterator[SlabRows]:
    rows, manifest = version.fresh, version.manifest
    fields = [field for field in manifest.by_name.values() if rows.has_values(field)]
    table = pa.table(list(map(rows.column, fields)), [field.name for field in fields])
    for slab in version.fresh_slabs.values():
        start, stop = rows.ids.searchsorted([slab.members.start, slab.members.stop]).tolist()
        own = table.slice(start, stop - start)
        yield SlabRows(manifest, fields, own, rows.ids[start:stop], slab.spans)
