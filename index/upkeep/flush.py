"""What a writer does after its commit, when it has come due: settling fresh rows, building lanes.

There is no thread or process to keep alive. If upkeep fails, the commit still stands, and a later
writer tries again.
"""

import logging
from collections.abc import Iterator

import pyarrow as pa
from msgspec.structs import replace

from index.bitmap.posting import BUCKET_BITS
from index.format import ranges
from index.format.version import TableVersion
from index.upkeep import backfill as filling
from index.write.builder import Builder
from index.write.commit import Apply, Edit, StaleError, commit
from index.write.schema_merge import with_rows
from index.write.slabs import Slab
from persist import NotFoundError

_log = logging.getLogger("index")


def after(version: TableVersion, edit: Edit | None) -> TableVersion:
    """Do the upkeep that a commit has made due, and return the table as it then is."""
    if edit is None:
        return version
    try:
        if edit.loaded:
            version = filling.catch_up(version, edit.loaded)
        if "fresh" in edit.parts and _has_passed_a_limit(version, edit):
            version = settle(version, only_if_due=True)
        elif not edit.loaded:
            return version
        return filling.keep_up(version)
    except NotFoundError:
        pass  # The table has been dropped.
    except Exception as error:
        _log.warning(
            "indexing the last rows of %r failed, and will be tried again: %s", version.name, error
        )
    return version


def _is_full(version: TableVersion) -> bool:
    limits, parts = version.limits, version.parts("fresh")
    return (
        len(parts) >= limits.fresh_appends
        or sum(part.size for part in parts) >= limits.fresh_bytes
        or ranges.size(version.tally.fresh) >= limits.fresh_rows
    )


def _has_passed_a_limit(version: TableVersion, edit: Edit) -> bool:
    """Say whether this very append took the fresh rows past a multiple of one of their limits.

    Only that append's writer settles them, so that racing writers do not all do the same work. If
    it crashes, the writer that passes the next multiple settles them.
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


def settle(version: TableVersion, only_if_due: bool = False) -> TableVersion:
    """Store the fresh rows in their blocks, and index them."""

    def prepare(version: TableVersion) -> Apply | None:
        parts, ids = version.parts("fresh"), version.tally.fresh
        if not parts or (only_if_due and not _is_full(version)):
            return None
        _log.debug("settling %d fresh rows of %r", ranges.size(ids), version.name)
        stage = version.handle.stage(version.meta.seqno)
        staged = Builder(stage, version.limits).store(_fresh_slabs(version))

        def apply_to(met: TableVersion) -> Edit:
            settled_by_another = met.parts("fresh")[: len(parts)] != parts
            if settled_by_another or met.tally.alters != version.tally.alters:
                raise StaleError
            tally = replace(met.tally, fresh=ranges.minus(met.tally.fresh, ids))
            return Edit(with_rows(met.manifest, staged), tally, staged.parts, settles=parts)

        return apply_to

    return commit(version, prepare).version


def _fresh_slabs(version: TableVersion) -> Iterator[Slab]:
    rows, manifest = version.rows, version.manifest
    fields = [field for field in manifest.by_name.values() if rows.has_fresh_values(field)]
    ids = rows.fresh_ids()
    table = pa.table([rows.fresh_column(field) for field in fields], [f.name for f in fields])
    for bucket in ranges.groups(version.tally.fresh, BUCKET_BITS):
        start, stop = ids.searchsorted(
            [bucket << BUCKET_BITS, (bucket + 1) << BUCKET_BITS]
        ).tolist()
        spans = ranges.within(version.tally.fresh, bucket, BUCKET_BITS)
        yield Slab(manifest, fields, table.slice(start, stop - start), ids[start:stop], spans)
