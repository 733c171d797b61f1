"""Columns of many values, over several chunks, agree with DuckDB: every form that a lane has."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from persist.testing import FaultyBlob
from tests.index.table.asking import Twins, sql
from tests.index.table.driving import BUCKET, SEGMENT, opened, skip_to_edge

CHUNK = 2**16
ROWS = 1500  # In each append.


def batch(random, number):
    """Rows whose values drift from one append to the next, and whose types widen at the third."""
    n, wide = np.arange(ROWS) + number * ROWS, number > 1

    def some(values, kind=None):
        gaps = random.random(ROWS) < random.choice([0, 0, 0.1, 0.99, 1 if number else 0])
        return pa.array(values, kind, mask=gaps)

    late = (n * 600 + random.integers(-90_000, 90_000, ROWS)).astype("M8[s]")
    prices = np.round(random.normal(0, 50, ROWS), random.choice([0, 1, 2, 12]))
    cents = random.integers(-99_999, 99_999, ROWS).tolist()
    return pa.table(
        {
            "ts": some(late.astype("M8[ms]") if wide else late),
            "falling": some(-n * 1000, pa.int64() if wide else pa.int32()),
            "uid": some(random.integers(0, 2**40, ROWS)),
            "price": some(prices if wide else prices.astype("f4")),
            "code": some(random.integers(-3, 9, ROWS) / 2 if wide else random.integers(0, 9, ROWS)),
            "money": some([Decimal(each).scaleb(-2) for each in cents], pa.decimal128(9, 2)),
            "user": some([f"u{each}" for each in random.integers(0, 200, ROWS) + 50 * number]),
            "token": some([random.bytes(6).hex() for _ in n]),
        }
    )


def condition(random, rows):
    name = random.choice(rows.column_names)
    values = rows[name].drop_null()
    picks = sql(f'SELECT "{name}"::VARCHAR FROM t', rows.select([name]).drop_null())[0]
    a, b, *more = (f"'{picks[at]}'" for at in random.integers(0, len(values), 14))
    tests = [f"< {a}", f">= {a}", f"= {a}", f"!= {a}", f"BETWEEN {a} AND {b}", "IS NULL"]
    tests += [f"{word} ({', '.join(more)})" for word in ("IN", "NOT IN")]
    return f'"{name}" {random.choice(tests)}'


@pytest.mark.parametrize("seed", range(2))
def test_against_duckdb(seed):
    random, blob = np.random.default_rng(seed), FaultyBlob(concurrency=1 + seed % 2 * 7)
    limits = {"fresh_rows": 200, "unique_values": 1000, "chunked_values": 1000}
    db = opened(blob, block_bytes=2048, inline_bytes=4096, sort_bytes=50_000, **limits)
    batches = [batch(random, number) for number in range(6)]
    t = db.create_table("t", batches[0])
    for each in batches[1:]:
        if edge := random.choice([0, CHUNK, CHUNK, BUCKET, SEGMENT]):
            skip_to_edge(t, int(edge), int(random.integers(ROWS)))
        t.append(each[:-30])
        t.append(each[-30:])
    rows = pa.concat_tables([each.cast(t.schema) for each in batches])
    rows = rows.append_column("_id", pa.array(t.ids(), pa.int64()))
    for _ in range(2):
        gone = "_id IN ({})".format(", ".join(map(str, random.choice(rows["_id"], 300))))
        t.delete(gone)
        rows = sql(f"FROM t WHERE NOT {gone}", rows)
        for name in random.permutation(t.schema.names)[:4].tolist():
            form = random.choice(["{}", "{} AND {}", "{} OR {}", "({} OR {}) AND NOT {}"])
            where = form.format(*(condition(random, rows) for _ in range(3)))
            twins = Twins(t, where, sql(f"FROM t WHERE {where}", rows))
            twins.check_matches()
            twins.check_all(name, random.choice([None, "user", "code"]), random.random() < 0.5)
        db.compact()
    assert {each.kind for each in t.indexes()} >= {"values", "zones", "lane"}
