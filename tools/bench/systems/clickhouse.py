"""ClickHouse in this process, through `chdb`, on a MergeTree table that is sorted by time."""

from contextlib import closing

import pyarrow as pa

from tools.bench.data import Dataset
from tools.bench.systems.base import SqlSystem
from tools.bench.work import Query

_LOG_COLUMNS = """
    ts DateTime64(6, 'UTC') CODEC(Delta, LZ4), id String, usr String, ip String,
    level LowCardinality(String), status Int64, service LowCardinality(String),
    region LowCardinality(String), host LowCardinality(String), path LowCardinality(String),
    agent LowCardinality(String), bytes Int64, ms Float64, tags Array(LowCardinality(String)),
    message String
"""


class ClickHouse(SqlSystem):
    name, modules = "ClickHouse", ("chdb.session", "pandas")

    @classmethod
    def load(cls, data: Dataset, place: str) -> None:
        bloom = f"INDEX bloom {data.many_valued} TYPE bloom_filter(0.001) GRANULARITY 1"
        source = cls._quoted(str(data.path.resolve()))
        cls._run(
            place,
            f"CREATE TABLE t ({_LOG_COLUMNS}, {bloom}) ENGINE MergeTree ORDER BY ts",
            f"INSERT INTO t SELECT * FROM file({source}, Parquet)",
            "OPTIMIZE TABLE t FINAL",
        )

    @classmethod
    def add_search(cls, data: Dataset, place: str) -> bool:
        cls._run(
            place,
            f"ALTER TABLE t ADD INDEX words {data.searched} TYPE text(tokenizer='splitByNonAlpha')",
            "ALTER TABLE t MATERIALIZE INDEX words SETTINGS mutations_sync = 2",
        )
        return True

    @classmethod
    def stored_bytes(cls, place: str) -> int:
        # The folder also holds parts that have been merged, until ClickHouse deletes them.
        with closing(cls(place)) as handle:
            parts = "system.parts WHERE active AND database = 'bench'"
            return handle.sql(f"SELECT sum(bytes_on_disk) FROM {parts}")[0][0].as_py()

    @staticmethod
    def _quoted(text: str) -> str:
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"

    @classmethod
    def _run(cls, place: str, *statements: str) -> None:
        with closing(cls(place)) as handle:
            for statement in statements:
                handle._session.query(statement)

    def __init__(self, place: str) -> None:
        from chdb.session import Session

        self._session = Session(place)
        self._session.query("CREATE DATABASE IF NOT EXISTS bench")
        self._session.query("USE bench")

    def close(self) -> None:
        self._session.close()

    def sql(self, text: str) -> pa.Table:
        # It would compress the Arrow data that it hands over, which only costs time.
        uncompressed = "SETTINGS output_format_arrow_compression_method = 'none'"
        result = self._session.query(f"{text} {uncompressed}", "Arrow")
        # Its own format "ArrowTable" lets go of the memory that the table points into.
        memory = result.get_memview()
        data = pa.py_buffer(memory.view())
        kept = pa.foreign_buffer(data.address, data.size, base=(result, memory))
        return pa.ipc.open_file(kept).read_all()

    def search(self, query: Query) -> int:
        return self.count(Query("count", f"hasAllTokens({query.column}, {list(query.words)})"))

    def _hour(self, column: str) -> str:
        return f"toDateTime64(toStartOfHour({column}), 0, 'UTC')"
