"""A deleted row never comes back, and after compaction and `gc` no object holds its values."""

import io
import itertools
import json
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest

import index
from index.upkeep import compact
from persist.testing import FaultyBlob
from tests.index.table.driving import BUCKET, ENTRIES, NOW, column, events, opened, skip_to
from tools.simulation.traces import sightings, traces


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
    assert traces(blob, needles) >= needles - {row["number"].to_bytes(8)[1:] for row in doomed}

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


@pytest.mark.parametrize("step", range(3))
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


def test_slabs_that_shrink_are_merged_in_the_same_compaction(db):
    t = db.create_table("t", events(0, 30_000))
    t.append(events(30_000, 35_000))
    t.delete("n < 25000")
    db.compact()
    version = t.version
    assert (db.compact().version, t.count()) == (version, 10_000)


def as_rows(rows, tmp_path):
    return rows


def as_file(rows, tmp_path):
    path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("form", [as_rows, as_file])
def test_keys_go_with_the_last_row_that_has_them(db, blob, tmp_path, form):
    doomed = {"n": 0, "votes": {"ann@example.com": 1}, "seen": [{"by": {"bob@example.com": 2}}]}
    kept = {"n": 1, "votes": {"cy": 1}, "seen": [{"by": {}}]}
    t = db.create_table("t", form([doomed | {"dee@example.com": {"x": 1}}, kept], tmp_path))
    skip_to(t, BUCKET)  # No row of this bucket is deleted, so it is not rewritten.
    t.append(form([kept] * 5000, tmp_path))
    t.append(form([kept | {"late": 1}], tmp_path))
    needles = {b"ann@example.com", b"bob@example.com", b"dee@example.com"}
    assert traces(blob, needles) == needles

    t.delete("n = 0")
    db.compact()
    db.store.gc(NOW)
    assert (traces(blob, needles), db.verify()) == (set(), [])
    assert t.take([1]).to_pylist() == [kept | {"late": None}]
    for path in ('votes."ann@example.com"', 'seen.by."BOB@example.com"', '"dee@example.com".x'):
        assert (t.count(f"{path} = 1"), t.count(f"{path} IS NULL")) == (0, 5002)
        assert t.facet(path) == {None: 5002}
    for path in ('votes."an@example.com"', '"de@example.com"', "seen.cy"):
        with pytest.raises(index.QueryError):
            t.count(f"{path} = 1")
    t.append(form([doomed | {"dee@example.com": "back"}], tmp_path))
    assert t.count("""votes."ann@example.com" = 1 AND "dee@example.com" = 'back'""") == 1


def test_columns_that_were_declared_or_asked_for_outlive_their_values(db):
    typed = db.create_table("typed", pa.table({"n": [0, 1], "s": [{"a": 1}, None]}))
    rows = [{"n": 0, "indexed": 1, "o": {"at": "2025-01-01 10:00", "x": 1}}, {"n": 1}]
    asked = db.create_table("asked", rows, index=["indexed"], time="o.at")
    emptied = db.create_table("emptied", [{"n": 0, "o": {"x": 1}}])
    schema = typed.schema
    for t in (typed, asked, emptied):
        t.delete("n = 0")
    db.compact()
    assert typed.schema == schema
    assert (asked.schema.names, asked.schema.field("o").type.names) == (list(rows[0]), ["at"])
    assert (emptied.schema.names, emptied.schema.field("o").type.names) == (["n", "o"], [])


def test_a_load_that_began_before_a_key_was_erased_does_not_bring_it_back(db, other, blob):
    t = db.create_table("t", [{"n": 0, "o": {"ann@example.com": 1}}, {"n": 1, "o": {"b": 1}}])

    def erase(_):
        other.table("t").delete("n = 0")
        other.compact()

    blob.on("before", "put", ENTRIES, erase)
    t.append([{"n": 2, "o": {"c": 1}}])
    assert (t.schema.field("o").type.names, t.count("o.c = 1"), db.verify()) == (["b", "c"], 1, [])


def test_every_kind_of_record_shows_a_value_until_it_is_erased(blob):
    """The needles lie among other values, so that those in byte planes are nowhere whole."""
    moment, number = 1_900_000_000_123_457, 0x0123456789ABCD
    rows = [
        {"n": n, "at": 1_700_000_000_000_000 + n, "code": f"code{n % 9:04}"}
        | {"o": {"size": n % 2 * 2**60, "text": f"word{n % 9:04}", "pool": {f"k{n:07}": 1}}}
        for n in range(100)
    ]
    inner = {"size": number, "text": "WORDgone", "key gone": 1, "pool": {"k_pooled": 1}}
    rows[50] |= {"at": moment, "code": "codegone", "o": inner}
    db = opened(blob, fresh_rows=1, named_keys=8)
    t = db.create_table("t", as_text(rows), index=["code", "o.size"], search=["o.text"], time="at")
    for batch in t.consume("hook", "code = 'codegone'", timeout=0):
        batch.ack()
    t.detect({"rule": "o.text = 'WORDgone'"})
    shown_by = {
        b"codegone": {"rows", "dictionary", "values"},
        b"wordgone": {"words"},
        b"key gone": {"rows", "directory", "heads"},
        b"k_pooled": {"rows", "dictionary"},
        number.to_bytes(7): {"lane", "values"},
        moment.to_bytes(7): {"lane", "directory", "heads", "summaries"},
        moment.to_bytes(7, "little"): {"rows"},
    }
    found = sightings(blob, shown_by)
    assert found >= {(kind, needle) for needle, kinds in shown_by.items() for kind in kinds}

    t.delete("n = 50")
    db.compact()
    db.store.gc(NOW)
    # An alert is a row of another table. Of its event, it has only the id and the time.
    assert traces(blob, shown_by) <= {moment.to_bytes(7), moment.to_bytes(7, "little")}
    db.table("alerts").delete("row = 50")
    db.compact()
    db.store.gc(NOW)
    assert sightings(blob, shown_by) == set()
    assert (t.count(), t.consumers(), db.verify()) == (99, ["alerts/rule", "hook"], [])


