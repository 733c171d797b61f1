"""What a table's indexes are, how much of the table each covers, and how much room it takes."""

from dataclasses import dataclass

from index.bitmap.posting import BUCKET_BITS
from index.format import ranges
from index.format.version import TableVersion
from index.indexes import KINDS


@dataclass(frozen=True, slots=True)
class IndexInfo:
    """One index of a table.

    Attributes:
        column: The column or path.
        kind: `values`, `hashes`, `words`, `zones` or `lane`.
        bytes: About how much it takes in storage.
        covered: The share of the settled rows that it covers, from 0 to 1.
    """

    column: str
    kind: str
    bytes: int
    covered: float


def describe_indexes(version: TableVersion) -> list[IndexInfo]:
    manifest, settled = version.manifest, version.tally.settled
    buckets, found = ranges.groups(settled, BUCKET_BITS), []
    for index in manifest.live_indexes:
        kind = KINDS[index.kind]
        size = version.reader(kind.role).share_of(sorted(kind.key_ranges(index, buckets)))
        covered = ranges.size(ranges.common(settled, index.covered))
        share = covered / ranges.size(settled) if settled else 1.0
        found.append(IndexInfo(manifest.path_of(index).name, index.kind, size, share))
    return found
