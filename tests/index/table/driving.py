"""Short ways to fill a table and to read all of it."""

import logging
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

import numpy as np
import pyarrow as pa

from index import Database
from index.format.limits import TableLimits
from index.write.reserving import reserve
from persist.batch.writer import BATCHES
from persist.log.objects import ENTRIES
from persist.runtime import Runtime
from persist.store import open_lazily

__all__ = ["BATCHES", "ENTRIES"]

CHUNK, BUCKET, SEGMENT = 2**16, 2**20, 2**23
NOW = timedelta(0)
# With these limits, a few dozen rows reach settling, lanes, hashes and merges.
SMALL = {"fresh_rows": 6, "fresh_appends": 3, "unique_values": 8, "chunked_values": 8}
SMALL |= {"slab_bytes": 1500, "unsealed_batches": 4}


def opened(location, cache_bytes=2**28, **limits):
    """A database with other limits than the usual ones."""
    runtime = Runtime(TableLimits(**limits))
    return Database(open_lazily(location, cache_bytes=cache_bytes, runtime=runtime))


@contextmanager
def no_failed_upkeep():
    """Upkeep only logs its failures, so a test has to look for them."""
    with patch.object(logging.getLogger("index"), "warning") as warning:
        yield
    assert [call for call in warning.call_args_list if "indexing" in call.args[0]] == []


def skip_to(table, row_id):
    """Make `row_id` the next id, which crosses buckets and segments without their rows."""
    version = table._live.current()
    reserve(version, row_id - version.tally.next_id)


def skip_to_edge(table, size, before):
    """Move the next id on to `before` ids short of a multiple of `size`."""
    skip_to(table, ((table._live.current().tally.next_id + before) // size + 1) * size - before)


def rows(table, where=None):
    return table.scan(where).read_all().to_pylist()


def column(table, name, where=None):
    return table.scan(where, [name]).read_all().column(0).to_pylist()


def pages(table, where=None, cursor=None, **options):
    while True:
        page = table.page(where, cursor=cursor, **options)
        yield page
        if (cursor := page.cursor) is None:
            return


def paged_ids(table, where=None, **options):
    return [row_id for page in pages(table, where, **options) for row_id in page.ids]


def events(start, stop):
    """`n` numbers the rows. `noise` does not compress, so a few thousand rows need objects."""
    n = np.arange(start, stop)
    noise = np.random.default_rng(start).integers(0, 2**62, len(n))
    return pa.table({"n": n, "kind": pa.array(["a", "b", "c"]).take(n % 3), "noise": noise})
