"""`compare`, against a model that counts every value of every path."""

import json
import random
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest

from index import QueryError, ScanCancelledError
from index.format.rows import RowReader
from persist.testing import FaultyBlob
from tests.index.table.driving import SMALL, opened, skip_to_edge
from tests.index.table.test_format1 import PEOPLE, TEAM, stored

LAYOUTS = {
    "fresh": {},
    "lanes": SMALL | {"slab_bytes": 40_000},
    "pooled": SMALL | {"slab_bytes": 40_000, "named_keys": 3},
}


def values_in(value, path=()):
    """Yield each path and value, as `compare` spells them."""
    if isinstance(value, str) and value.startswith("{"):
        yield from values_in(json.loads(value), path)
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from values_in(inner, (*path, key if key.isidentifier() else f'"{key}"'))
    elif isinstance(value, list):
        for inner in value:
            yield from values_in(inner, path)
    elif value is not None:
        yield (
            ".".join(path),
            value if isinstance(value, str) else json.dumps(value).removesuffix(".0"),
        )


def modelled(matches, baseline, left_out, limit):
    ours, theirs = (
        Counter(pair for row in rows for pair in set(values_in(row)))
        for rows in (matches, baseline)
    )
    found = []
    for (path, value), count in ours.items():
        shares = Fraction(count, len(matches)), Fraction(theirs[path, value], len(baseline) or 1)
        if shares[0] > shares[1] and path not in left_out:
            found.append((shares[1] - shares[0], path, value, count, *map(float, shares)))
    return [each[1:] for each in sorted(found)[:limit]]


def found(table, *arguments, **options):
    return [tuple(row.values()) for row in table.compare(*arguments, **options).to_pylist()]


def event(n, chance):
    bad = chance.random() < 0.3
    pick = chance.choice
    row = {
        "n": n,
        "status": pick([500, 503]) if bad else 200,
        "host": pick(["a", "b", "b", "b"] if bad else "abcd"),
        "request": "retry" if chance.random() < (0.25 if bad else 0.03) else f"r{n}",
        "tags": chance.choices(["x", "y", "z", 9, "9"][: 5 if bad else 3], k=chance.randrange(4)),
        "actor": {"name": pick(["ann", "bob", None]), "mfa": chance.random() < 0.3 + 0.4 * bad},
        "detail": {"ms": pick([9, "9", 1.5, 2.0, 2, "slow"][bad:]), f"k.{n % 7}": n % 2},
        "items": [{"sku": pick("pq" if bad else "pqrs")} for _ in range(chance.randrange(3))],
        "body": json.dumps({"code": pick([1, 2] if bad else [1, 3])}),
    }
    return row | ({"rare": {"why": "disk"}} if bad and n % 5 == 0 else {})


