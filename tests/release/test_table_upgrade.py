"""A table of an older format is upgraded by its first write, and `compact` moves its rows."""

import itertools
import shutil
from unittest.mock import patch

import pyarrow as pa
import pytest
from msgspec.structs import replace

import index
from index.query.cursor import Cursor
from persist.blob import open_blob
from persist.testing import FaultyBlob
from tests.index.table.driving import BATCHES, ENTRIES
from tests.release import older, stranger
from tests.release.conftest import FIXTURE, FIXTURE_2, Fixture, assert_same_columns
from tests.release.test_format import check_contents, check_cursors, opened
from tests.release.test_format2 import check_tables, rows_of
from tests.release.test_upgrade import NOW, files
from tools.simulation.traces import traces


@pytest.fixture(params=[FIXTURE, FIXTURE_2], ids=lambda folder: folder.name)
def old(request):
    return Fixture(request.param)


def slabs_of(table):
    return table._live.current().catalog.slabs


def test_reading_a_table_of_format_2_writes_nothing(tmp_path):
    fixture = Fixture(FIXTURE_2)
    before = files(copy := fixture.copy(tmp_path))
    with opened(copy) as db:
        check_contents(db, fixture.expected, fixture.rows("kinds"))
        check_tables(db, fixture)
        events = db.table("events")
        alerts = events.detect({"r": "level = 'warn'"}, dry_run=True)
        assert len(alerts) == fixture.rows("events")["level"].to_pylist().count("warn")
        assert (events.consumers(), events.indexes()) == ([], [])
        assert "actor.name" in events.fields()["path"].to_pylist()
        with pytest.raises(index.InputError, match="key"):
            db.table("people").append([{"id": 0}])
    assert files(copy) == before


WRITES = {
    "append": lambda t: t.append([{"id": -1}]),
    "delete": lambda t: t.delete("id = 0"),
    "update": lambda t: t.update("id = 0", {"team": "new"}),
    "rename": lambda t: t.rename_column("team", "crew"),
    "consume": lambda t: t.consume("hook"),
}


@pytest.mark.parametrize("write", WRITES)
def test_the_first_write_is_one_entry_that_rewrites_no_data(old, tmp_path, write):
    before = files(copy := old.copy(tmp_path))
    db = opened(copy)
    table = db.table("people")
    version, rows = table.version, table._live.current().parts("rows")
    WRITES[write](table)
    after = files(copy)
    assert {path.name for path in before if before[path] != after[path]} == {"head"}
    entry = stranger.read_frame(copy / f"log/{version + 1:020}")
    assert {"register", "destroy", "write"} <= {command["op"] for command in entry["commands"]}
    assert sum(len(after[path]) for path in after.keys() - before) < 8000
    assert table._live.current().parts("rows") == rows
    assert table.count() == len(old.expected["people"]) + {"append": 1, "delete": -1}.get(write, 0)
    check_cursors(db, old.expected["queries"])
    assert db.verify() == []


def test_keys_are_looked_up_in_the_old_index_and_not_in_the_rows(old, tmp_path):
    copy = old.copy(tmp_path)
    for keys in ([-1, 5], [-2, 6, 2000], [*range(-5000, -2), 7]):
        table = opened(copy).table("people")
        with patch("index.format.version.old_fragments", side_effect=AssertionError):
            table.upsert(pa.table({"id": keys}))
            with pytest.raises(AssertionError):  # That is how any old row would be read.
                table.take([0])
        assert table.history(1)[0].deleted == sum(key > 0 for key in keys)


def test_a_restore_reaches_back_past_the_upgrade(old, tmp_path):
    with opened(old.copy(tmp_path)) as db:
        table = db.table("people")
        version = table.version
        table.upsert([{"id": 0, "team": "new"}])
        db.compact()
        for step in (lambda: table.restore(version)), db.compact:
            step()
            check_contents(db, old.expected, old.rows("kinds"))
            with pytest.raises(index.InputError, match="key"):
                table.append([{"id": 0}])
        assert all(slab.id for slab in slabs_of(table))


