"""Stored rows: `RowReader` takes them by id, and `write_fragments` stores them.

Rows are kept in fragments of up to one block, with all their columns together, so that a page
costs one small read for each of its rows. `format1` and `format2` know the bytes.
"""

from index.format.rows.format2 import fresh_fragment, write_fragments
from index.format.rows.fragment import fragment_key
from index.format.rows.reading import Batch, RowReader

__all__ = ["Batch", "RowReader", "fragment_key", "fresh_fragment", "write_fragments"]
