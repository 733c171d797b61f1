"""The splitter, which works on a whole level at a time, finds what a walk of each value finds."""

import io
import json
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from index.columns import splitting
from index.columns.leaves import POOLED, POOLED_KEYS
from index.columns.splitting import Splitter
from index.format.limits import TableLimits
from index.values import LOOSE
from index.values.types import LIST, OBJECT
from persist.blob import MemoryBlob
from tests.index.table.driving import opened

SCALARS = st.none() | st.booleans() | st.integers(-5, 5) | st.sampled_from([0.5, "", "é", "{x}"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from("aAbcd"), inner, max_size=4)
        | inner.map(json.dumps)
    ),
    max_leaves=12,
)


def walked(value, place, is_quoted=False):
    """Yield the place and the value of each leaf. For an object or a list, that is its type."""
    if isinstance(value, dict | list) and not is_quoted:
        yield place, OBJECT if isinstance(value, dict) else LIST
    if isinstance(value, dict):
        for key, item in value.items():
            is_twin = sum(other.lower() == key.lower() for other in value) > 1
            yield from walked(item, (*place, ("=" if is_twin else ".") + key))
    elif isinstance(value, list):
        for item in value:
            yield from walked(item, (*place, "["))
    else:
        yield place, value
        if isinstance(value, str) and value[:1] in ("{", "[") and value != "{x}":
            yield from walked(json.loads(value), (*place, "{"), is_quoted=True)


def split(values, naming):
    column = pa.ExtensionArray.from_storage(LOOSE, pa.array(map(json.dumps, values), pa.string()))
    found = {}
    for place, rows, own in Splitter(naming).add(column, np.arange(len(values))).leaves():
        shown = [own.type] * len(own) if own.type in (OBJECT, LIST) else own.to_pylist()
        key = place, own.type if own.type in (OBJECT, LIST) else type(shown[0])
        assert key not in found
        found[key] = list(zip(rows.tolist(), shown, strict=True))
    return found


@given(st.lists(VALUES, max_size=8), st.sampled_from([1, 40, 1 << 19]), st.sampled_from([0, 5, 99]))
def test_against_a_walk(values, bytes_at_once, most_unsorted):
    expected = defaultdict(list)
    for row, value in enumerate(values):
        for place, leaf in walked(value, ()):
            kind = leaf if isinstance(leaf, pa.DataType) else type(leaf)
            expected[place, kind].append((row, leaf))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "_BYTES_AT_ONCE", bytes_at_once)
        patch.setattr(splitting, "_MOST_UNSORTED", most_unsorted)
        assert split(values, None) == expected


def test_each_object_pools_the_keys_that_come_after_its_first_few():
    values = [{"x": {"a": 1, "b": 2, "c": 3}, "y": {"c": 4}}, {"x": {"d": 5, "b": 6}}]
    found = split(values, TableLimits(named_keys=2))
    assert {place: own for (place, kind), own in found.items() if kind != OBJECT} == {
        (".x", ".a"): [(0, 1)],
        (".x", ".b"): [(0, 2), (1, 6)],
        (".x", POOLED): [(0, 3), (1, 5)],
        (".x", POOLED_KEYS): [(0, "c"), (1, "d")],
        (".y", ".c"): [(0, 4)],
    }


def test_verify_accepts_a_slab_that_pooled_its_keys_by_other_limits():
    rows = io.StringIO("".join(json.dumps({"o": {f"k{n % 9}": n}}) + "\n" for n in range(50)))
    opened(blob := MemoryBlob(), fresh_rows=1, named_keys=3).create_table("t", rows)
    assert opened(blob).verify() == []


def test_a_maps_values_may_have_fields_that_differ_only_in_their_units():
    item = pa.struct({"a": pa.decimal128(5, 1), "b": pa.decimal128(9, 3)})
    rows = [[("x", {"a": 1, "b": 2}), ("y", {"a": 3, "b": 4})]] * 3
    db = opened("memory://")
    t = db.create_table("t", pa.table({"m": pa.array(rows, pa.map_(pa.string(), item))}))
    assert (t.count("m.x.a = 1 AND m.y.b = 4"), db.verify()) == (3, [])
