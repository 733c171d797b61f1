"""Requesting at once what a query is about to read, where each round trip is slow.

Reading a part takes two round trips: its index, and then its blocks. Nothing here changes an
answer. It only fills the cache.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from index.bitmap.posting import BUCKET_BITS
from index.filters import CompareColumns, Filter, Path
from index.format.ids import SEGMENT_BITS, split, touched
from index.format.manifest import Manifest
from index.format.postings import present_key
from index.format.version import TableVersion
from index.indexes import KINDS
from index.indexes.lanes import load_part_indexes
from index.query.plan import Plan
from index.query.plan.filters import leaves_of
from index.scan import BitmapKey
from persist.bulk import Task

_MOST_KEYS = 64  # Of the conditions that the merge-join leaves over.


def together(*calls: Callable[[], object]) -> None:
    others = [Task(call) for call in calls[1:]]
    calls[0]()
    for task in others:
        task.result()


def prefetch_postings(version: TableVersion, plan: Plan, members: range, rest_too: bool) -> None:
    """Read the postings that the merge-join needs, and perhaps those for the other conditions."""
    keys = dict.fromkeys(plan.query.keys() if plan.query else ())
    if keys and rest_too:
        keys |= dict.fromkeys(list(_keys_for(plan.rest, version.manifest))[:_MOST_KEYS])
    stretches = (touched(each, BUCKET_BITS) for each in split(members, SEGMENT_BITS))
    version.postings.prefetch(keys, stretches)


def part_index_loaders(
    version: TableVersion, bucket: int, paths: Iterable[Path]
) -> Iterator[Callable[[], None]]:
    """Yield calls that make a later read of a bucket's rows, or of some lanes, one round trip."""
    yield partial(version.rows.load_part_indexes, bucket)
    for path in paths:
        if (lane := version.manifest.indexes_on(path).get("lane")) is not None:
            yield partial(load_part_indexes, version, lane, bucket)


def _keys_for(node: Filter, manifest: Manifest) -> Iterator[BitmapKey]:
    for leaf in leaves_of(node):
        if isinstance(leaf, CompareColumns) or leaf.path.column not in manifest.by_name:
            continue
        if not (field := manifest.by_name[leaf.path.column]).dense:
            yield present_key(field.id)
        for kind, index in manifest.indexes_on(leaf.path).items():
            if KINDS[kind].serves(leaf):
                yield from KINDS[kind].keys_for(index, leaf)
