"""A source over an Arrow table, which records what it was asked."""

import numpy as np
import pyarrow as pa

from tests.index.filters.running import batch_of


class Recorded:
    def __init__(self, table):
        self.table, self.schema = table, table.schema
        self.asked = []  # The filter as text, and the columns, which are None for a count.

    def _matching(self, where):
        return self.table.take(np.flatnonzero(batch_of(self.table).matches(where)))

    def scan(self, where, columns):
        self.asked.append((str(where), list(columns)))
        return self._matching(where).select(columns).to_reader(max_chunksize=40)

    def count(self, where):
        self.asked.append((str(where), None))
        return len(self._matching(where))


NAN, INF = float("nan"), float("inf")
TYPED_VALUES = {
    "n": (pa.int64(), [0, 1, -1, 2, 2**53 + 1]),
    "small": (pa.uint8(), [0, 1, 255]),
    "f": (pa.float64(), [0.0, -0.0, 0.1, 1.0, NAN, INF, -INF]),
    "g": (pa.float32(), [0.0, -0.0, 0.1, 1.0, NAN]),
    "price": (pa.decimal128(5, 1), [0, 1, 2]),
    "s": (pa.string(), ["", "a", "ab", "a%", "b_a", "A", "é!"]),
    "ok": (pa.bool_(), [True, False]),
    "ts": (pa.timestamp("s", "Europe/Paris"), [0, 1, 86_400]),
    "ns": (pa.timestamp("ns"), [0, 1, 999, 1000, 10**9]),
    "day": (pa.date32(), [0, 1, 2]),
    "tags": (pa.list_(pa.string()), [[], ["a"], ["b", None]]),
    "r": (pa.struct({"a": pa.int64()}), [{"a": 0}, {"a": 1}, {"a": None}]),
    "r.a": (pa.int64(), [1, 2]),
}


def mixed_table(rows=60):
    """Awkward values of many types, in random rows that are numbered by `id`."""
    random = np.random.default_rng(0)
    columns = {"id": pa.array(range(rows))}
    for name, (type, values) in TYPED_VALUES.items():
        columns[name] = pa.array([*values, None], type).take(
            random.integers(0, len(values) + 1, rows)
        )
    return pa.table(columns)
