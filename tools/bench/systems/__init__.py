"""The systems under test. Each imports its library only when it is used.

A system has `load`, `add_search` and `stored_bytes`. An instance is an open handle, with `close`
and a method for each kind of query that it answers.
"""

from tools.bench.systems.clickhouse import ClickHouse
from tools.bench.systems.duck import DuckDb, DuckDbOnParquet, TunedDuckDb
from tools.bench.systems.floor import Floor
from tools.bench.systems.lance import Lance
from tools.bench.systems.nested import NestedClickHouse, NestedDuckDb
from tools.bench.systems.ours import Bitstrata, Release1

__all__ = [
    "Bitstrata",
    "ClickHouse",
    "DuckDb",
    "DuckDbOnParquet",
    "Floor",
    "Lance",
    "NestedClickHouse",
    "NestedDuckDb",
    "Release1",
    "TunedDuckDb",
]
