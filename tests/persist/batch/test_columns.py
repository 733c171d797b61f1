"""Sorting, consolidating and merging columns, against Python's own sort."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from persist.batch.columns import binary_array, order_of
from persist.batch.merge import merge_runs
from persist.updates import summed
from tests.persist.batch import rows as r
from tests.persist.model import consolidate


@given(st.lists(r.short_keys | st.binary(max_size=5)) | st.lists(r.keys), st.integers(0, 3))
def test_order_of_is_a_stable_sort_even_of_a_slice(keys, skip):
    keys = [b"pad"] * skip + keys
    array = binary_array(keys)[skip:]
    order = order_of(array).tolist()
    assert order == sorted(range(len(array)), key=keys[skip:].__getitem__)
    assert array.to_pylist() == keys[skip:]


def test_order_of_on_either_side_of_the_widest_padded_key():
    chance = random.Random(0)
    for width in (1, 63, 64):
        keys = [bytes(chance.choices(b"\0\1\xff", k=chance.randint(0, width))) for _ in range(1100)]
        assert order_of(binary_array(keys)).tolist() == sorted(range(1100), key=keys.__getitem__)


@given(r.row_lists, st.booleans(), r.times)
def test_sorting_and_consolidating(rows, folding, since):
    rows = [(*row[:3], 1) for row in rows] if folding else rows
    ordered = r.columns(rows).sorted(folding)
    assert r.tuples([ordered]) == r.in_order(rows, folding)
    result = r.tuples([ordered.raised(since).consolidated(r.codec_of(folding))])
    if any(abs(row[3]) > 2 for row in rows):
        result = list(summed(result))
    assert result == consolidate(rows, since, folding)


@given(st.lists(r.row_lists, max_size=4), st.booleans(), r.times, st.booleans(), st.integers(1, 5))
def test_merge_runs(runs, folding, since, reverse, size):
    step = -1 if reverse else 1
    runs = [r.in_order(run, folding) for run in runs]
    inputs = [iter(r.pieces_of(run, size)[::step]) for run in runs]
    pieces = list(merge_runs(inputs, r.codec_of(folding), since, reverse))[::step]
    merged = [row for piece in pieces for row in summed(r.tuples([piece]))]
    assert merged == consolidate([row for run in runs for row in run], since, folding)
    assert all(map(len, pieces))


def test_a_merge_holds_only_a_few_pieces_of_each_run():
    pulled = emitted = 0

    def run(first):
        nonlocal pulled
        rows = [(b"%04d" % n, b"", 0, 1) for n in range(first, 900, 3)]
        for piece in r.pieces_of(rows, 10):
            pulled += len(piece)
            yield piece

    for piece in merge_runs([run(0), run(1), run(2)], r.codec_of(False), 0):
        assert pulled - emitted <= 60
        emitted += len(piece)
    assert emitted == 900


@pytest.mark.parametrize("presorted", [True, False])
@pytest.mark.parametrize("count", [0, 10, 5000])
def test_values_sort_as_bytes_do_and_equal_ones_keep_their_order(presorted, count):
    draw = random.Random(count)
    values = [bytes(draw.choices(b"\0a\xff", k=draw.randrange(12))) for _ in range(count)]
    order = order_of(binary_array([b"before", *values])[1:], presorted)
    assert order.tolist() == sorted(range(count), key=values.__getitem__)
