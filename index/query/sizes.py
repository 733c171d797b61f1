"""What a table's indexes are, how much of the table each covers, and how much room it takes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from index.columns.directory import CHUNK, DICTIONARY
from index.columns.leaves import keys_in
from index.filters.paths import innermost, is_open
from index.format import ranges
from index.format.manifest import Field, Manifest, Target
from index.indexes.building import KINDS
from index.indexes.slab import SlabIndex
from index.query.matcher import Matcher
from index.values import is_keyed


@dataclass(frozen=True, slots=True)
class IndexInfo:
    """One kind of index on one path.

    Attributes:
        column: The column or path.
        kind: `values`, `hashes`, `words`, `zones` or `lane`.
        bytes: About how much it takes in storage.
        covered: The share of the settled rows that are not waiting for it, from 0 to 1.
    """

    column: str
    kind: str
    bytes: int
    covered: float


def describe_indexes(matcher: Matcher) -> list[IndexInfo]:
    version, sizes = matcher.version, Counter[tuple[str, str]]()
    # A slab that is up to date has what suits its own values, and so lacks no index. Nor does one
    # that has no value of the path.
    lacking, others, total = Counter[tuple[str, str]](), Counter[str](), 0
    for slab in version.catalog.slabs:
        total += (rows := slab.rows or ranges.size(slab.spans))
        own = Counter[tuple[str, str]]()
        for name, kind, size in _in_slab(matcher.index_of(slab)) if slab.id else ():
            own[name, kind] += size
        sizes.update(own)
        if slab.recipe != version.manifest.recipe:
            lacking.subtract(dict.fromkeys(own, rows))
            others.update(dict.fromkeys({name for name, _ in own} if slab.id else [""], rows))
    places = {name: at for at, name in enumerate(version.manifest.by_name)}
    return [
        IndexInfo(*key, sizes[key], 1 - (lacking[key] + others[key[0]] + others[""]) / total)
        for key in sorted(sizes, key=lambda key: (places.get(key[0].split(".")[0], 0), key))
    ]


def _in_slab(index: SlabIndex) -> Iterator[tuple[str, str, int]]:
    fields = index.version.manifest.by_id
    for head in index.directory.heads:
        field = fields[head.field]
        if field.dropped or not head.is_true_of(field):
            continue
        name = ".".join([field.name, *(key[1:] or key for key in keys_in(head.place))])
        yield from ((name, kind, KINDS[kind].size(index.lane(head))) for kind in head.indexes)
        if head.zones:
            yield (
                name,
                "lane",
                sum(map(index.records.size_of, map(head.name_of, (CHUNK, DICTIONARY)))),
            )


def names_with(manifest: Manifest, searched: bool) -> list[str]:
    """Return the columns and paths for which an index of values, or of words, is wanted."""

    def has(field: Field, target: Target) -> bool:
        kind = innermost(field.query_type)
        has_values = (
            is_keyed(kind) or is_open(kind) or pa.types.is_struct(kind) or pa.types.is_map(kind)
        )
        return target.search if searched else bool(target.index) and has_values

    fields = manifest.by_name.values()
    return [".".join((f.name, *t.steps)) for f in fields for t in f.targets if has(f, t)]