def load(db, rows, folder):
    (file := folder / f"{rows[0]['n']}.jsonl").write_text(
        "".join(f"{json.dumps(r)}\n" for r in rows)
    )
    db.load("t", file)
    return db["t"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_agrees_with_the_model(layout, tmp_path):
    chance = random.Random(layout)
    rows = [event(n, chance) for n in range(204)]
    db = opened("memory://", **LAYOUTS[layout])
    t = load(db, rows[:100], tmp_path)
    skip_to_edge(t, 2**20, 40)
    load(db, rows[100:200], tmp_path)
    load(db, rows[200:], tmp_path)
    questions = [
        ("status >= 500", lambda r: r["status"] >= 500, None, None, {"status"}),
        ("n < 3", lambda r: r["n"] < 3, None, None, {"n"}),
        (
            "ACTOR.mfa",
            lambda r: r["actor"]["mfa"],
            "n > 180",
            lambda r: r["n"] > 180,
            {"actor.mfa"},
        ),
        ("host = 'a'", lambda r: r["host"] == "a", "TRUE", lambda r: True, {"host"}),
        ("n >= 0", lambda r: True, None, None, {"n"}),
    ]
    for _ in ("as loaded", "with rows deleted"):
        for where, matches, baseline, in_baseline, named in questions:
            ours = list(filter(matches, rows))
            theirs = (
                list(filter(in_baseline, rows)) if baseline else [r for r in rows if r not in ours]
            )
            for limit in (4, 1000):
                assert found(t, where, baseline, limit) == modelled(ours, theirs, named, limit)
        t.delete("host = 'b' AND n > 50")
        rows = [row for row in rows if not (row["host"] == "b" and row["n"] > 50)]


def test_a_new_handle_on_remote_storage_gives_the_same_and_so_does_its_view(tmp_path):
    chance, blob = random.Random(0), FaultyBlob(concurrency=64)
    rows = [event(n, chance) for n in range(150)]
    load(opened(blob, **LAYOUTS["lanes"], inline_bytes=0), rows, tmp_path).delete("n = 7")
    for below, table in [(150, opened(blob)["t"]), (99, opened(blob)["t"].where("n < 99"))]:
        live = [row for row in rows[:below] if row["n"] != 7]
        sides = [[row for row in live if (row["status"] > 200) == side] for side in (True, False)]
        assert found(table, "status > 200", limit=30) == modelled(*sides, {"status"}, 30)


def test_it_reads_the_rows_of_an_older_format():
    t = opened(stored())["people"]
    simple = {name for name, value in PEOPLE[0].items() if isinstance(value, str | int)}
    sides = [[row for row in PEOPLE if (row["team"] == TEAM) == side] for side in (True, False)]
    got = [each for each in found(t, f"team = '{TEAM}'", limit=10**6) if each[0] in simple]
    assert got == [each for each in modelled(*sides, {"team"}, None) if each[0] in simple] != []


@pytest.mark.parametrize("limits", [{}, {"fresh_rows": 0}])
def test_a_path_counts_what_a_filter_on_it_finds_in_any_letter_case(limits, tmp_path):
    objects = [
        {"Name": "x"},
        {"name": "x"},
        {"k": 1, "K": 2},
        {"k": 2},
        {"NAME": "x"},
        {"other": 1},
        {},
    ]
    rows = [{"n": n, "o": each} for n, each in enumerate(objects)]
    t = load(opened("memory://", **limits), rows, tmp_path)
    got = [each[:3] for each in found(t, "n < 4")]
    assert got == [("o.K", "2", 2), ("o.k", "1", 1), ("o.k", "2", 1), ("o.Name", "x", 2)]
    for path, value, count in got:
        assert t.count(f"n < 4 AND {path} = '{value}'") == count


@pytest.mark.parametrize("limits", [{}, {"fresh_rows": 0}])
def test_a_path_has_its_commonest_spelling(limits, tmp_path):
    objects = [{"tls": "a"}] * 3 + [{"TLS": "b"}, {"tls": "c"}]
    rows = [{"n": n, "o": each} for n, each in enumerate(objects)]
    t = load(opened("memory://", **limits), rows, tmp_path)
    assert [each[:3] for each in found(t, "n < 4")] == [("o.tls", "a", 3), ("o.tls", "b", 1)]


@pytest.mark.parametrize("limits", [{}, {"fresh_rows": 0}])
def test_values_of_every_type_are_text_that_a_filter_takes(limits):
    columns = {
        "at": [datetime(2025, 1, 2, 3, tzinfo=UTC)] * 2 + [None],
        "blob": [b"\x00a", b"\x00a", b""],
        "f": [0.0, -0.0, 1.0],
        "half": pa.array([1.5, 1.5, 2.0]).cast(pa.float16()),
        "labels": pa.array([[("a b", "c")]] * 2 + [[]], pa.map_(pa.string(), pa.string())),
        "ok": [True, True, False],
        "order": [Decimal("1.50"), Decimal("1.50"), Decimal(2)],
    }
    t = opened("memory://", **limits).create_table("t", pa.table(columns))
    got = found(t, "_id < 2")
    values = ["0", "1.5", "1.50", "2025-01-02T03:00:00Z", "\\x00a", "c", "true"]
    assert sorted(value for _, value, *_ in got) == values
    for path, value, *counts in got:
        assert (t.count(f"{path} = :v", {"v": value}), counts) == (2, [2, 1.0, 0.0])


def test_a_field_is_told_apart_from_a_column_with_a_dot_in_its_name(db):
    t = db.create_table("t", [{"a.b": n // 2, "a": {"b": n % 2}} for n in range(4)])
    assert [each[:2] for each in found(t, "_id = 1")] == [('"a"."b"', "1"), ('"a.b"', "0")]
    assert t.fields()["path"].to_pylist() == ['"a"."b"', '"a.b"']
    assert t.context(1, by=['"a"."b"']).schema.metadata[b"ids"] == b"1,3"


def test_it_follows_changes_of_the_columns():
    rows = [{"n": n, "a": f"{n < 5:02}", "b": n < 5, "c": n < 5} for n in range(20)]
    t = opened("memory://", fresh_rows=0).create_table("t", rows)
    t.drop_column("b")
    t.rename_column("c", "d")
    t.set_type("d", "string")
    assert found(t, "n < 5") == [("a", "01", 5, 1.0, 0.0), ("d", "true", 5, 1.0, 0.0)]


def test_text_that_is_all_different_is_not_read_unless_it_could_rank(monkeypatch):
    rows = [{"n": n, "id": f"id{n}", "kind": "ab"[n < 20]} for n in range(100)]
    t = opened("memory://", unique_values=8, fresh_rows=0).create_table("t", rows)
    taken, take = [], RowReader.take

    def watched(reader, ids, *others, **options):
        taken.extend(ids.tolist())
        return take(reader, ids, *others, **options)

    monkeypatch.setattr(RowReader, "take", watched)
    assert (found(t, "n < 20", limit=1), taken) == ([("kind", "b", 20, 1.0, 0.0)], [])
    assert found(t, "n < 20", limit=2)[1] == ("id", "id0", 1, 0.05, 0.0)
    assert set(taken) == set(range(20))


def test_its_arguments(db):
    t = db.create_table("t", [{"n": n, "odd": n % 2} for n in range(4)])
    assert found(t, "n = :a", "n IN :b", params={"a": 1, "b": [0, 3]}) == [
        ("odd", "1", 1, 1.0, 0.5)
    ]
    empty = t.compare("FALSE")
    assert empty.column_names == ["path", "value", "count", "share", "baseline_share"]
    assert (len(empty), empty.schema) == (0, t.compare("n = 1").schema)
    for arguments in [(None,), ("n = 1", "m = 1"), ("n = 1", ""), ("n = 1", None, 0)]:
        with pytest.raises(QueryError):
            t.compare(*arguments)
    with pytest.raises(ScanCancelledError):
        t.compare("n = 1", timeout=0)
