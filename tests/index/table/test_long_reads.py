"""Reads of many blocks take other paths than a page does, and must give the same values."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from tests.index.table.driving import opened
from tools.bench.logs import Logs

ROWS = 40_000


def test_a_scan_joins_frames_that_are_compressed_plain_and_already_decoded(db):
    random = np.random.default_rng(1)
    # Random bytes are stored plain, so that every third block's frame is.
    values = [random.bytes(200) if n // 512 % 3 == 0 else b"%200d" % n for n in range(ROWS)]
    t = db.create_table("t", pa.table({"n": range(ROWS), "data": values}), index=[])
    t.append([{"n": ROWS, "data": b"fresh"}])
    assert t.take([600, ROWS])["data"].to_pylist() == [values[600], b"fresh"]
    assert t.scan().read_all()["data"].to_pylist() == [*values, b"fresh"]


def test_the_words_narrow_a_like_on_a_rare_word(db):
    rows = Logs().take(ROWS).select(["message"])
    t = db.create_table("t", rows, search=["message"])
    texts = rows["message"].to_pylist()
    word = Counter(" ".join(texts).split()).most_common()[-1][0]
    page = t.page(f"message LIKE '%{word}%'")
    assert sorted(page.ids) == [n for n, text in enumerate(texts) if word in text]
    assert page.metrics.rows_checked == 0


@pytest.mark.parametrize("values", [5, 5000])
def test_a_facet_is_the_same_from_postings_from_a_lane_and_when_repeated(db, values):
    t = db.create_table("t", pa.table({"v": [f"v{n % values}" for n in range(ROWS)]}), index=["v"])
    expected = {f"v{n}": ROWS // values for n in range(values)}
    assert [t.facet("v"), t.facet("v")] == [expected, expected]


def test_a_lane_a_little_larger_than_the_cache_is_mostly_kept(blob):
    numbers = np.random.default_rng(1).integers(0, 2**32, 2**21)  # 8 MiB as a lane.
    opened(blob).create_table("t", pa.table({"n": numbers}))
    t, read = opened(blob, cache_bytes=7 << 20).table("t"), []
    for _ in range(2):
        blob.calls.clear()
        assert t.aggregate(["sum(n) AS n"])["n"].to_pylist() == [int(numbers.sum())]
        read.append(sum(len(call.result or b"") for call in blob.calls))
    assert read[1] < read[0] / 2
