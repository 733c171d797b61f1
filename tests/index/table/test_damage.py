"""`verify` finds an index that differs from its rows, and damage never gives a wrong answer."""

import numpy as np
import pytest

import index
from index.format.postings import DELETED, entry_key, marks, present_key
from index.format.streams import CODECS, sorted_pairs
from index.format.zone_maps import ZONE, zone_key
from index.indexes import KINDS, PathValues
from index.scan import BitmapKey
from index.write.commit import Edit, commit_edit
from persist import PersistError
from persist.batch.writer import write_parts
from persist.testing import FaultyBlob
from tests.index.table.driving import NOW, events


def tamper(table, role, rows):
    """Commit rows to one of a table's streams, with sound checksums."""
    version = table._live.current()
    parts = {role: write_parts(version.handle.stage(), CODECS[role], rows)}
    commit_edit(version, lambda met: Edit(met.manifest, met.tally, parts))


def index_of(table, column, kind):
    manifest = table._live.current().manifest
    return manifest.indexes_on(manifest.by_name[column].path())[kind]


@pytest.mark.parametrize(
    ("key", "position", "remove", "message"),
    [
        (b"a", 1, False, "postings of ids 0 to"),
        (b"a", 3, True, "postings of ids 0 to"),
        (b"never", 3, False, "postings of ids 0 to"),
        (BitmapKey.EXISTS, 3, True, "postings of ids 0 to"),
        (BitmapKey.EXISTS, 5000, False, "postings of ids 0 to"),
        ("present", 3, True, "postings of ids 0 to"),
        (DELETED, 3, False, "1 rows are marked as deleted"),
        (DELETED, 5000, False, "not stored are marked"),
    ],
)
def test_verify_finds_a_wrong_posting(db, key, position, remove, message):
    t = db.create_table("t", events(0, 1000))
    if isinstance(key, bytes):
        key = entry_key(index_of(t, "kind", "values").variants[0].id, key)
    elif key == "present":
        key = present_key(index_of(t, "kind", "values").field)
    tamper(t, "postings", marks(0, [(key, np.array([position], np.uint32))], remove))
    assert db.store.verify() == []
    assert any(message in problem and "table 't'" in problem for problem in db.verify())


def test_verify_finds_a_wrong_zone(db):
    t = db.create_table("t", events(0, 1000))
    key = zone_key(index_of(t, "n", "zones").variants[0].id, 0)
    tamper(t, "zones", sorted_pairs({key: np.array([(0, 512, 1, 2)], ZONE).tobytes()}))
    assert db.verify() == ["table 't': the zones of 'n' from id 0 on differ from the rows"]


@pytest.mark.parametrize("column", ["n", "kind"])
def test_verify_finds_a_wrong_lane(db, column):
    t = db.create_table("t", events(0, 5000))
    lane, wrong = index_of(t, column, "lane"), events(1, 5001)[column]
    rows = PathValues(0, ((0, 5000),), np.arange(5000, dtype=np.uint32), wrong)
    tamper(t, "lanes", KINDS["lane"].build(lane, lane.variants[0], rows))
    assert db.verify() == [f"table 't': the lanes of {column!r} from id 0 on differ from the rows"]


def test_lost_rows_are_an_error_and_not_a_short_answer(db):
    t = db.create_table("t", events(0, 1000))
    tamper(t, "rows", sorted_pairs({bytes(8): b""}))
    assert db.verify()
    with pytest.raises(PersistError, match="not stored"):
        t.scan().read_all()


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
