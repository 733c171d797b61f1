"""Every build must read, check and extend the stores that each format was released with."""

import subprocess
import sys
from datetime import timedelta
from typing import get_args

import pandas as pd
import pyarrow as pa
import pytest

import index
import persist
from index import BitmapIndex, BitmapKey, ScanDirection
from index.format import limits
from persist.state.commands import Command
from tests.release import stranger
from tests.release.conftest import FIXTURE, FIXTURE_2, FIXTURE_3, assert_same_columns, in_any_order
from tests.release.stranger_tables import Table
from tools import fixture
from tools.fixture.__main__ import main
from tools.fixture.streams import LIMITS


def opened(location, **options):
    return index.open(location, create=False, codecs=[fixture.Concatenation()], **options)


def members(labels, key):
    buckets = labels.source().scan_bucket_iter(key, range(2**64), ScanDirection.ASCENDING)
    return [bucket * labels.bucket_size + at for bucket, bitmap in buckets for at in bitmap]


def check_contents(db, expected, kinds):
    assert db.tables() == expected["tables"]
    assert sorted(dict(db.store.meta.pins)) == expected["pins"]
    for name, updates in expected["streams"].items():
        assert in_any_order(db.store.stream(name).snapshot().updates()) == in_any_order(updates)
    for text, ids in expected["labels"].items():
        key = bytes.fromhex(text)
        assert members(BitmapIndex(db.store, "labels"), BitmapKey(key[0], key[1:])) == ids
    assert_same_columns(db.table("kinds").scan().read_all(), kinds)
    people = db.table("people")
    found = zip(people.ids(), people.scan().read_all().to_pylist(), strict=True)
    assert list(map(list, found)) == expected["people"]
    for query in expected["queries"]:
        assert list(db.table("people", query["as_of"]).ids(query["where"])) == sorted(query["ids"])
    assert db.verify() == []


def check_cursors(db, queries):
    for query in queries:
        page = db.table("people").page(query["where"], 2000, query["descending"], query["cursor"])
        assert query["cursor"] is not None
        assert (page.ids, page.cursor) == (query["ids"][1:], None)


@pytest.fixture
def each(any_format, tmp_path):
    return any_format.copy(tmp_path), any_format.expected, any_format.rows("kinds")


def test_it_reads(each, monkeypatch):
    # `verify` splits the rows again, and must pool the keys that the fixture's writer did.
    monkeypatch.setattr(limits, "_DEFAULT", limits.TableLimits(named_keys=LIMITS.named_keys))
    copy, expected, kinds = each
    with opened(copy, read_only=True) as db:
        check_contents(db, expected, kinds)
        check_cursors(db, expected["queries"])
        db.store.at(expected["floor"])
        with pytest.raises(persist.ExpiredError):
            db.store.at(expected["floor"] - 1)


def test_it_compacts_and_collects(each):
    copy, expected, kinds = each
    with opened(copy) as db:
        db.compact()
        check_cursors(db, expected["queries"])
        assert db.store.gc(timedelta(0)).deleted
    with opened(copy) as db:
        check_contents(db, expected, kinds)
        check_cursors(db, [query for query in expected["queries"] if query["as_of"]])


def test_it_takes_more_writes(each):
    copy, expected, kinds = each
    with opened(copy) as db:
        people = db.table("people")
        for key, version in expected["receipts"].items():
            assert people.append([{"id": -1}], idempotency_key=key) == version
        with pytest.raises(index.InputError, match="key"):
            people.append([{"id": 0}])
        for name in expected["destroyed"]:
            with pytest.raises(persist.RejectedError, match="destroyed"):
                db.store.register(name)
        people.upsert([{"id": 0, "team": "new"}, {"id": -1, "team": "new"}])
        db.table("kinds").append(kinds)
        db.store.stream("notes").write([("k", "g", 5, 1)])
        BitmapIndex(db.store, "labels").add({BitmapKey(1, b"run\0"): [6]})
        db.compact()
        db.store.gc(timedelta(0))
    with opened(copy) as db:
        assert db.table("people").count() == len(expected["people"]) + 1
        assert db.table("people").facet("id", "team = 'new' OR id <= 0") == {-1: 1, 0: 1}
        assert_same_columns(db.table("kinds").scan().read_all(), pa.concat_tables([kinds] * 2))
        assert db.store.stream("notes").snapshot().updates()[-1] == ("k", "efg", 5, 1)
        labels = BitmapIndex(db.store, "labels")
        assert members(labels, BitmapKey(1, b"run\0")) == [5, 6, 2**20, 2**64 - 1]
        assert db.verify() == []


def test_its_tail_has_every_command_of_its_format(any_format):
    store = stranger.Store(any_format.store)
    tail = range(store.head["snapshot"] + 1, store.seqno + 1)
    entries = [stranger.read_frame(store.root / f"log/{seqno:020}") for seqno in tail]
    used = {each["op"] for entry in entries for each in (entry["advance"], *entry["commands"])}
    known = {command.__struct_config__.tag for command in get_args(Command)}
    later = {FIXTURE: {"rename", "restore", "claim", "unlink"}, FIXTURE_2: {"unlink"}}
    assert used == known - later.get(any_format.folder, set())


@pytest.mark.parametrize("folder", [FIXTURE, FIXTURE_2, FIXTURE_3], ids=lambda folder: folder.name)
def test_it_has_every_kind_of_object(folder):
    store = stranger.Store(folder / "store")
    assert 0 < store.pins["early"] < store.floor < store.pins["late"] < store.head["snapshot"]
    assert len(list(store.root.glob("snapshots/*"))) == 3
    streams = store.arrangements.values()
    parts = [part for each in streams for batch in each.trace for part in batch.get("parts", [])]
    assert {part["key"].split("/")[0] for part in parts} == {"inline", "batches"}
    assert any(part["ts_min"] < each.trace_upper for each in streams for part in each.unsealed)
    snapshot = stranger.read_frame(store.root / f"snapshots/{store.head['snapshot']:020}")
    traces = [each.get("trace_batches", []) for each in snapshot["meta"]["arrangements"]]
    assert any(not batch.get("merged") for trace in traces for batch in trace)
    assert {val[0] for _, val, _, _ in store.rows("labels")} == {0, 1, 2}
    people = Table(store, "people")
    assert folder != FIXTURE or len(people.layouts) >= 3
    counts = people.tally or people.catalog
    fragments = [each for slab in people.slabs for each in people.fragments(slab)]
    assert counts["deleted"] and any(ids[-1] - ids[0] >= len(ids) for ids, _ in fragments)
    assert {row_id >> 23 for row_id in people.rows()["_id"].to_pylist()} == {0, 1}


def test_the_tool_replaces_only_a_fixture_and_only_if_asked(tmp_path):
    (tmp_path / "other").touch()
    with pytest.raises(SystemExit, match="exists"):
        main([str(tmp_path), "--replace"])
    (tmp_path / "expected.json").touch()
    with pytest.raises(SystemExit, match="exists"):
        main([str(tmp_path)])
    assert (tmp_path / "other").exists()


def test_a_column_does_not_depend_on_the_types_that_its_writer_had_registered(tmp_path):
    months = pd.period_range("2020-01", periods=2, freq="M")
    with index.open(tmp_path) as db:
        db.create_table("t", pd.DataFrame({"n": [1, 2], "month": months}))
    query = ["query", tmp_path, "t", "month = 601", "--format", "csv"]
    output = subprocess.check_output([sys.executable, "-m", "index.cli", *query], text=True)
    assert output == "n,month\n2,601\n"
