"""Histograms and aggregates: their bins, names, types, limits and refusals."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from index import QueryError
from tests.index.table.asking import sql, tuples
from tests.index.table.driving import opened

INTERVALS = {
    "45s": "45 SECOND",
    "7m": "7 MINUTE",
    "1h": "1 HOUR",
    "5h": "5 HOUR",
    "24h": "24 HOUR",
    "1d": "1 DAY",
    "3d": "3 DAY",
    "2w": "14 DAY",
    "1mo": "1 MONTH",
    "7mo": "7 MONTH",
    "24mo": "24 MONTH",
}
ZONES = [
    "UTC",
    "Europe/Paris",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",  # Its clocks move by half an hour.
    "America/Sao_Paulo",  # It skipped midnight.
    "America/Asuncion",  # It skipped the midnight of 1 October 2017.
    "America/Havana",  # It has two midnights, on 1 November in 2015.
    "Pacific/Apia",  # It skipped 30 December 2011.
]
DUCKDB_GETS_WRONG = {
    "Pacific/Apia": ["3d", "2w"],  # After the gap, it starts weeks on Tuesdays.
    "America/Havana": ["1mo", "7mo", "24mo"],  # It gives November 2015 two bins.
}


@pytest.fixture(scope="module")
def instants():
    """A table with instants around the changes of those clocks, and before the bins' origin."""
    days = ["1999-12-30", "2011-12-28", "2015-10-30", "2017-09-29", "2017-10-13", "2018-02-16"]
    days += ["2018-03-09", "2018-03-23", "2018-03-30", "2018-10-26", "2018-11-02", "1975-06-01"]
    steps = np.arange(0, 5 * 86_400, 1800).astype("m8[s]")
    seconds = (np.array(days, "M8[s]")[:, None] + steps).ravel()
    earlier = seconds - np.timedelta64(1, "s")
    rows = pa.table({"ts": pa.array(np.r_[seconds, earlier]).cast(pa.timestamp("ms", "UTC"))})
    return opened("memory://").create_table("t", rows), rows


@pytest.mark.parametrize("zone", ZONES)
def test_bins_of_time_start_where_duckdbs_do(instants, zone):
    t, rows = instants
    for every, interval in INTERVALS.items():
        if every in DUCKDB_GETS_WRONG.get(zone, ()):
            continue
        start = f"epoch_ms(time_bucket(INTERVAL {interval}, ts, '{zone}'))"
        expected = sql(f"SELECT {start}, count(*) FROM t GROUP BY 1 ORDER BY 1", rows)
        found = t.histogram("ts", every=every, tz=zone)
        assert found.schema == pa.schema({"start": pa.timestamp("ms", zone), "count": pa.int64()})
        found = found.set_column(0, "start", found["start"].cast(pa.int64()))
        assert tuples(found) == tuples(expected), every


@pytest.mark.parametrize("every", ["1d", "3d", "2w", "1mo", "7mo"])
@pytest.mark.parametrize("kind", [pa.date32(), pa.date64(), pa.timestamp("s")], ids=str)
def test_bins_of_dates_and_of_times_with_no_zone(db, kind, every):
    days = pa.array(range(-400, 12_000, 11), pa.int32()).cast(pa.date32())
    rows = pa.table({"d": days.cast(kind)})
    query = f"SELECT time_bucket(INTERVAL {INTERVALS[every]}, d), count(*) FROM t GROUP BY 1"
    found = db.create_table("t", rows).histogram("d", every=every)
    assert tuples(found) == tuples(sql(f"{query} ORDER BY 1", rows))


def test_bins_at_the_ends_of_what_nanoseconds_can_hold(db):
    t = db.create_table("t", pa.table({"ts": pa.array([1 - 2**63, 2**63 - 1], pa.timestamp("ns"))}))
    starts = t.histogram("ts", every="1d", tz="Etc/GMT+4")["start"].to_pylist()
    assert [start.date() for start in starts] == [date(1677, 9, 20), date(2262, 4, 11)]