def as_text(rows):
    return index.Files(io.BytesIO("\n".join(map(json.dumps, rows)).encode()), format="jsonl")


VOTES = [{"n": 0, "votes": {"ann@example.com": 1}}, {"n": 1, "votes": {"bob": 1}}]


def test_a_restore_to_the_middle_of_a_compaction_still_erases_keys(db, blob):
    t = db.create_table("t", as_text(VOTES))
    t.delete("n = 0")
    with patch.object(compact, "prepare_forgetting_keys", lambda _: None):
        db.compact()
    middle = t.version
    db.compact()
    t.restore(middle)
    db.compact()
    db.store.gc(NOW)
    assert traces(blob, [b"ann@example.com"]) == set()


@pytest.mark.parametrize("form", [list, as_text])
@pytest.mark.parametrize("change", ["json", "string", "drop", "drift"])
def test_keys_are_erased_from_a_column_that_has_changed(db, blob, form, change):
    t = db.create_table("t", form(VOTES))
    if change == "drift":
        t.append(as_text([{"n": 2, "votes": [1]}]))
    else:
        t.set_type("votes", change.replace("drop", "json"))
    if change == "drop":
        t.drop_column("votes")
    t.delete("n = 0")
    db.compact()
    db.store.gc(NOW)
    assert sightings(blob, [b"ann@example.com"]) == set()
    assert (t.count("n = 1" if change == "drop" else "votes.bob = 1"), db.verify()) == (1, [])


TYPED = pa.table({"n": [2], "votes": pa.array([None], pa.struct({"own": pa.int64()}))})


@pytest.mark.parametrize("form", [list, as_text])
@pytest.mark.parametrize("first", [TYPED, TYPED.schema, pa.table({"n": [2], "votes": [None]})])
def test_keys_are_erased_from_a_column_that_did_not_come_as_one(db, blob, first, form):
    t = db.create_table("t", first)
    declared = [field.name for field in t.schema.field("votes").type] if first is TYPED else []
    t.append(form(VOTES))
    skip_to(t, BUCKET)  # No row of this bucket is deleted, so it is not rewritten.
    t.append(form(VOTES[1:] * 5000))
    t.delete("n = 0")
    db.compact()
    db.store.gc(NOW)
    assert (sightings(blob, [b"ann@example.com"]), t.count("votes.bob = 1")) == (set(), 5001)
    t.delete("n = 1")
    t.append([{"n": 3}])
    db.compact()
    assert (t.schema.field("votes").type.names[: len(declared)], db.verify()) == (declared, [])


@pytest.mark.parametrize("form", ["writer", "typed", "restaged"])
def test_a_key_is_erasable_however_its_row_came(db, other, blob, form):
    t = db.create_table("t", index.Files(io.BytesIO(b"n,m\n1,1\n"), types={"n": "int32"}))
    row = {"n": 0, "m": 0, "ann@example.com": 1}
    if form == "writer":
        with t.writer() as writer:
            writer.add(row)
    else:
        if form == "restaged":
            blob.on("before", "put", ENTRIES, lambda _: other.table("t").set_type("m", "string"))
        t.append(iter([row]))
    t.delete("n = 0")
    db.compact()
    db.store.gc(NOW)
    assert (traces(blob, [b"ann@example.com"]), t.schema.names) == (set(), ["n", "m"])


def test_an_append_in_the_middle_of_a_compaction_keeps_no_key():
    for step in itertools.count():
        db, other = opened(blob := FaultyBlob()), opened(blob.inner)
        t = db.create_table("t", VOTES)
        t.delete("n = 0")

        def append(_, other=other):
            other.table("t").append([{"n": 2, "votes": {"bob": 2}}])

        blob.on("before", "put", ENTRIES, append, skip=step)
        db.compact()
        blob.heal()
        db.store.gc(NOW)
        assert sightings(blob, [b"ann@example.com"]) == set()
        if t.count() == 1:
            break
    assert step >= 3


@pytest.mark.parametrize("form", [list, iter])
@pytest.mark.parametrize("rival", ["restore", "compact"])
def test_a_load_that_is_overtaken_keeps_no_key_of_other_rows(db, other, blob, rival, form):
    t = db.create_table("t", VOTES[1:])
    t.append(VOTES[:1])

    def erase(_):
        other.table("t").restore(1) if rival == "restore" else other.table("t").delete("n = 0")
        other.compact()

    blob.on("before", "put", ENTRIES, erase)
    t.append(form([{"n": 2, "votes": {"cy": 1}}]))
    db.compact()
    db.store.gc(NOW)
    assert (traces(blob, [b"ann@example.com"]), t.count()) == (set(), 2)
