"""What format 2 added: every build must read it as recorded, and go on writing to it."""

from datetime import timedelta
from typing import get_args

from msgspec.msgpack import decode as unpack

from index import Files
from index.format.manifest import Field, Manifest, Tally, Target
from tests.release import stranger
from tests.release.conftest import FIXTURE, FIXTURE_2, Fixture, assert_same_columns
from tests.release.stranger_tables import Table, group_of
from tests.release.test_format import check_cursors, opened
from tools.fixture import tables


def rows_of(table):
    return table.scan(columns=[*table.schema.names, "_id"]).read_all()


def check_tables(db, fixture):
    assert dict(db.store.map("jobs").items()) == fixture.expected["jobs"]
    for name in fixture.expected["history"]:
        assert_same_columns(rows_of(db.table(name)), fixture.rows(name))
    for page in fixture.expected["pages"]:
        found = db.table("events").page(page["where"], 2000, False, order_by=page["order_by"])
        assert found.ids == page["ids"], page["where"]


def test_it_answers_as_recorded(format2):
    with opened(format2.store, read_only=True) as db:
        check_tables(db, format2)
        for name, history in format2.expected["history"].items():
            found = [[c.action, c.added, c.deleted, c.files] for c in db.table(name).history()]
            assert found == history
        for page in format2.expected["pages"]:
            resumed = {"descending": False, "cursor": page["cursor"], "order_by": page["order_by"]}
            assert page["cursor"] is not None
            assert db.table("events").page(page["where"], 2000, **resumed).ids == page["ids"][1:]


def test_it_answers_the_same_after_compaction(format2, tmp_path):
    with opened(format2.copy(tmp_path)) as db:
        db.compact()
        db.store.gc(timedelta(0))
        check_tables(db, format2)


def test_it_remembers_files_options_receipts_and_requests(format2, tmp_path, moto):
    tables.upload(client := moto.client())
    with opened(format2.copy(tmp_path)) as db:
        loaded, waiting = db.table("loaded"), db.table("waiting")
        assert loaded.append([{"zip": "again"}], "kept") < loaded.history()[0].version
        loaded.append(Files(f"s3://{tables.BUCKET}/", new_only=True, client=client), "undone")
        zips = loaded.scan().read_all()["zip"].to_pylist()
        assert zips == ["01234", "99999", "00001", "after", "7"]
        waiting.append([{"k": 1, "a": 2, "b": 3, "text": "hello"}])
        assert (waiting.key, waiting.indexed, waiting.searched) == ("k", ["k", "a"], ["text"])


def test_a_table_with_rows_of_both_formats(format2, tmp_path):
    with opened(format2.upgraded(tmp_path)) as db:
        people, wanted = db.table("people"), format2.rows("upgraded")
        red = wanted["crew"].to_pylist().count("red")
        queries = Fixture(FIXTURE).expected["queries"]
        for step in (lambda: None), db.compact:
            step()
            assert_same_columns(rows_of(people), wanted)
            assert people.count("crew = 'red'") == red
            check_cursors(db, queries)
            assert db.verify() == []


def test_the_fixture_has_every_field_of_a_manifest(tmp_path):
    """A new field fails here until a fixture has it, which is the time to think of old readers."""
    fixture = Fixture(FIXTURE_2)
    store = stranger.Store(fixture.store)
    found = [Table(store, name) for name in fixture.expected["tables"]]
    found.append(Table(stranger.Store(fixture.upgraded(tmp_path)), "people"))
    fields = [field for table in found for field in table.manifest.get("fields", ())]
    indexes = [index for table in found for index in table.manifest.get("indexes", ())]
    for record, stored in (
        (Manifest, [table.manifest for table in found]),
        (Tally, [table.tally for table in found]),
        (Field, fields),
        (Target, [target for field in fields for target in field.get("targets", ())]),
        (Index, indexes),
    ):
        assert {key for each in stored for key in each} == set(record.__struct_fields__)
    assert {index["kind"] for index in indexes if "variants" in index} == set(get_args(Kind))
    assert any(len(index.get("variants", ())) > 1 for index in indexes)


def test_the_fixture_has_every_shape_of_rows_and_lanes():
    store = stranger.Store(FIXTURE_2 / "store")
    snapshot = stranger.read_frame(store.root / f"snapshots/{store.head['snapshot']:020}")
    assert any("claims" in each for each in snapshot["meta"]["arrangements"])
    events, laned = Table(store, "events"), Table(store, "laned")
    assert any(len(frames) > 1 for _, _, frames in events.fragments())
    assert len(list(events.fragments("fresh"))) > 1
    frames = [frame for _, _, own in laned.fragments() for frame in own]
    widths = {group_of(array.type) for frame in frames for _, array in frame.values()}
    assert widths == {None, 0, 1, 2, 4, 8, 16, 32}
    chunks = [unpack(data) for key, data in events.lanes.items() if key[10:11] == b"c"]
    forms, _, _, steps, details, _, present, planes = zip(*chunks, strict=True)
    assert set(forms) == {0, 1, 2, 3} and max(steps) > 1
    assert {bool(each) for each in present} == {bool(each) for each in planes} == {False, True}
    assert {any(plane[:4]) for own in planes for plane in own} == {False, True}
    slots = [divmod(detail, 16) for form, detail in zip(forms, details, strict=True) if form == 3]
    assert any(first < last for first, last in slots)
    assert {key[:4] for key in events.lanes} == {bytes(4), (1).to_bytes(4)}