@pytest.mark.parametrize(
    ("values", "every", "expected"),
    [
        (pa.array([-1, 0, 9, 10, None], pa.int8()), 10, [(-10, 1), (0, 2), (10, 1)]),
        ([1, 2, 3], 2.5, [(0.0, 2), (2.5, 1)]),
        ([1, 2, 3], "2", [(0, 1), (2, 2)]),
        ([2**53 + 1, 2**53 + 2], 1.0, [(2**53 + 1, 1), (2**53 + 2, 1)]),
        ([-(2**63), 1], 10, [(-(2**63) - 2, 1), (0, 1)]),
        ([-1, 1], 10**30, [(-(10**30), 1), (0, 1)]),
        ([-1, 1], 1e40, [(-1e40, 1), (0, 1)]),
        (pa.array([2**64 - 1], pa.uint64()), 10, [(2**64 - 6, 1)]),
        ([Decimal("0.3"), Decimal("-0.05")], 0.1, [(Decimal("-0.1"), 1), (Decimal("0.3"), 1)]),
        ([Decimal("-0.3")], 1e50, [(-1e50, 1)]),
        (
            [-0.0, np.nan, -np.inf, 0.7],
            np.float32(0.5),
            [(-np.inf, 1), (0, 1), (0.5, 1), ("nan", 1)],
        ),
        (pa.array([None], pa.int64()), None, []),
        (pa.nulls(2), "1h", []),
    ],
    ids=lambda each: str(each)[:20].replace("\n", ""),
)
def test_bins_of_numbers(db, values, every, expected):
    t = db.create_table("t", pa.table({"x": values}))
    assert tuples(t.histogram("x", every=every)) == expected


@pytest.mark.parametrize(
    ("values", "every"),
    [
        (np.arange(0, 3600, 7).astype("M8[s]"), "1m"),
        (np.arange(0, 60 * 24).astype("M8[h]").astype("M8[ns]"), "1d"),
        (np.arange(0, 1800).astype("M8[D]"), "1mo"),
        (np.arange(3).astype("M8[D]"), "1d"),
        (np.arange(6000), "100"),
        (np.arange(5), "1"),
        (np.r_[np.linspace(0, 1.2, 99), np.inf, np.nan], "0.02"),
        (np.array([-1.7e308, 1.7e308]), "5E+306"),
        (np.array([0, 1e-322]), "1E-300"),
    ],
    ids=lambda each: str(getattr(each, "dtype", each)),
)
def test_the_width_is_chosen_for_about_sixty_bins(db, values, every):
    t = db.create_table("t", pa.table({"x": values}))
    found = t.histogram("x")
    assert found.schema.metadata == {b"every": every.encode()}
    assert tuples(found) == tuples(t.histogram("x", every=every))
    assert sum(found["count"].to_pylist()) == len(values)


@pytest.fixture(scope="module")
def t():
    start = datetime(2025, 1, 1, tzinfo=UTC)
    rows = [
        {"n": n, "count": n % 2, "ts": start + timedelta(hours=n), "day": date(2025, 1, 1)}
        | {"a b": "xy"[n % 2], "s": {"k": n}, "tags": ["a"], "ok": n < 3, "f(x)": 1.5}
        for n in range(30)
    ]
    return opened("memory://", most_groups=20, most_bins=10).create_table("t", rows)


def test_a_column_is_named_by_as_or_as_it_was_written(t):
    asked = ['COUNT( * ) as "a, ""b"""', "Sum(N), max(s.k) AS top", 'count(distinct "a b")']
    found = t.aggregate(iter([*asked, "sum(ok)", 'min("f(x)")']), "n < 4", by="A B")
    names = ["a b", 'a, "b"', "Sum(N)", "top", asked[2], "sum(ok)", 'min("f(x)")']
    assert found.column_names == names
    assert tuples(found) == [("x", 2, 2, 2, 1, 2, 1.5), ("y", 2, 4, 3, 1, 1, 1.5)]


