"""The rows that formats 1 and 2 stored, which lie in a stream of their own."""

from collections.abc import Iterator, Sequence

from index.format.legacy.records import Format1Rows
from index.format.rows import FragmentSource
from index.format.rows.fragment import Layout
from persist.bulk import Cache, Lookup


def old_fragments(rows: Lookup, cache: Cache, format1: Format1Rows | None) -> FragmentSource:
    def find(spans: Sequence[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, memoryview]]:
        # An empty value deletes a fragment.
        return ((key, values[-1]) for key, values in rows.find(spans, keep=False) if values[-1])

    return FragmentSource(find, rows.identity(b"", None), cache, _Format1Layouts(format1))


class _Format1Layouts(dict[bytes, Layout]):
    """A fragment of format 1 only names its layout. Each is made when a fragment first needs it."""

    def __init__(self, old: Format1Rows | None) -> None:
        self._old = old

    def __missing__(self, layout_id: bytes) -> Layout:
        if self._old is None:
            raise KeyError(layout_id)
        columns = [self._old.columns[at] for at in dict(self._old.layouts)[layout_id]]
        self[layout_id] = Layout([[(each.field, 0, each.code) for each in columns]], False)
        return self[layout_id]
