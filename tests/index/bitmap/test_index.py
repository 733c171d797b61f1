"""`BitmapIndex` against Python's sets."""

import asyncio
from collections import defaultdict
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import index
import persist
from index import (
    BitmapIndex,
    BitmapKey,
    BitmapLiteral,
    BitmapQuery,
    BitmapTerm,
    InputError,
    Item,
    QueryError,
    ScanDirection,
    ScanFaultError,
    eval_bitmap_query_bucket_iter,
    eval_bitmap_query_stream,
    flatten_watermarked_buckets,
)
from persist.testing import FaultyBlob

SIZE, ALL = BitmapIndex.bucket_size, range(2**64)
UP, DOWN = ScanDirection.ASCENDING, ScanDirection.DESCENDING
VALUES = [b"a", b"a\0", b"a\0\0", b"a\0\x01", b"a\0\xff", b"a\0\x01" + bytes(8), b"ab", b"\0"]
KEYS = [*(BitmapKey(0, value) for value in VALUES), BitmapKey(1, b"a"), BitmapKey.EXISTS]
A, B = KEYS[:2]
EDGES = [0, 1, 2, SIZE - 1, SIZE, 2**32 - 1, 2**32, 2**63, 2**64 - SIZE, 2**64 - 1]
MEMBERS = st.lists(st.sampled_from(EDGES), max_size=6) | st.sampled_from(
    [range(70), range(30, 200, 2), range(SIZE - 70, SIZE + 70)]
)
CHANGES = st.tuples(
    st.sampled_from(["add", "add", "remove"]), st.dictionaries(st.sampled_from(KEYS), MEMBERS)
)
LITERALS = st.builds(BitmapLiteral, st.sampled_from(KEYS), st.booleans())
TERMS = st.lists(st.lists(LITERALS, min_size=1, max_size=3), min_size=1, max_size=3)


def all_of(*keys):
    return BitmapQuery([BitmapTerm([BitmapLiteral.include(key) for key in keys])])


def scan(source, query, members=ALL, direction=UP, **options):
    buckets = eval_bitmap_query_bucket_iter(source, query, members, SIZE, direction, **options)
    flat = flatten_watermarked_buckets(buckets, members, SIZE, direction)
    return [each.value for each in flat if isinstance(each, Item)]


def scan_async(source, query, members, direction):
    async def collect():
        stream = eval_bitmap_query_stream(source, query, members, SIZE, direction)
        return [each.value async for each in stream if isinstance(each, Item)]

    return asyncio.run(collect())


@pytest.fixture
def store():
    return persist.open("memory://")


@given(
    st.lists(CHANGES | st.just(("compact", None)), max_size=8),
    TERMS,
    st.lists(st.sampled_from([*EDGES, 2**64]), min_size=2, max_size=2).map(sorted),
    st.sampled_from([UP, DOWN]),
)
def test_random_changes_and_queries(steps, terms, ends, direction):
    store, sets = persist.open("memory://"), defaultdict(set)
    bitmaps = BitmapIndex(store, "ids")
    for step, change in steps:
        if step == "compact":
            store.compact()
            continue
        getattr(bitmaps, step)(change)
        for key, members in change.items():
            sets[key] = sets[key].union(members) if step == "add" else sets[key] - set(members)
    source = bitmaps.source()
    assert all(scan(source, all_of(key)) == sorted(sets[key]) for key in KEYS)

    near = range(max(0, ends[0] - 80), min(2**64, ends[0] + 80))
    sets[BitmapKey.UNIVERSE] = set(near)
    for anchor, members in [(BitmapKey.EXISTS, range(*ends)), (BitmapKey.UNIVERSE, near)]:
        query, expected = BitmapQuery([BitmapTerm.anchored(t, anchor) for t in terms]), set()
        for term in query.terms:
            found = set.intersection(*(sets[x.key] for x in term.literals if not x.negated))
            expected |= found.difference(*(sets[x.key] for x in term.literals if x.negated))
        expected = sorted((m for m in expected if m in members), reverse=direction is DOWN)
        assert scan(source, query, members, direction) == expected
        assert scan_async(source, query, members, direction) == expected


def test_ids_and_count_of_an_expression(store):
    red, blue, sold = (BitmapKey(1, name) for name in (b"red", b"blue", b"sold"))
    bitmaps, far = BitmapIndex(store, "ids"), 2**64 - 1
    assert (list(bitmaps.ids(red)), bitmaps.count(~red)) == ([], 0)
    old = bitmaps.add({BitmapKey.EXISTS: [1, 2, SIZE, far], red: [1, far], blue: [2, SIZE]})
    bitmaps.add({sold: [1, SIZE]})
    for expression, expected in [
        (red, [1, far]),
        (~sold, [2, far]),
        ((red | blue) & ~sold, [2, far]),
        (~(red | sold), [2]),
        (red & blue, []),
    ]:
        assert list(bitmaps.ids(expression)) == expected
        assert bitmaps.count(expression) == len(expected)
    bitmaps.ids(red).clear()
    assert bitmaps.count(red) == 2
    assert BitmapIndex(store.at(old), "ids").count(~sold) == 4
    for wrong in (BitmapKey.UNIVERSE, "red", None):
        with pytest.raises(index.QueryError):
            bitmaps.count(wrong)