@pytest.mark.parametrize(
    ("folder", "name", "doomed"),
    [
        (FIXTURE, "people", "id = 1"),
        (FIXTURE_2, "people", "id = 1"),
        (FIXTURE_2, "events", "uid = 7919"),
        (FIXTURE_2, "loaded", "n = 2"),
    ],
)
def test_a_kill_at_any_step_of_the_upgrade_loses_nothing(tmp_path, folder, name, doomed):
    """A kill leaves the store as it was after some request, so each such state is copied."""
    copy, states = Fixture(folder).copy(tmp_path), []
    blob = FaultyBlob(open_blob(copy), concurrency=1)
    db = opened(blob)
    for other in set(db.tables()) - {name}:
        db.drop_table(other)
    db.store.compact()
    table = db.table(name)
    wanted = table.scan(f"({doomed}) IS NOT TRUE", [*table.schema.names, "_id"]).read_all()
    assert len(wanted) == table.count() - 1

    def keep(_):
        states.append(shutil.copytree(copy, tmp_path / str(len(states))))

    blob.on("after", "put", ENTRIES, keep, times=None)
    blob.on("after", "put", BATCHES, keep)  # Any later upload is just as invisible.
    table.delete(doomed)
    db.compact()
    assert len(states) >= 5
    for state in states:
        db = opened(state)
        table = db.table(name)
        for step in (lambda: None), db.compact:
            step()
            assert_same_columns(rows_of(table), wanted)
            if table.key:
                with pytest.raises(index.InputError, match="key"):
                    table.append([{"id": 0}])
        version = table._live.current()
        assert not version.parts("rows") and all(slab.id for slab in version.catalog.slabs)
        assert db.verify() == []


@pytest.mark.parametrize("rival", ["upsert", "compact", "restore"])
def test_a_compaction_of_an_older_table_that_is_overtaken(tmp_path, rival):
    fixture = Fixture(FIXTURE)
    with opened(start := fixture.copy(tmp_path)) as db:
        db.drop_table("kinds")
    keys, raced = sorted(row["id"] for _, row in fixture.expected["people"]), []

    def meanwhile(_):
        raced.append(step)
        if rival == "restore":
            theirs.restore(before)
        else:
            theirs.upsert([{"id": 5, "team": "new"}, {"id": 2000, "team": "new"}])
        if rival == "compact":
            other.compact()

    for step in itertools.count():
        blob = FaultyBlob(open_blob(shutil.copytree(start, tmp_path / str(step))), concurrency=1)
        db, other = opened(blob), opened(blob.inner)
        theirs = other.table("people")
        before = theirs.version
        blob.on("before", "put", ENTRIES, meanwhile, skip=step)
        db.compact()
        if step not in raced:
            break
        assert sorted(theirs.scan().read_all()["id"].to_pylist()) == keys
        assert theirs.count("team = 'new'") == 2 * (rival != "restore")
        theirs.upsert([{"id": 6}, {"id": 2001}])
        assert (theirs.count(), other.verify()) == (len(keys), [])
    assert step >= 4


@pytest.fixture
def release_2(older_code, tmp_path):
    """Release 2 with a keyed table `t`, and this release with the same store."""
    with older.running(older_code(2), tmp_path) as ask:
        made = "t := (db := index.open(blob)).create_table('t', {'k': list(range(5000))}, key='k')"
        assert ask(f"({made})").startswith("ok")
        yield ask, index.open(tmp_path)


def keys(db):
    assert db.verify() == []
    return sorted(db.table("t").scan().read_all()["k"].to_pylist())


SMALL, LARGE = "t.append([{'k': 5000}])", "t.append({'k': list(range(5000, 60_000))})"


