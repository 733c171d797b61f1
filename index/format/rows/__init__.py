"""Stored rows: `RowReader` takes them by id, and `write_fragments` stores them.

Rows are kept in fragments of up to one stripe, with all their columns together, so that a page
costs one small read for each of its rows.
"""

from index.format.rows.encoding import fresh_fragment, write_fragments
from index.format.rows.fragment import fragment_key
from index.format.rows.fresh import FreshRows, fresh_rows
from index.format.rows.reading import Batch, RowReader
from index.format.rows.source import FragmentSource

__all__ = [
    "Batch",
    "FragmentSource",
    "FreshRows",
    "RowReader",
    "fragment_key",
    "fresh_fragment",
    "fresh_rows",
    "write_fragments",
]
