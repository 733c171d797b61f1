"""bitstrata through its public interface, with default indexing, and its first release."""

import subprocess
import sys
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

import pyarrow as pa

from tools.bench.data import Dataset
from tools.bench.systems.base import System
from tools.bench.work import COMMONEST, PAGE, Query


class Bitstrata(System):
    name, modules = "bitstrata", ("index", "pandas")

    @classmethod
    def load(cls, data: Dataset, place: str) -> None:
        import index

        with index.open(place) as db:
            db.create_table("t", data.path)

    def __init__(self, place: str) -> None:
        import index

        self._db = index.open(place, read_only=True)
        self._table = self._db.table("t")

    def close(self) -> None:
        self._db.close()

    def count(self, query: Query) -> int:
        return self._table.count(query.sql)

    def search(self, query: Query) -> int:
        return self._table.count(f"search({query.column}, '{' '.join(query.words)}')")

    def facet(self, query: Query) -> dict[str, int]:
        return self._table.facet("type", query.sql)

    def first(self, query: Query) -> pa.Table:
        return self._table.page(query.sql, limit=PAGE, descending=False).rows

    def newest(self, query: Query) -> pa.Table:
        return self._table.page(query.sql, limit=PAGE).rows

    look_up = newest

    def top(self, query: Query) -> pa.Table:
        return self._table.page(query.sql, limit=PAGE, order_by=query.column).rows

    def commonest(self, query: Query) -> pa.Table:
        counts = self._table.facet(query.column, query.sql, limit=COMMONEST)
        return pa.table({"value": list(counts), "count": list(counts.values())})

    def histogram(self, query: Query) -> pa.Table:
        return self._table.histogram(query.column, query.sql, every="1h")

    def aggregate(self, query: Query) -> pa.Table:
        return self._table.aggregate(query.aggregates, query.sql, by=[query.column])

    def export(self, query: Query) -> pa.Table:
        return self._table.scan(columns=[query.column]).read_all()


class Release1(System):
    """Only its stored size counts. It runs in a process of its own, from the git history."""

    name, modules = "release 1", ()
    _ARCHIVE = ("git", "-C", str(Path(__file__).parents[3]), "archive", "1742a1b")
    _SCRIPT = """
import os, sys, index
assert os.path.samefile(index.__path__[0], "index")
with index.open(sys.argv[1]) as db:
    db.create_table("t", sys.argv[2])
"""

    @classmethod
    def is_available(cls) -> bool:
        try:
            return not subprocess.run([*cls._ARCHIVE, "README.md"], capture_output=True).returncode
        except FileNotFoundError:
            return False

    @classmethod
    def load(cls, data: Dataset, place: str) -> None:
        archive = subprocess.check_output([*cls._ARCHIVE, "index", "persist"])
        with tempfile.TemporaryDirectory() as source, tarfile.open(fileobj=BytesIO(archive)) as tar:
            tar.extractall(source, filter="data")
            paths = [Path(place).resolve(), data.path.resolve()]
            subprocess.run([sys.executable, "-c", cls._SCRIPT, *paths], cwd=source, check=True)
