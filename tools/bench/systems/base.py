"""What the systems share: the size of a folder, and the queries as SQL."""

from pathlib import Path

import pyarrow as pa

from tools.bench.data import Dataset
from tools.bench.work import COMMONEST, PAGE, Query


class System:
    name: str
    modules: tuple[str, ...]  # These are imported before a load is timed.

    @classmethod
    def add_search(cls, data: Dataset, place: str) -> bool:
        """Build a full-text index, and say whether the system needs that step."""
        return False

    @classmethod
    def stored_bytes(cls, place: str) -> int:
        return sum(file.stat().st_size for file in Path(place).rglob("*") if file.is_file())

    def close(self) -> None:
        """Let go of the store, so that the next handle shares no cache with this one."""


class SqlSystem(System):
    """Answers by SQL on the table `t`."""

    def sql(self, text: str) -> pa.Table:
        raise NotImplementedError

    def count(self, query: Query) -> int:
        return self.sql(f"SELECT count(*) FROM t WHERE {query.sql}")[0][0].as_py()

    def search(self, query: Query) -> int:
        return self.count(query)

    def look_up(self, query: Query) -> pa.Table:
        return self.sql(f"SELECT * FROM t WHERE {query.sql}")

    def top(self, query: Query) -> pa.Table:
        order = f"ORDER BY {query.column} DESC LIMIT {PAGE}"
        return self.sql(f"SELECT * FROM t WHERE {query.sql} {order}")

    def commonest(self, query: Query) -> pa.Table:
        groups = f"WHERE {query.sql} GROUP BY 1 ORDER BY 2 DESC LIMIT {COMMONEST}"
        return self.sql(f"SELECT {query.column}, count(*) FROM t {groups}")

    def histogram(self, query: Query) -> pa.Table:
        return self._grouped(self._hour(query.column), ["count(*)"], query)

    def aggregate(self, query: Query) -> pa.Table:
        return self._grouped(query.column, list(query.aggregates), query)

    def export(self, query: Query) -> pa.Table:
        return self.sql(f"SELECT {query.column} FROM t")

    def _hour(self, column: str) -> str:
        return f"date_trunc('hour', {column})"

    def _grouped(self, key: str, aggregates: list[str], query: Query) -> pa.Table:
        columns = ", ".join([key, *aggregates])
        return self.sql(f"SELECT {columns} FROM t WHERE {query.sql} GROUP BY 1 ORDER BY 1")
