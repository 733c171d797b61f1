"""Feeding a query's matches, a batch at a time, to the grouping that every summary is made by."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice

import pyarrow as pa
from pyroaring import BitMap

from index.bitmap.posting import BUCKET_BITS
from index.columns.results import plain
from index.filters import Path
from index.filters.paths import innermost
from index.format.ids import inside
from index.format.rows import Batch
from index.format.threads import on_threads
from index.indexes.slab import SlabIndex
from index.query.context import Context
from index.query.fetch import read
from index.query.matcher import Matcher
from index.query.ranks import sorting_order
from index.query.summaries.coded import joined
from index.query.summaries.grouping import Grouped, merged, reduce
from persist.bulk import take

Values = dict[Path, pa.Array]
RowsOf = Callable[[Values, int], Grouped]
Share = tuple[SlabIndex, BitMap]  # A slab, and its matches.

_WORTH_A_THREAD = 200_000  # Matches in a slab.
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 1 << 16, 1 << 20
_SLABS_AT_ONCE = 256


def shares_of(matcher: Matcher) -> Iterator[list[Share]]:
    """Yield every match, by slab, a window of slabs at a time."""
    version = matcher.version
    shares = (
        (matcher.index_of(slab), own)
        for bucket, bitmap in matcher.matches()
        for slab in version.slabs_in(range(bucket << BUCKET_BITS, (bucket + 1) << BUCKET_BITS))
        if (own := inside(bitmap, bucket, slab.spans))
    )
    while window := list(islice(shares, _SLABS_AT_ONCE)):
        yield window


def summarise(
    matcher: Matcher,
    paths: Sequence[Path],
    rows_of: RowsOf,
    check: Callable[[int], None] = lambda groups: None,
    shortcut: Callable[[SlabIndex, BitMap], Grouped | None] = lambda index, matches: None,
) -> Grouped | None:
    """Group what `rows_of` makes of each batch of matches. None means that there were no rows.

    Keys that are text may come back coded. `shortcut` may give a slab's groups some quicker way.
    """
    version, context, distinct = matcher.version, matcher.context, list(dict.fromkeys(paths))
    matcher.reads = distinct

    def pieces(shares: Iterable[Share]) -> Iterator[Grouped]:
        quick: list[Grouped] = []

        def batches() -> Iterator[Batch]:
            for share in shares:
                if (found := shortcut(*share)) is None:
                    yield from read(*share, distinct)
                else:
                    quick.append(found)

        for count, arrays in _gathered(batches(), context):
            rows = rows_of(dict(zip(distinct, arrays, strict=True)), count)
            if rows.rows:
                yield reduce(rows)
        yield from quick

    def of_slab(share: Share) -> Grouped | None:
        return merged(pieces([share]), check)

    def results() -> Iterator[Grouped]:
        for window in shares_of(matcher):
            if version.handle.remote:
                yield from filter(None, version.in_waves(of_slab, window))
                continue
            for is_large, own in groupby(window, lambda share: len(share[1]) >= _WORTH_A_THREAD):
                some = list(own)
                yield from filter(None, on_threads(of_slab, some)) if is_large else pieces(some)

    return merged(results(), check)


def _gathered(batches: Iterator[Batch], context: Context) -> Iterator[tuple[int, list[pa.Array]]]:
    """Join small batches, since grouping one has a fixed cost.

    Dictionaries count towards the size, as joining large ones costs more than it saves.
    """
    held: list[list[pa.Array]] = []
    rows = size = 0
    for batch in batches:
        context.check()
        held.append(batch.arrays)
        rows += len(batch.ids)
        size += sum([array.get_total_buffer_size() for array in batch.arrays])
        if rows >= _ROWS_AT_ONCE or size >= _BYTES_AT_ONCE:
            yield rows, [joined(own) for own in zip(*held, strict=True)]
            held, rows, size = [], 0, 0
    if held:
        yield rows, [joined(own) for own in zip(*held, strict=True)]


def by_keys(
    keys: list[pa.Array], types: Sequence[pa.DataType], values: list[pa.Array]
) -> tuple[list[pa.Array], list[pa.Array]]:
    """Sort groups by their keys, with nulls last, and give the keys their types."""
    if not keys:
        return keys, values
    keys = [plain(array, innermost(kind)) for array, kind in zip(keys, types, strict=True)]
    order = sorting_order(keys)
    return [take(array, order) for array in keys], [take(array, order) for array in values]
