"""Lanes of several chunks, in each form that they take in memory, against NumPy."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import index

ROWS = 140_000
SHARES = {"full": 1, "most": 0.6, "few": 0.15}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    random, place = np.random.default_rng(7), str(tmp_path_factory.mktemp("lanes"))
    columns = {"group": random.integers(20, size=ROWS), "rising": np.arange(ROWS)}
    for name, share in SHARES.items():
        numbers = random.integers(-(2**38), 2**38, ROWS)
        columns[name] = pa.array(numbers, mask=random.random(ROWS) >= share)
    rows = pa.table(columns)
    with index.open(place) as db:
        db.create_table("t", rows)
    return place, rows.to_pydict()


@pytest.mark.parametrize("name", SHARES)
def test_picking_rows_before_and_after_a_scan_gives_their_values(stored, name):
    place, rows = stored
    pairs = list(zip(rows["group"], rows[name], strict=True))
    low = [(group, value) for group, value in pairs if value is not None and value < 0]
    with index.open(place) as db:
        table = db.table("t")
        for groups in (1, 12, 2):
            found = table.scan(f'"group" < {groups}', columns=[name]).read_all()
            assert found[0].to_pylist() == [value for group, value in pairs if group < groups]
            # A row with no value has the code of the least, which this range takes in.
            assert table.count(f'"{name}" < 0') == len(low)
        few = table.count(f'"group" = 3 AND rising < 70000 AND "{name}" < 0')
        assert few == sum(group == 3 and (value or 0) < 0 for group, value in pairs[:70_000])


def test_a_histogram_of_rising_values_counts_runs_of_them(stored):
    place, rows = stored
    expected = Counter(at // 9000 * 9000 for at, group in enumerate(rows["group"]) if group < 5)
    with index.open(place) as db:
        found = db.table("t").histogram("rising", '"group" < 5', every=9000)
    assert dict(zip(*found.to_pydict().values(), strict=True)) == expected
