"""Medians and quantiles, against DuckDB."""

import json
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from index import QueryError
from tests.index.table.driving import SMALL, opened

FRACTIONS = ["0", "0.07", ".25", "0.5", "0.55", "0.95", "1"]
NUMBERS = [pa.int8(), pa.uint64(), pa.float32(), pa.float64(), pa.bool_(), pa.string()]
MOMENTS = [pa.timestamp("s"), pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.time64("us")]


def column(kind, chance, rows):
    low = 0 if kind in (pa.uint64(), pa.time64("us")) else -100
    numbers = [None if chance.random() < 0.2 else chance.randrange(low, 100) for _ in range(rows)]
    if pa.types.is_decimal(kind):
        return pa.array([n if n is None else Decimal(n) / 10 for n in numbers], kind)
    return pa.array(numbers, kind) if pa.types.is_temporal(kind) else pa.array(numbers).cast(kind)


@pytest.mark.parametrize(
    "kind", [*NUMBERS, *MOMENTS, pa.date32(), pa.decimal128(5, 1), pa.decimal128(30, 1)], ids=str
)
def test_values_and_types_are_duckdbs(kind):
    chance = random.Random(str(kind))
    groups = [chance.choice([None, *"abcdefghijklmnopqrstuvwxyz"]) for _ in range(124)]
    rows = pa.table({"g": groups, "h": [n % 2 for n in range(124)], "x": column(kind, chance, 124)})
    t = opened("memory://", **SMALL).create_table("t", rows[:120])
    t.append(rows[120:])
    asked = ["median(x) AS m", "count(x) AS n"]
    asked += [f"quantile(x, {each}) AS q{at}" for at, each in enumerate(FRACTIONS)]
    duck = duckdb.connect(config={"threads": 1})
    duck.execute("SET TimeZone = 'UTC'")
    duck.register("t", rows)
    for where, by in [("TRUE", []), ("TRUE", ["g", "h"]), ("FALSE", []), ("x IS NULL", ["h"])]:
        grouping = "GROUP BY ALL ORDER BY ALL" * bool(by)
        sql = f"SELECT {', '.join(by + asked)} FROM t WHERE {where} {grouping}"
        assert t.aggregate(asked, where, by) == duck.sql(sql).to_arrow_table()


def test_a_fraction_is_exact_and_not_a_float(db):
    t = db.create_table("t", [{"x": n} for n in range(1, 101)])
    asked = [f"quantile(x, 0.{n:02})" for n in range(1, 100)]
    assert [each[0].as_py() for each in t.aggregate(asked).columns] == list(range(1, 100))


def test_they_take_the_numbers_among_other_values_and_every_element(db, tmp_path, caplog):
    rows = [{"ms": ms, "o": {"l": [n, 7]}} for n, ms in enumerate([9, 1200, "timeout", 10, 11])]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    t = db.create_table("t", tmp_path / "a.jsonl")
    found = t.aggregate(["median(ms), quantile(ms, 1), median(o.l), count(*)"])
    assert list(found.to_pylist()[0].values()) == [10.5, 1200, 5.5, 5]
    assert "median(ms) leaves out 1 value that is not a number" in caplog.text


@pytest.mark.parametrize("asked", ["x", "x, 1.5", "x, -0.5", "x, x", "x, 95%", "x, 1/2"])
def test_a_quantile_needs_a_fraction(db, asked):
    with pytest.raises(QueryError, match="a fraction from 0 to 1"):
        db.create_table("t", [{"x": 1}]).aggregate([f"quantile({asked})"])