@pytest.mark.parametrize(
    ("write", "moment", "lands"),
    [
        (SMALL, "'before', 'put', 'log/', pause", 0),
        (SMALL, "'after', 'put', 'log/', pause", 1),
        (LARGE, "'before', 'put', 'log/', pause, skip=1", 0),
        (LARGE, "'after', 'put', 'log/', pause, skip=1", 55_000),
        ("(t.delete('k = 0'), db.compact())", "'before', 'put', 'log/', pause, skip=1", 0),
    ],
)
def test_a_write_of_release_2_that_the_upgrade_overtakes(release_2, write, moment, lands):
    ask, db = release_2
    assert ask("t.append([{'k': -1}])").startswith("ok")
    ask(f"blob.on({moment})")
    assert ask(write) == "paused"
    db.table("t").append([{"k": -2}])
    db.compact()
    answer = ask("")
    assert not answer.startswith("ok") or lands
    for answer in map(ask, ("t.append([{'k': -3}])", "t.count()", "db.compact()")):
        assert "format version 3" in answer and "Upgrade bitstrata" in answer
    db.compact()
    db.store.gc(NOW)
    assert keys(db) == [k for k in range(-2, 5000 + lands) if k or "delete" not in write]


def test_a_running_writer_of_release_2_fails_just_the_rows_that_it_did_not_store(release_2):
    ask, db = release_2
    ask("(w := t.writer(max_delay=0.01))")
    assert ask("w.add({'k': -1}).result(60)").startswith("ok")
    db.table("t").append([{"k": -2}])
    assert "Upgrade bitstrata" in ask("w.add({'k': -3}).result(60)")
    assert keys(db) == list(range(-2, 5000))


def test_one_round_erases_what_release_2_stored_of_a_row(release_2, tmp_path):
    ask, db = release_2
    doomed = {"n": 0, "text": "a secret word", "votes": {"ann@example.com": 1}}
    rows = f"[{doomed}, *({{'n': n, 'votes': {{'bob': 1}}}} for n in range(1, 5000))]"
    assert ask(f"db.create_table('u', {rows}, search=['text'])").startswith("ok")
    needles, blob = {b"secret", b"ann@example.com"}, open_blob(tmp_path)
    assert traces(blob, needles) == needles
    db.table("u").delete("n = 0")
    db.compact()
    db.store.gc(NOW)
    assert traces(blob, needles) == set()
    assert (db.table("u").count("votes.bob = 1"), db.verify()) == (4999, [])


@pytest.mark.parametrize(("release", "then"), [(1, "t"), (2, "t.set_type('votes', 'string')")])
def test_the_types_that_an_older_release_noted_keep_no_erased_key(
    older_code, tmp_path, release, then
):
    rows = [{"n": 0, "votes": {"ann@example.com": 1}}, {"n": 1, "votes": {"bob": 1}}]
    with older.running(older_code(release), tmp_path) as ask:
        made = f"t := index.open(blob).create_table('t', {rows})"
        assert ask(f"({made}, {then})").startswith("ok")
    db = index.open(tmp_path)
    (t := db.table("t")).delete("n = 0")
    db.compact()
    db.store.gc(NOW)
    assert traces(open_blob(tmp_path), [b"ann@example.com"]) == set()
    assert (t.count("votes.bob = 1"), db.verify()) == (1, [])


def test_a_cursor_of_release_2_goes_on_in_the_order_of_the_text():
    rows = [{"req": f'{{"max": {n}}}'} for n in (5, 10, 20, 100, 1000)]
    t = index.open("memory://").create_table("t", rows)
    asked = {"limit": 1, "order_by": "req.max", "descending": False}
    cursor = Cursor.decode(t.page(**asked).cursor)
    # That release named the filter with six bytes. It has given 10, 100 and 1000.
    page = t.page(cursor=replace(cursor, filter=cursor.filter[:6], position=4).encode(), **asked)
    assert (page.ids, t.page(cursor=page.cursor, **asked).ids) == ([2], [0])
