"""What formats 2 and 3 added: every build must read it as recorded, and go on writing to it."""

from datetime import timedelta

from msgspec.msgpack import decode as unpack

from index import Files
from index.columns.directory import Head
from index.format import slabs
from index.format.manifest import Field, Manifest, Tally, Target
from tests.release import stranger, stranger_slabs
from tests.release.conftest import FIXTURE, Fixture, assert_same_columns
from tests.release.stranger_tables import Table, group_of
from tests.release.test_format import check_cursors, opened
from tools.fixture import nested, tables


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


def test_it_keeps_the_places_of_consumers_and_rules(format3, tmp_path):
    with opened(format3.copy(tmp_path)) as db:
        table, expected = db.table("nested"), format3.expected
        assert table.consumers() == sorted(expected["consumers"])
        for where, ids in expected["nested"].items():
            assert list(table.ids(where)) == ids, where
        batches = table.consume("hook", nested.CONSUMED, timeout=0)
        assert [row_id for batch in batches for row_id in batch.ids] == expected["unconsumed"]
        assert table.detect(nested.RULES)["row"].to_pylist() == expected["unconsumed"]


def test_the_fixture_has_every_field_of_a_manifest(format3, tmp_path):
    """A new field fails here until a fixture has it, which is the time to think of old readers."""
    store = stranger.Store(format3.store)
    found = [Table(store, name) for name in format3.expected["tables"]]
    found.append(Table(stranger.Store(format3.upgraded(tmp_path)), "people"))
    fields = [field for table in found for field in table.manifest.get("fields", ())]
    for record, stored in (
        (Manifest, [table.manifest for table in found]),
        (Tally, [table.tally for table in found]),
        (Field, fields),
        (Target, [target for field in fields for target in field.get("targets", ())]),
        (slabs.Slab, [slab for table in found for slab in table.slabs]),
    ):
        assert {key for each in stored for key in each} == set(record.__struct_fields__)
    assert stranger_slabs.Head._fields == Head.__struct_fields__


def test_the_fixture_has_every_shape_of_rows_and_lanes(format3):
    store = stranger.Store(format3.store)
    snapshot = stranger.read_frame(store.root / f"snapshots/{store.head['snapshot']:020}")
    assert any("claims" in each for each in snapshot["meta"]["arrangements"])
    found = {name: Table(store, name) for name in ("events", "laned", "nested")}
    assert len(found["events"].fresh_fragments()) > 1
    each = [(table, slab) for table in found.values() for slab in table.slabs]
    fragments = [sets for table, slab in each for _, sets in table.fragments(slab)]
    assert any(len(sets) > 1 for sets in fragments)
    arrays = [array for sets in fragments for own in sets for _, array in own.values()]
    assert {group_of(array.type) for array in arrays} == {None, 0, 1, 2, 4, 8, 16, 32}
    records = [pair for table, slab in each for pair in table.records(slab).items()]
    assert {name[:1] for name, _ in records} == {b"a", b"d", b"e", b"p", b"w"}
    of_paths = [(name[9:10], name[12:], data) for name, data in records if name[:1] == b"p"]
    assert b"".join(sorted({letter for letter, _, _ in of_paths})) == b"cdhijk"
    chunks = [[number, *unpack(data)] for letter, number, data in of_paths if letter == b"c"]
    numbers, forms, _, steps, _, _, codes, repeats = zip(*chunks, strict=True)
    assert set(forms) == {0, 1, 2, 3} and max(steps) > 1 and max(numbers) > b"\0"
    assert {bool(own) for own in codes} == {bool(own) for own in repeats} == {False, True}
    assert {any(plane[:4]) for own in codes for plane in own} == {False, True}
    pages = [unpack(data) for letter, _, data in of_paths if letter == b"j"]
    assert (
        {len(terms[2]) > 1 for terms, *_ in pages} == {bool(p[3]) for p in pages} == {False, True}
    )