@pytest.mark.parametrize("by", [[], ["a b"]])
def test_no_matches_give_the_same_types_as_some(t, by):
    asked = ["count(*)", "count(s)", "count(DISTINCT n)", "sum(n)", "avg(n)", "min(ts)"]
    found = t.aggregate(asked, "n < 0", by)
    assert found.schema == t.aggregate(asked, None, by).schema
    assert tuples(found) == ([] if by else [(0, 0, 0, None, None, None)])
    assert t.histogram("ts", "n < 0", by="ok").schema == t.histogram("ts", "n < 2", by="ok").schema


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (2**63 - 1, pa.int64()),
        (-(2**63), pa.int64()),
        (2**64 - 1, pa.uint64()),
        (Decimal("-9999999999999999.99"), pa.decimal128(18, 2)),
        (-(10**33), pa.decimal128(38, 0)),
        (10**70, pa.decimal256(76, 0)),
    ],
)
def test_sums_do_not_overflow(db, value, kind):
    t = db.create_table("t", pa.table({"x": pa.array([value, None] * 5000, kind)}))
    t.append(pa.table({"x": pa.array([value], kind)}))
    assert tuples(t.aggregate(["sum(x)", "avg(x)"])) == [(value * 5001, float(value))]


def test_a_sum_that_no_decimal_holds_is_refused(db):
    t = db.create_table("t", pa.table({"x": pa.array([10**38 - 1] * 2, pa.decimal128(38, 0))}))
    with pytest.raises(QueryError, match="38 digits"):
        t.aggregate(["sum(x)"])
    assert tuples(t.aggregate(["avg(x)"])) == [(1e38,)]


def test_a_bin_that_no_decimal_holds_is_refused(db):
    t = db.create_table("t", pa.table({"x": pa.array([1 - 10**76], pa.decimal256(76, 0))}))
    with pytest.raises(QueryError, match="least decimal"):
        t.histogram("x", every=10)


def test_the_limits_count_groups_and_bars_and_not_values(t):
    assert len(t.aggregate(["count(*)"], "n < 20", ["n"])) == 20
    assert tuples(t.aggregate(["count(DISTINCT n)"])) == [(30,)]
    assert len(t.histogram("ts", "n < 10", "1s")) == 10


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("aggregate", (["count(*)"], "n < 21", ["n"]), "over 20 groups"),
        ("aggregate", (["count(DISTINCT ts)"], None, ["n"]), "over 20 groups"),
        ("aggregate", (["mode(n)"],), r"Write count\(\*\)"),
        ("aggregate", (["sum(n + 1)"],), "unknown column"),
        ("aggregate", (["sum(n"],), "not an aggregate"),
        ("aggregate", (["sum(*)"],), "needs a column"),
        ("aggregate", (["sum(DISTINCT n)"],), "only with count"),
        ("aggregate", (["sum(ts)"],), "needs numbers"),
        ("aggregate", (["min(s)"],), "such as s.k"),
        ("aggregate", (["max(s.kk)"],), "did you mean k"),
        ("aggregate", (["count(*) AS n"], None, ["n"]), "two columns would be named 'n'"),
        ("aggregate", (["count(*)"], None, 5), "by must be a list"),
        ("aggregate", ([],), "at least one"),
        ("aggregate", (None,), "at least one"),
        ("aggregate", ([5],), "is a string"),
        ("histogram", ("ts", "n < 11", "1s"), "over 10 bars"),
        ("histogram", ("a b",), "needs timestamps, dates or numbers"),
        ("histogram", ("ts", None, 5), "such as '15m'"),
        ("histogram", ("ts", None, "0h"), "such as '15m'"),
        ("histogram", ("ts", None, "999999999w"), "too wide"),
        ("histogram", ("ts", None, "999999999mo"), "too wide"),
        ("histogram", ("ts", None, "999999999w", None, "Europe/Paris"), "too wide"),
        ("histogram", ("day", None, "1h"), "whole days"),
        ("histogram", ("n", None, -1), "a number above zero"),
        ("histogram", ("n", None, float("nan")), "a number above zero"),
        ("histogram", ("ts", None, "1d", "count"), "of its own"),
        ("histogram", ("ts", None, "1d", None, "Mars/Olympus"), "unknown time zone"),
        ("histogram", ("ts", None, "1d", None, "Europe"), "unknown time zone"),
        ("facet", ("s",), "Name one of its fields"),
        ("take", ([1.5],), "a row's id"),
        ("take", (5,), "list of row ids"),
    ],
    ids=str,
)
def test_refusals(t, method, arguments, message):
    with pytest.raises(QueryError, match=message):
        getattr(t, method)(*arguments)