def test_a_removal_outlives_compactions_that_leave_out_the_add(store):
    bitmaps = BitmapIndex(store, "ids")
    many = np.random.default_rng(0).integers(0, 2**27, 200_000)
    bitmaps.add({A: many, B: [1]})
    store.compact()
    (oldest,) = store.meta.arrangements[0].trace_batches
    bitmaps.remove({A: many[:100]})
    for n in range(50):
        bitmaps.add({B: [n]})
    first, *newer = store.meta.arrangements[0].trace_batches
    assert first.keys == oldest.keys
    assert newer
    bitmaps.add({A: many[:1]})
    expected = sorted(set(many.tolist()) - set(many[1:100].tolist()))
    assert scan(bitmaps.source(), all_of(A)) == expected
    store.compact()
    assert scan(bitmaps.source(), all_of(A)) == expected


def test_a_rare_key_seeks_through_a_common_one():
    blob = FaultyBlob()
    common = np.arange(100_000, dtype=np.uint64) * np.uint64(SIZE)
    rare = common[7::20_000].tolist()
    BitmapIndex(persist.open(blob), "ids").add({A: common, B: rare})
    for direction in (UP, DOWN):
        source, metrics = BitmapIndex(persist.open(blob, read_only=True), "ids").source(), []
        blob.calls.clear()
        found = scan(source, all_of(A, B), ALL, direction, on_metrics=metrics.append)
        assert found == sorted(rare, reverse=direction is DOWN)
        assert metrics[0].buckets_evaluated <= 10 * len(rare)
        assert blob.count("get") <= 4 * len(rare)


def test_a_source_is_fixed_and_other_handles_see_commits(location):
    store = persist.open(location)
    bitmaps = BitmapIndex(store, "ids")
    seqno = bitmaps.add({A: [1, 2]})
    source = bitmaps.source()
    BitmapIndex(index.open(location).store, "ids").remove({A: iter([1])})
    assert (source.seqno, scan(source, all_of(A))) == (seqno, [1, 2])
    assert scan(bitmaps.source(), all_of(A)) == [2]
    assert scan(BitmapIndex(store.at(seqno), "ids").source(), all_of(A)) == [1, 2]


def test_an_expired_source_is_a_fault_and_not_an_end(store):
    bitmaps = BitmapIndex(store, "ids")
    bitmaps.add({A: np.random.default_rng(0).integers(0, 2**27, 50_000)})
    source = bitmaps.source()
    bitmaps.add({A: [1]})
    store.compact()
    store._view.engine.cache.clear()
    store.gc(timedelta(0))
    with pytest.raises(ScanFaultError) as fault:
        scan(source, all_of(A))
    assert isinstance(fault.value.__cause__, persist.ExpiredError)


def test_more_members_than_are_held_at_once(store):
    bitmaps = BitmapIndex(store, "ids")
    bitmaps.add({B: [5], A: np.arange(SIZE + 10)[::-1], KEYS[2]: [5]})
    buckets = bitmaps.source().scan_bucket_iter(A, ALL, UP)
    assert [(bucket, len(bitmap)) for bucket, bitmap in buckets] == [(0, SIZE), (1, 10)]
    assert scan(bitmaps.source(), all_of(*KEYS[:3])) == [5]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        *(({B: bad}, InputError) for bad in ([-1], [2**64], [1.5], ["1"], 5, b"12", None)),
        ({B: np.array([-1])}, InputError),
        ({B: np.array([0.5])}, InputError),
        ({b"a": [1]}, QueryError),
        ({BitmapKey.UNIVERSE: [1]}, QueryError),
    ],
    ids=str,
)
def test_a_bad_change_is_refused_whole(store, change, error):
    bitmaps = BitmapIndex(store, "ids")
    with pytest.raises(error):
        bitmaps.add({A: [1], **change})
    assert scan(bitmaps.source(), all_of(A)) == []


def test_another_bucket_size_is_refused(store):
    source = BitmapIndex(store, "ids").source()
    with pytest.raises(QueryError, match="size"):
        list(eval_bitmap_query_bucket_iter(source, all_of(A), ALL, 2**16, UP))


def test_what_is_not_a_bitmap_index(store):
    store.register("orders")
    with pytest.raises(persist.RejectedError, match="not a bitmap index"):
        BitmapIndex(store, "orders")
    with pytest.raises(persist.NotFoundError, match="no bitmap index"):
        BitmapIndex(store.at(1), "ids")


def test_a_database_is_not_taken_for_its_store():
    with index.open("memory://") as db, pytest.raises(InputError, match=r"database's \.store"):
        BitmapIndex(db, "ids")


def test_postings_land_with_a_transaction_or_not_at_all():
    store = persist.open("memory://")
    bitmaps, records = BitmapIndex(store, "b"), store.map("m")
    with pytest.raises(persist.ConflictError), store.transaction() as tx:
        bitmaps.add({B: [tx.get(records, "next", 0)]}, tx=tx)
        records.put("next", 1)
    with store.transaction() as tx:
        assert bitmaps.add({A: iter([1, 2, 3])}, tx=tx) is None
        bitmaps.remove({A: [2, 3]}, tx=tx)
        bitmaps.add({A: [3]}, tx=tx)
        tx.put(records, "next", 4)
        assert bitmaps.count(A) == 0
    assert (list(bitmaps.ids(A | B)), bitmaps.source().seqno) == ([1, 3], tx.seqno)
    for other in (persist.open("memory://").transaction(), tx, "tx"):
        with pytest.raises(persist.RejectedError):
            bitmaps.add({A: [9]}, tx=other)
