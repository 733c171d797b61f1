"""Feeding a query's matches, a batch at a time, to the grouping that every summary is made by."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

import pyarrow as pa
from pyroaring import BitMap

from index.filters import Path
from index.format.rows import Batch
from index.format.threads import on_threads
from index.query.context import Context
from index.query.fetch import read
from index.query.matcher import Matcher
from index.query.ranks import sorting_order
from index.query.summaries.coded import joined, plain
from index.query.summaries.grouping import Grouped, merged, reduce
from persist.bulk import take

Values = dict[Path, pa.Array]
RowsOf = Callable[[Values, int], Grouped]
_Share = tuple[int, BitMap]  # A bucket, and its matches.

_WORTH_A_THREAD = 200_000  # Matches in a bucket.
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 1 << 16, 1 << 20


def summarise(
    matcher: Matcher,
    paths: Sequence[Path],
    rows_of: RowsOf,
    check: Callable[[int], None] = lambda groups: None,
    buckets: Iterator[_Share] | None = None,
) -> Grouped | None:
    """Group what `rows_of` makes of each batch of matches. None means that there were no rows.

    Keys that are text may come back coded.
    """
    version, context, distinct = matcher.version, matcher.context, list(dict.fromkeys(paths))

    def pieces(shares: Iterable[_Share]) -> Iterator[Grouped]:
        batches = (batch for each in shares for batch in read(version, context, *each, distinct))
        for count, arrays in _gathered(batches, context):
            rows = rows_of(dict(zip(distinct, arrays, strict=True)), count)
            if rows.rows:
                yield reduce(rows)

    def of_bucket(share: _Share) -> Grouped | None:
        return merged(pieces([share]), check)

    def results() -> Iterator[Grouped]:
        remote = version.handle.remote
        shares = matcher.matches() if buckets is None else buckets
        for is_slow, own in groupby(shares, lambda s: remote or len(s[1]) >= _WORTH_A_THREAD):
            if is_slow:
                yield from filter(None, on_threads(of_bucket, own, remote))
            else:
                yield from pieces(own)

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
    keys = [plain(array, kind) for array, kind in zip(keys, types, strict=True)]
    order = sorting_order(keys)
    return [take(array, order) for array in keys], [take(array, order) for array in values]
