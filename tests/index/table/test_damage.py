"""`verify` finds an index that differs from its rows, and damage never gives a wrong answer."""

import msgspec
import pyarrow as pa
import pytest
from pyroaring import BitMap

import index
from index.columns.directory import CHUNK, HASHES, HEADS, PRESENCE, VALUES
from index.format.marks import mark_parts
from index.format.records import Keeper
from index.format.slabs import ROWS, WORDS
from index.format.streams import TRANSIENT, sorted_pairs
from index.indexes.slab import SlabIndex
from index.write.builder import Staged
from index.write.commit import Edit, commit_edit
from persist import PersistError
from persist.batch.writer import write_parts
from persist.testing import FaultyBlob
from tests.index.table.driving import NOW, events


def sample(first):
    rows = events(first, first + 5000)
    names = [None if n % 7 == 0 else f"name{n}" for n in rows["n"].to_pylist()]
    return rows.append_column("name", pa.array(names))


def opened_slab(table):
    version = table._live.current()
    return SlabIndex(version, version.catalog.slabs[0], Keeper(version.handle.cache))


def records_of(table, stem=b""):
    return {n: bytes(v) for n, v in opened_slab(table).records.find([(stem, stem + b"\xff" * 99)])}


def tamper(table, records, **summary):
    """Put a slab of other records in place of a table's own, with sound checksums."""
    old, version = opened_slab(table).slab, table._live.current()
    new = msgspec.structs.replace(old, id=old.id[:4] + bytes(8), **summary)
    pairs = sorted_pairs({new.id + name: value for name, value in records.items()})
    staged = Staged([new], write_parts(version.handle.stage(inline=False), TRANSIENT, pairs))
    commit_edit(version, lambda met: Edit(met.manifest, met.tally, added=staged, removed=[old]))


@pytest.mark.parametrize(
    ("column", "record", "message"),
    [
        ("kind", VALUES, "the values of 'kind'"),
        ("name", HASHES, "the hashes of 'name'"),
        ("name", PRESENCE, "the lanes of 'name'"),
        ("n", CHUNK, "the lanes of 'n'"),
        ("kind", CHUNK, "the lanes of 'kind'"),
        ("n", HEADS, "the lanes of 'n'"),
        (None, WORDS, "the words"),
    ],
)
def test_verify_finds_an_index_of_other_rows(db, column, record, message):
    t, other = db.create_table("t", sample(0)), index.open("memory://").create_table("t", sample(1))
    field = t._live.current().manifest.by_name.get(column)
    stem = (opened_slab(t).stem_of(field.whole) if field else b"") + record
    kept = {name: value for name, value in records_of(t).items() if not name.startswith(stem)}
    tamper(t, kept | records_of(other, stem))
    assert db.store.verify() == []
    assert f"table 't': {message} differ from the rows from id 0 on" in db.verify()


def test_verify_finds_wrong_bounds(db):
    t, other = db.create_table("t", sample(0)), index.open("memory://").create_table("t", sample(1))
    tamper(t, records_of(t), bounds=opened_slab(other).slab.bounds)
    assert db.verify() == ["table 't': the bounds of 'n' differ from the rows from id 0 on"]


@pytest.mark.parametrize(
    ("position", "message"), [(3, "1 rows are marked as deleted"), (5000, "not stored are marked")]
)
def test_verify_finds_a_wrong_mark(db, position, message):
    version = db.create_table("t", events(0, 1000))._live.current()
    parts = {"postings": mark_parts(version.handle.stage(), {0: BitMap([position])})}
    commit_edit(version, lambda met: Edit(met.manifest, met.tally, parts))
    assert any(message in problem and "table 't'" in problem for problem in db.verify())


def test_lost_rows_are_an_error_and_not_a_short_answer(db):
    t = db.create_table("t", events(0, 1000))
    records = records_of(t)
    del records[min(records_of(t, ROWS))]
    tamper(t, records)
    assert db.verify()
    with pytest.raises(PersistError, match="not stored"):
        t.take([0])


def answers(blob):
    def table():
        return index.open(blob, read_only=True).table("t")

    return [
        lambda: table().count("noise > 1e18 AND kind != 'a'"),
        lambda: table().facet("kind", "n >= 100"),
        lambda: table().scan().read_all(),
    ]


DAMAGE = {
    "a bit in front": lambda data: bytes([data[0] ^ 1]) + data[1:],
    "a bit inside": lambda data: (
        data[: (n := len(data) // 2)] + bytes([data[n] ^ 8]) + data[n + 1 :]
    ),
    "a bit behind": lambda data: data[:-1] + bytes([data[-1] ^ 128]),
    "cut short": lambda data: data[:-9],
    "removed": lambda data: None,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_object_gives_the_right_answer_or_names_it(damage):
    blob = FaultyBlob().inner
    db = index.open(blob)
    t = db.create_table("t", events(0, 6000))
    db.store.gc(NOW)
    t.append(events(6000, 12_000))
    t.delete("n < 50")
    t.append(events(12_000, 12_001))
    db.store.register("unrelated")  # The loss of the log's very last entry cannot be seen.
    expected = [read() for read in answers(blob)]
    keys = sorted(key for key, _ in blob.list())
    assert len(keys) >= 8
    keys.remove(max(key for key in keys if key.startswith("log/")))
    for key in keys:
        sound = blob.get(key)
        blob.delete([key])
        if (damaged := DAMAGE[damage](sound)) is not None:
            blob.put_if_absent(key, damaged)
        for read, right in zip(answers(blob), expected, strict=True):
            try:
                assert read() == right
            except PersistError as error:
                assert key in str(error)
        try:
            problems = index.open(blob, read_only=True).verify()
        except PersistError as error:
            problems = [str(error)]
        assert any(key in problem for problem in problems)
        blob.delete([key])
        blob.put_if_absent(key, sound)
