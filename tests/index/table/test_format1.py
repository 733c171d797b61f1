"""A table that release 1 wrote takes every change as its first, and keeps all that it had."""

import json
from itertools import count, product

import pytest

from index import InputError
from persist.blob import open_blob
from persist.testing import FaultyBlob
from tests.index.feeds.test_changing_tables import through_a_writer
from tests.index.table.driving import ENTRIES, NOW, SMALL, no_failed_upkeep, opened, rows
from tests.release.conftest import FIXTURE
from tests.release.test_format import check_cursors

EXPECTED = json.loads((FIXTURE / "expected.json").read_text())
PEOPLE = [row for _, row in EXPECTED["people"]]
PINNED = [query for query in EXPECTED["queries"] if query["as_of"]]
TEAM, PIN = PEOPLE[0]["team"], PINNED[0]["as_of"]
OTHERS = sum(row["team"] != TEAM for row in PEOPLE)
NEW = [{"id": -n, "team": "new"} for n in range(1, 21)]

# Each change, with a filter and the count that it must then have.
CHANGES = {
    "small append": (lambda db, t: t.append(NEW[:1]), "id < 0", 1),
    "large append": (lambda db, t: t.append(NEW), "team = 'new'", 20),
    "upsert": (lambda db, t: t.upsert([{"id": PEOPLE[0]["id"]}]), None, len(PEOPLE)),
    "delete": (lambda db, t: t.delete(f"team = '{TEAM}'"), None, OTHERS),
    "update": (lambda db, t: t.update("TRUE", {"team": "x"}), "team = 'x'", len(PEOPLE)),
    "create_index": (lambda db, t: t.create_index("team", "search"), "search(team, 'no')", 0),
    "drop_index": (lambda db, t: t.drop_index("team"), f"team = '{TEAM}'", len(PEOPLE) - OTHERS),
    "add_column": (lambda db, t: t.add_column("x", "int64"), "x IS NULL", len(PEOPLE)),
    "drop_column": (lambda db, t: t.drop_column("team"), None, len(PEOPLE)),
    "rename": (lambda db, t: t.rename_column("team", "x"), f"x = '{TEAM}'", len(PEOPLE) - OTHERS),
    "set_type": (lambda db, t: t.set_type("id", "string"), f"id = '{PEOPLE[0]['id']}'", 1),
    "writer": (lambda db, t: through_a_writer(t, NEW[:1]), "id < 0", 1),
    "restore": (lambda db, t: t.restore(PIN), PINNED[0]["where"], len(PINNED[0]["ids"])),
    "compact": (lambda db, t: db.compact(), None, len(PEOPLE)),
}


def stored():
    folder, blob = open_blob(str(FIXTURE / "store")), FaultyBlob()
    for key, _ in folder.list():
        blob.inner.put_if_absent(key, folder.get(key))
    return blob


def problems(db):
    """Leave out the stream whose codec only the fixture's own tests register."""
    return [problem for problem in db.verify() if "notes" not in problem]


@pytest.mark.parametrize("name", CHANGES)
def test_any_change_can_be_the_first_and_can_be_undone(name):
    change, where, matches = CHANGES[name]
    db = opened(blob := stored(), **SMALL | {"slab_bytes": 20_000})
    t, early = db.table("people"), opened(blob).table("people")
    before, history = t.version, t.history()
    assert history and blob.count("put") + blob.count("swap") == 0
    with no_failed_upkeep():
        change(db, t)
    assert t.history()[-len(history) :] == history
    check_cursors(db, EXPECTED["queries"])
    for _ in range(2):
        assert (t.count(where), early.count(where), problems(db)) == (matches, matches, [])
        db.compact()
    t.restore(before)
    assert (rows(early), problems(db)) == (PEOPLE, [])
    for key, version in EXPECTED["receipts"].items():
        assert t.append(NEW, key) == version
    with pytest.raises(InputError, match="key"):
        t.append(PEOPLE[:1])


def test_renaming_the_table_can_be_the_first_change():
    blob = stored()
    db, early = opened(blob), opened(blob).table("people")
    before = early.version
    db.rename_table("people", "staff")
    assert rows(early) == rows(db.table("staff")) == rows(db.table("people", before)) == PEOPLE
    assert (early.name, "people" in db.tables(), problems(db)) == ("staff", False, [])
    early.delete("TRUE")
    early.restore(before)
    assert (early.name, rows(early), problems(db)) == ("staff", PEOPLE, [])


class Crash(BaseException):
    pass


@pytest.mark.parametrize("name", ["upsert", "drop_column", "restore"])
def test_a_crash_at_any_step_of_the_first_write_leaves_it_whole_or_absent(name):
    change, outcomes = CHANGES[name][0], []
    for step in count():
        blob, steps = stored(), count()

        def crash(_, step=step, steps=steps):
            if next(steps) >= step:
                raise Crash

        for when, op in product(("before", "after"), ("put", "swap")):
            blob.on(when, op, "", crash, times=None)
        try:
            change(db := opened(blob), t := db.table("people"))
            break
        except Crash:
            outcomes.append(rows(opened(blob.inner).table("people")))
    assert outcomes[0] == PEOPLE != outcomes[-1]
    assert all(found in (PEOPLE, rows(t)) for found in outcomes)


def test_of_two_first_writes_one_upgrades_the_table_and_both_land():
    blob = stored()
    db, other = opened(blob), opened(blob.inner)
    blob.on("before", "put", ENTRIES, lambda _: other.table("people").append(NEW[:1]))
    db.table("people").append(NEW[1:2])
    assert (other.table("people").count("id < 0"), problems(db)) == (2, [])


def test_compact_gives_old_rows_the_new_layout_and_lanes_once():
    db = opened(stored(), **SMALL | {"slab_bytes": 20_000})
    t = db.table("people")
    db.compact()
    version = t._live.current()
    assert all(slab.id for slab in version.catalog.slabs) and not version.parts("rows")
    assert {each.covered for each in t.indexes()} == {1}
    assert {"id", "team"} <= {each.column for each in t.indexes() if each.kind == "lane"}
    db.compact()
    assert t.version == version.meta.seqno
    db.store.gc(NOW)
    check_cursors(db, PINNED)
    db.table("people", PIN).history()
    t.restore(PIN)
    assert (list(t.ids(PINNED[0]["where"])), problems(db)) == (sorted(PINNED[0]["ids"]), [])
