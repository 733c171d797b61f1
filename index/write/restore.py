"""`restore`: making an earlier version of a table the newest, without copying any row."""

from itertools import islice

from msgspec.structs import replace

from index.format.history import Record, records
from index.format.ids import Buckets, count_of, without
from index.format.manifest import Manifest, Tally
from index.format.streams import Role, find_table, parts_of_pairs
from index.format.version import TableVersion
from index.write.builder import Staged
from index.write.commit import Apply, Edit, Outcome, commit
from persist import BlobMeta, NotFoundError

_RESTORED: tuple[Role, ...] = ("slabs", "rows", "postings", "receipts", "files", "origins")


def restore(version: TableVersion, target: BlobMeta) -> Outcome:
    if not version.existed_at(target):
        raise _too_early(version, target)
    then = version.at(target)
    wanted, streams = then.live(), {role: then.parts(role) for role in _RESTORED}
    # Fresh rows lie inside the log, so they are written again, under new names.
    fresh = [{key: bytes(values[-1])} for key, values in then.reader("fresh").values(b"", None)]

    def record_for(live: Buckets) -> Record:
        added, deleted = count_of(without(wanted, live)), count_of(without(live, wanted))
        return Record("restore", added, deleted, detail=f"to version {target.seqno}")

    def prepare(version: TableVersion) -> Apply:
        record = record_for(version.live())

        def apply_to(met: TableVersion) -> Edit:
            parts = [part for pair in fresh for part in parts_of_pairs(met.handle.inline, pair)]
            return Edit(
                _manifest(met, then),
                _tally(met.tally, then.tally),
                {"fresh": parts},
                record if met.tally.edits == version.tally.edits else record_for(met.live()),
                added=Staged(then.catalog.slabs),
                removed=met.catalog.slabs,
                flushed=met.parts("fresh"),
                restores=(target.seqno, streams),
            )

        return apply_to

    return commit(version, prepare)


def _too_early(version: TableVersion, target: BlobMeta) -> NotFoundError:
    message = f"the table {version.name!r} did not exist at version {target.seqno}"
    for _, seqno, record in islice(records(version), 1):
        if record.action == "create":
            message += f". It was created at version {seqno}, the earliest that it can go back to"
    if find_table(target, version.name):
        message += ". Another table had its name then, whose rows can be read as of that version"
    return NotFoundError(message)


def _manifest(met: TableVersion, then: TableVersion) -> Manifest:
    manifest = then.manifest
    if manifest.format1 is None or met.manifest.format1 is None:
        return manifest
    # History is not restored, and so neither is the version at which its stream began.
    last_version = met.manifest.format1.last_version
    return replace(manifest, format1=replace(manifest.format1, last_version=last_version))


def _tally(met: Tally, then: Tally) -> Tally:
    """Ids and counters only rise, so a change prepared earlier sees that it is stale."""
    own = replace(met, fresh=then.fresh, deleted=then.deleted, has_erased=then.has_erased)
    return replace(own, alters=met.alters + 1)
