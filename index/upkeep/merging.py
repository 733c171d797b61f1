"""Which small slabs to merge. A query does some work for each slab, so they are kept few."""

from collections.abc import Iterable
from functools import partial

from index.bitmap.posting import BUCKET_BITS
from index.format.slabs import Slab
from index.format.version import TableVersion
from index.upkeep.rebuild import rebuilt, replacing
from index.write.commit import Apply, commit


def mergeable(slabs: Iterable[Slab], least: int, most_bytes: int) -> list[Slab]:
    """Return the smallest of a bucket's slabs, if at least so many are worth merging.

    None may be more than two thirds of them all, or half if there must be more than two. So each
    merge puts a row in a much larger slab, which bounds how often it is rewritten.
    """
    chosen, total = [], 0
    for slab in sorted((slab for slab in slabs if slab.id), key=lambda slab: slab.size):
        if total + slab.size <= most_bytes:
            chosen.append(slab)
            total += slab.size
    share = 2 / 3 if least <= 2 else 1 / 2
    while len(chosen) >= least and chosen[-1].size > share * total:
        total -= chosen.pop().size
    return sorted(chosen, key=lambda slab: slab.spans) if len(chosen) >= least else []


def merge_small(version: TableVersion, buckets: Iterable[int]) -> TableVersion:
    """Merge what has come due in buckets that have just gained slabs."""
    for bucket in buckets:
        while (outcome := commit(version, partial(_prepare, bucket))).edit is not None:
            version = outcome.version
    return version


def _prepare(bucket: int, version: TableVersion) -> Apply | None:
    slabs = version.catalog.slabs_in(range(bucket << BUCKET_BITS, (bucket + 1) << BUCKET_BITS))
    # A writer's caller is waiting, so it leaves the largest merges to `compact`.
    chosen = mergeable(slabs, version.limits.merged_slabs, version.limits.slab_bytes // 6)
    if not chosen:
        return None
    result = rebuilt(version, version.handle.stage(version.meta.seqno, inline=False), chosen)
    return replacing(version, [result]) if len(result.new.slabs) < len(chosen) else None
