"""All the slabs of one version, and their parts. Versions share one until a slab comes or goes."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from index.bitmap.posting import BUCKET_BITS
from index.format import ranges
from index.format.ids import touched
from index.format.ranges import Ranges
from index.format.slabs import ID_BYTES, Slab
from persist import CorruptionError
from persist.bulk import Part


class Catalog:
    def __init__(
        self, slabs: Iterable[Slab], parts: Iterable[Part], source: Sequence[object] = ()
    ) -> None:
        self.slabs = sorted(slabs, key=lambda slab: slab.spans)
        self._buckets, self._source = [slab.bucket for slab in self.slabs], source
        self.parts: dict[bytes, list[Part]] = {}  # By the id of their slab, in key order.
        for part in parts:
            self.parts.setdefault(part.lower[:ID_BYTES], []).append(part)

    def is_made_from(self, source: Sequence[object]) -> bool:
        return list(map(id, source)) == list(map(id, self._source))

    def slabs_in(self, members: range) -> list[Slab]:
        """Return the slabs that reach into some ids, in order."""
        buckets = touched(members, BUCKET_BITS)
        start, stop = (bisect_left(self._buckets, edge) for edge in (buckets.start, buckets.stop))
        return [slab for slab in self.slabs[start:stop] if ranges.overlap(slab.members, members)]

    def slabs_among(self, ids: Ranges) -> list[Slab]:
        """Return the slabs whose spans have some of these ids, in order."""
        near = self.slabs_in(range(ids[0][0], ids[-1][1])) if ids else []
        return [slab for slab in near if ranges.common(slab.spans, ids)]

    def parts_of(self, slab: Slab) -> list[Part]:
        if (parts := self.parts.get(slab.id)) is None:
            raise CorruptionError(f"the slab of the rows from id {slab.spans[0][0]} on is missing")
        return parts

    def has(self, slab: Slab) -> bool:
        return slab in self.slabs_in(slab.members)
