"""However a table came to hold its rows, every way of reading it agrees with DuckDB."""

from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise
from time import tzset

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.index.filters.strategies import SCALARS, arrays, duckdb_rows, filters, tables
from tests.index.filters.traps import TRAPS
from tests.index.table.asking import Twins, comparable, counted
from tests.index.table.driving import BUCKET, SEGMENT, opened, skip_to_edge

CHUNK = 2**16
NARROWER = {
    pa.int64(): [pa.int8(), pa.uint32()],
    pa.int16(): [pa.int8(), pa.uint8()],
    pa.uint64(): [pa.uint8()],
    pa.float64(): [pa.float32(), pa.int32()],
    pa.decimal128(24, 2): [pa.decimal128(5, 2), pa.int64()],
    pa.timestamp("us"): [pa.timestamp("s")],
    pa.time64("us"): [pa.time32("s")],
    pa.binary(): [pa.binary(2)],
}
NARROWER |= {pa.list_(wide): list(map(pa.list_, own)) for wide, own in NARROWER.items()}


# Small limits, so that a few rows get lanes, hashes and temporary files.
LIMITS = st.fixed_dictionaries(
    {
        "fresh_rows": st.sampled_from([1, 1, 20, 4096]),
        "chunked_values": st.sampled_from([1, 1, 1000]),
        "unique_values": st.sampled_from([2, 2, 500]),
        "sort_bytes": st.sampled_from([2000, 2**27]),
    }
)


@st.composite
def histories(draw):
    """Batches to append, and the one table that they make. Each row has its number in `row`."""
    final = draw(tables(max_rows=16))
    if draw(st.booleans()):
        wide = arrays(draw(st.sampled_from(list(NARROWER))), len(final))
        final = final.set_column(0, "x", draw(wide))
    size, early, widened = draw(st.integers(0, 5)), {}, {}
    for field in final.schema:
        kind = draw(st.sampled_from([*NARROWER.get(field.type, []), field.type, pa.null(), None]))
        values = pa.nulls(size) if kind in (None, pa.null()) else draw(arrays(kind, size))
        widened[field.name] = values.cast(field.type)
        if kind is not None:
            early[field.name] = values
    # Repeating each row spreads them over many blocks. With only a few, no lane would be read.
    repeats = st.sampled_from([1, 400, 150])
    before, after = (np.arange(n).repeat(draw(repeats)) for n in (size, len(final)))
    whole = pa.concat_tables([pa.table(widened).take(before), final.take(after)])
    whole, size = whole.append_column("row", pa.array(range(len(whole)))), len(before)
    cuts = {size, len(whole), *draw(st.lists(st.integers(size, len(whole)), max_size=2))}
    first = pa.table({n: own.take(before) for n, own in early.items()} | {"row": whole[-1][:size]})
    return [first, *(whole[a:b] for a, b in pairwise(sorted(cuts)))], whole


def filled(db, batches, draw):
    """A table of the batches, with gaps between their ids, and with any choice of indexes."""
    first = batches[0].column_names[:1]
    t = db.create_table("t", batches[0], draw(st.sampled_from([None, None, [], first])))
    for batch in batches[1:]:
        if edge := draw(st.sampled_from([0, 0, 512, CHUNK, BUCKET, SEGMENT])):
            skip_to_edge(t, edge, draw(st.sampled_from([1, 700])))
        t.append(batch)
    return t


@settings(max_examples=settings().max_examples // 2)
@given(histories(), LIMITS, st.data())
def test_random_tables_and_questions(history, limits, data):
    (batches, whole), draw = history, data.draw
    db, names = opened("memory://", **limits), whole.column_names[:-1]
    t = filled(db, batches, draw)
    whole = whole.append_column("_id", pa.array(t.ids(), pa.int64()))
    start, count = draw(st.integers(0, len(whole))), draw(st.sampled_from([0, 2, 600]))
    t.delete(f'"row" >= {start} AND "row" < {start + count}')
    whole = pa.concat_tables([whole[:start], whole[start + count :]])
    if draw(st.booleans()):
        db.compact()

    keys = [None, *(name for name in names if not pa.types.is_nested(whole[name].type))]
    wheres = ["TRUE", *(draw(filters(whole.select(names))) for _ in range(2))]
    for where, answer in zip(wheres, duckdb_rows(whole, wheres), strict=True):
        if answer is not None:
            twins = Twins(t, where, whole.take(pa.array(answer, pa.int64())))
            twins.check_matches()
            name, other = draw(st.sampled_from(names)), draw(st.sampled_from(keys))
            twins.check_all(name, other, draw(st.booleans()))
    assert db.verify() == []


@pytest.mark.parametrize("kind", [*SCALARS, pa.list_(pa.string())], ids=str)
def test_facets_from_postings(db, kind):
    values = SCALARS[kind][1] if kind in SCALARS else [["a", "b", "a"], [], [None, "b"]]
    data = pa.table({"x": pa.array([*values, None] * 40, kind)})
    t = db.create_table("t", data)
    found = t.facet("x")
    assert {comparable(v): n for v, n in found.items()} == counted(data["x"].to_pylist())
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_facets_of_many_values_skip_deleted_rows(db):
    t = db.create_table("t", {"n": list(range(9000)), "v": [n % 3000 for n in range(9000)]})
    t.delete("n BETWEEN 10 AND 4000")
    expected = Counter(n % 3000 for n in (*range(5, 10), *range(4001, 9000)))
    assert t.facet("v", "n >= 5") == expected
    db.compact()
    assert t.facet("v", "n >= 5") == expected


@pytest.mark.parametrize("indexed", [None, []])
@pytest.mark.parametrize(("values", "where", "expected"), TRAPS)
def test_what_other_indexes_got_wrong(db, indexed, values, where, expected):
    t = db.create_table("t", pa.table({"x": values}), indexed)
    assert list(t.ids(where)) == expected
    assert t.count(where) == len(expected)


@pytest.mark.parametrize("zone", ["UTC", "JST-9", "PST8"])
@pytest.mark.parametrize("indexed", [None, []])
def test_the_hosts_time_zone_changes_nothing(db, zone, indexed):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", zone)
            tzset()
            hours = [datetime(2025, 1, 1, hour) for hour in range(24)]
            data = [{"naive": h, "aware": h.replace(tzinfo=UTC)} for h in hours]
            t = db.create_table("t", data, indexed)
            for name in ("naive", "aware"):
                where = f"{name} >= '2025-01-01 10:00' AND {name} < :end"
                assert list(t.ids(where, {"end": hours[12]})) == [10, 11]
    finally:
        tzset()
