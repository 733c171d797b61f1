"""A deleted row never comes back, and after compaction and `gc` no object holds its values."""

import numpy as np
import pyarrow as pa
import pytest

import index
from tests.index.table.driving import ENTRIES, NOW, column, events
from tools.simulation.traces import traces


def secrets(size):
    """Numbers rise, so that the rows at the edges of blocks give the zones their bounds."""
    number = np.sort(np.random.default_rng(size).integers(2**60, 2**62, size))
    text = [f"{n:x}"[::-1] for n in number.tolist()]
    return pa.table(
        {
            "n": np.arange(size),
            "number": number,
            "text": text,
            "tags": [[f"t{each[::2]}{each[1::2]}"] for each in text],
            "nested": pa.array(
                [{"s": each.upper() + "!"} for each in text], pa.struct({"s": pa.string_view()})
            ),
        }
    )


def needles_of(row):
    """The row's values as rows, zones and keys would spell them."""
    texts = row["text"], row["tags"][0], row["nested"]["s"]
    number = row["number"].to_bytes(8)
    return {*map(str.encode, texts), number[::-1][:7], number[1:]}


@pytest.mark.parametrize("indexed", [None, []], ids=["indexed", "plain"])
@pytest.mark.parametrize(("size", "appends"), [(20, 1), (1100, 20), (30_000, 1)])
def test_no_object_holds_a_deleted_rows_values(db, blob, indexed, size, appends):
    data, step = secrets(size), size // appends
    t = db.create_table("t", data[:step], indexed, key="text")
    for start in range(step, size, step):
        t.append(data[start : start + step])
    gone = [n for n in (0, 7, 512, 513, size - 1) if n < size]
    doomed = [data[n : n + 1].to_pylist()[0] for n in gone]
    needles = set().union(*map(needles_of, doomed))
    assert len(traces(blob, needles)) > 3 * len(gone)  # Each text, and some numbers.

    t.delete("n IN :gone", {"gone": gone})
    db.compact()
    db.store.gc(NOW)
    assert traces(blob, needles) == set()
    assert len(traces(blob, needles_of(data[9:10].to_pylist()[0]))) >= 3
    assert (t.count(), db.verify()) == (size - len(gone), [])


def test_replaced_rows_emptied_tables_and_dropped_ones_are_erased(db, blob):
    t = db.create_table("t", [{"k": 1, "v": "first secret"}], key="k")
    t.upsert([{"k": 1, "v": "second secret"}, {"k": 1, "v": "kept"}])
    db.create_table("emptied", [{"v": "third secret"}]).delete("TRUE")
    db.create_table("dropped", [{"v": "fourth secret"}])
    db.drop_table("dropped")
    db.store.pin("hold", at=1)
    db.compact()
    db.store.gc(NOW)
    needles = {b"first secret", b"second secret", b"third secret", b"fourth secret", b"kept"}
    assert traces(blob, needles) == {b"first secret", b"kept"}
    db.store.unpin("hold")
    db.store.gc(NOW)
    assert traces(blob, needles) == {b"kept"}


@pytest.mark.parametrize("step", range(4))
@pytest.mark.parametrize("rival", ["delete", "purge", "purge and gc"])
def test_a_purge_that_is_overtaken_brings_no_row_back(db, other, blob, rival, step):
    t = db.create_table("t", events(0, 5000))
    t.delete("n IN (1, 4000)")

    def meanwhile(_):
        other.table("t").delete("n = 2")
        other.table("t").append(events(5000, 5001))
        if rival != "delete":
            other.compact()
        if rival == "purge and gc":
            other.store.gc(NOW)

    blob.on("before", "put", ENTRIES, meanwhile, skip=step)
    db.compact()
    fresh = index.open(blob.inner)
    for _ in range(2):
        kept = [n for n in range(5001) if n not in (1, 2, 4000)]
        assert column(fresh.table("t"), "n") == list(fresh.table("t").ids("n >= 0")) == kept
        assert fresh.verify() == []
        fresh.compact()


def test_compacting_again_changes_nothing(db):
    t = db.create_table("t", events(0, 600))
    t.append([{"n": 600, "late": 1}])
    t.delete("n < 520")
    db.compact()
    version = t.version
    db.compact()
    assert t.version == version
