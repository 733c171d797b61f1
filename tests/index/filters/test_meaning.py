"""Known traps, parameters, and the shape of the compiled tree."""

import datetime as dt
import enum
import os
import subprocess
import sys
import time
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from index import filters
from index.filters import FALSE, TRUE, Among, And, Like, compile_filter, fingerprint
from tests.index.filters.running import column, rows
from tests.index.filters.traps import TRAPS

NOON = dt.datetime(2024, 6, 1, 12)
HOURS = [NOON + dt.timedelta(hours=n) for n in (-1, 0, 1)]
COLUMNS = {
    "s": pa.string(),
    "n": pa.int64(),
    "ts": pa.timestamp("us"),
    "price": pa.decimal128(6, 2),
    "tags": pa.list_(pa.string()),
}


def tree(where, **params):
    return compile_filter(where, params, COLUMNS)


@pytest.mark.parametrize(
    ("values", "where", "expected"),
    [
        *TRAPS,
        ([1, 2, None], "x NOT IN (1, NULL)", []),
        ([None, None], "x = 1 OR NOT x LIKE 'a' OR NOT x OR NOT list_contains(x, 1)", []),
        ([None, None], "x IS NULL", [0, 1]),
        ([1, None], "x NOT IN ()", [0]),
        ([[1], [None], [], None], "NOT list_contains(x, NULL)", [2]),
        ([[1], [None], [], None], "list_contains(x, NULL) IS NULL", [0, 1, 3]),
        ([[], [None], None], "NOT list_contains(x, 1)", [0, 1]),
        ([[b"a"], []], "NOT list_contains(x, NULL)", [1]),
        ([[True], [False]], "list_contains(x, 1) AND x = 't'", [0]),
        ([[1, 7], [0]], "list_contains(x, TRUE) AND list_contains(x, '007')", [0]),
        ([{"a": 1}, None], "x IS NOT NULL", [0]),
        (HOURS, "x = '2024-06-01 14:00:00+02:00'", [1]),
        (HOURS, "x < 'infinity' AND x > 'epoch' AND x < '10000-01-01'", [0, 1, 2]),
        ([0, 1], "x < '1e999999999' AND x > '-1e999999999' AND x = '1e-999999999'", [0]),
        ([dt.timedelta(hours=1), dt.timedelta(hours=30)], "x > '25:00:00'", [1]),
    ],
)
def test_traps(values, where, expected):
    assert rows(column(values), where) == expected


def test_fixed_size_lists():
    table = column([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2))
    assert rows(table, "list_contains(x, 3)") == [2]


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_the_hosts_zone_does_not_matter(zone):
    table = column(HOURS, pa.timestamp("us", zone))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "EST5EDT")
            time.tzset()
            for value in ("'2024-06-01 12:00'", "TIMESTAMPTZ '2024-06-01 12:00:00'", ":t"):
                assert rows(table, f"x >= {value}", {"t": NOON}) == [1, 2]
    finally:
        time.tzset()


class Colour(str, enum.Enum):  # noqa: UP042 - this kind's str() is not its value
    RED = "b"


@pytest.mark.parametrize(
    ("values", "parameters"),
    [
        ([1, 2, 3], [2, 2.0, "2", Decimal(2), np.uint8(2), np.float32(2), pa.scalar(2)]),
        (["a", "b", "b' OR TRUE"], ["b", np.str_("b"), Colour.RED]),
        ([False, True], [True, np.True_, "true", 1]),
        ([b"a", b"\xff"], [b"\xff", bytearray(b"\xff"), r"\xff"]),
        ([Decimal("0.2"), Decimal("0.1")], [0.1, "0.1", Decimal("0.10")]),
        ([1.0, float("nan")], [float("nan"), "NaN", Decimal("NaN")]),
        ([dt.date(2024, 5, 1), NOON.date()], [NOON.date(), "2024-06-01", np.datetime64("2024-06")]),
        ([dt.time(1), dt.time(2)], [dt.time(2), "02:00"]),
        ([dt.timedelta(0), dt.timedelta(1)], [dt.timedelta(1), np.timedelta64(24, "h")]),
        (HOURS, [NOON, np.datetime64(NOON, "ns"), pd.Timestamp("2024-06-01 21:00+09:00")]),
    ],
)
def test_parameters(values, parameters):
    for parameter in parameters:
        assert rows(column(values), "x = :p", {"p": parameter}) == [1], parameter


def test_nanoseconds_of_a_parameter_count():
    assert rows(column([0, 1], pa.timestamp("ns")), "x = :p", {"p": pd.Timestamp(1)}) == [1]


@pytest.mark.parametrize("null", [None, pd.NaT, np.datetime64("NaT", "s")])
def test_null_parameters(null):
    assert tree("ts = :p OR ts != :p", p=null) == FALSE
    assert tree(":p IS NULL OR ts = :p", p=null) == TRUE


@pytest.mark.parametrize("kind", [list, tuple, set, frozenset, np.array, pa.array, pd.Series])
def test_list_parameters(kind):
    assert tree("n IN :p", p=kind([3, 1])) == tree("n IN (:p)", p=[1, 3]) == tree("n IN (1, 3)")
    assert tree("n IN :p", p=kind([])) == FALSE
    assert tree("n NOT IN :p", p=kind([])) == TRUE


def test_columns_named_like_keywords():
    table = pa.table({name: [1, 2] for name in ("date", "timestamp", "type", "x", "and", 'a"b')})
    where = 'DATE = 2 AND timestamp IN (2) AND type > 1 AND x = 2 AND "and" = 2 AND "a""b" = 2'
    assert rows(table, where) == [1]


def test_an_exact_name_beats_one_in_another_case():
    assert rows(pa.table({"id": [1, 2], "ID": [2, 1]}), "ID = 1") == [1]


def test_leaves_on_one_column_become_one():
    chain = tree(" OR ".join(f"n = {2 * n}" for n in range(1000)))
    assert chain == tree("n IN :p", p=range(0, 2000, 2))
    assert isinstance(chain, Among)
    assert isinstance(tree("ts >= '2024-01-01' AND (TRUE AND ts < '2025-01-01')"), Among)
    assert tree("s LIKE 'ab%'") == tree("s >= 'ab' AND s < 'ac'")
    assert tree("n = 1 AND s = 'a' AND n = 2") == FALSE
    assert tree(None) == tree("n = 1 OR 1 = 1") == TRUE != FALSE


def test_a_pattern_is_narrowed_by_its_prefix():
    found = tree("s LIKE 'ab%c'")
    assert isinstance(found, And)
    assert found.children[0] == tree("s LIKE 'ab%'")
    assert isinstance(found.children[1], Like)


def test_an_and_of_ors_keeps_its_size():
    found = tree(" AND ".join(f"(n = {i} OR s = '{i}')" for i in range(500)))
    assert [len(child.children) for child in found.children] == [2] * 500


def test_paths_of():
    where = "n < price OR (s ILIKE 'a' AND list_contains(tags, 'a')) OR ts IS NULL"
    assert {path.name for path in filters.paths_of(tree(where))} == set(COLUMNS)


@pytest.mark.parametrize(
    ("where", "shown"),
    [
        ("NOT (s = 'it''s' OR n IS NULL)", "s != 'it''s' AND n IS NOT NULL"),
        ("ts BETWEEN '2024-01-01' AND '2024-02-01'", "ts >= '2024-01-01' AND ts <= '2024-02-01'"),
        ("n IN (1, 3, 5, 7, 9, 11, 13)", "n IN (1, 3, 5, 7, 9, ... 2 more)"),
        ("s > 'a' AND (price < 1.5 OR n = 1)", "s > 'a' AND (price < 1.50 OR n = 1)"),
        ("NOT list_contains(tags, '\x1b')", r"tags IS NOT NULL AND NOT tags = '\x1b'"),
        ("s ILIKE '%a' AND n < price", "s ILIKE '%a' AND n < price"),
    ],
)
def test_text_for_explain(where, shown):
    assert str(tree(where)) == shown


def test_fingerprints_cover_every_value():
    long = [f"{n:0100}" for n in range(100)]
    lists = [long, long[:-1], [*long[:-1], long[-1] + "x"]]
    trees = [tree("s IN :p", p=values) for values in lists]
    trees += [TRUE, FALSE, tree("s LIKE '%a'"), tree("s ILIKE '%a'"), tree("n < price")]
    assert len({fingerprint(each) for each in trees}) == len(set(trees)) == len(trees)


def test_the_fingerprints_in_stored_cursors_still_match():
    assert fingerprint(tree("s = 'a' OR n IS NULL")).hex() == "e12bfeb6261a5dc75b47a70e3be19b46"


def test_each_kind_of_condition_has_its_own_fingerprint():
    conditions = ["search(s, 'a')", "search(s.a, 'a')", "regexp_matches(s, '::/0')", "s <<= '::/0'"]
    conditions += ["s.a = 'a'", "s.b = 'a'", "s.a = 1", "s.a = TRUE", "s.a.b IS NULL"]
    wheres = [*conditions, *(f"NOT {each}" for each in conditions)]
    assert len({fingerprint(tree(where)) for where in wheres}) == len(wheres)


def test_a_new_process_agrees_on_the_fingerprint_and_leaves_pandas_alone():
    script = """if True:
        import sys, numpy as np, pyarrow as pa
        from index import filters
        from index.columns.batch import RowBatch
        from index.format.limits import TableLimits
        from index.values.buffers import text_array
        found = filters.compile_filter("s IN :p", {"p": set("abcdef")}, {"s": pa.string()})
        texts = text_array(['{"a": ["::1 é"]}', None] * 2000, pa.string())
        where = "search(s, 'é') OR s <<= '::/0' OR s.a = 1 OR list_contains(s.a, 'b')"
        batch = RowBatch({"s": texts}, np.arange(len(texts)), TableLimits())
        assert not batch.matches(found).any()
        assert batch.matches(filters.compile_filter(where, None, {"s": pa.string()})).any()
        print(filters.fingerprint(found).hex(), "pandas" in sys.modules)
    """
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == [fingerprint(tree("s IN :p", p=list("fedcba"))).hex(), "False"]


@pytest.mark.parametrize(
    "type",
    [pa.time64("ns"), pa.duration("ns"), pa.timestamp("s", "Asia/Tokyo"), pa.date32()],
    ids=str,
)
def test_arrow_times_as_parameters_lose_nothing(type):
    table = column([2**31 - 2, 2**31 - 1, None], type)
    assert rows(table, "x = :one", {"one": table["x"][1]}) == [1]
    assert rows(table, "x IN :all", {"all": table["x"]}) == [0, 1]


def test_uuids_and_other_libraries_nulls_as_parameters():
    table = column([str(UUID(int=1)), None])
    assert rows(table, "x = :id", {"id": UUID(int=1)}) == [0]
    for null in (pd.NA, np.ma.masked):
        assert rows(table, "x IS NOT DISTINCT FROM :null", {"null": null}) == [1]
