"""The two pages on the format are enough: a reader that follows them finds what was written."""

import hashlib
import re
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from msgspec.msgpack import decode as unpack

from tests.release import stranger, stranger_slabs, stranger_tables
from tests.release.conftest import FIXTURE_2, assert_same_columns, in_any_order
from tests.release.stranger_slabs import Slab, hash_of, key_bytes, leaves_of, path_hash, terms_of
from tests.release.stranger_tables import Table, type_of, within
from tests.release.test_format import opened
from tools.fixture import tables


@pytest.mark.parametrize("module", [stranger, stranger_slabs, stranger_tables])
def test_it_imports_nothing_of_ours(module):
    imported = re.findall(r"^\s*(?:from|import) (\w+)", Path(module.__file__).read_text(), re.M)
    assert "pyarrow" in imported
    assert not {"persist", "index", "tools", "tests"} & set(imported)


def test_state_and_streams(any_format):
    store, expected = stranger.Store(any_format.store), any_format.expected
    assert (store.floor, sorted(store.pins)) == (expected["floor"], expected["pins"])
    assert not set(expected["destroyed"]) & set(store.streams)
    orders, notes = store.summed("orders"), store.grouped("notes", by_time=True).items()
    found = {
        "blobs": store.summed("blobs"),
        "orders": [(key.decode(), unpack(val), time, diff) for key, val, time, diff in orders],
        "notes": [(key.decode(), b"".join(vals).decode(), time, 1) for (key, time), vals in notes],
    }
    for name, updates in expected["streams"].items():
        assert in_any_order(found[name]) == in_any_order(updates)
    found = {key.hex(): sorted(ids) for key, ids in store.postings("labels").items()}
    assert found == expected["labels"]


def test_live_rows_and_receipts(any_format):
    store, expected = stranger.Store(any_format.store), any_format.expected
    people = Table(store, "people")
    assert [[row.pop("_id"), row] for row in people.rows().to_pylist()] == expected["people"]
    for key, version in expected["receipts"].items():
        assert people.receipts[hashlib.sha256(key.encode()).digest()] == version.to_bytes(8)
    assert_same_columns(Table(store, "kinds").rows().drop_columns("_id"), any_format.rows("kinds"))


def test_cursors(any_format):
    store = stranger.Store(any_format.store)
    names = [store.head["store_id"][:6], Table(store, "people").id]
    for query in any_format.expected["queries"]:
        *named, version, _, descending, position = stranger.read_cursor(query["cursor"])
        assert named == names
        assert version == store.pins.get(query["as_of"], store.seqno)
        assert descending == query["descending"]
        assert [at for at in query["ids"] if (at < position) == descending] == query["ids"][1:]
    for page in any_format.expected.get("pages", ()):
        position, *later = stranger.read_cursor(page["cursor"])[5:]
        order, now = later or (b"", None)
        assert (len(order), now is None) == (4 * bool(page["order_by"]), "now" not in page["where"])
        assert not order or position == page["ids"][0]


def test_the_rows_history_files_and_maps(format2, tmp_path):
    store = stranger.Store(format2.store)
    assert store.map("jobs") == format2.expected["jobs"]
    for name, history in format2.expected["history"].items():
        table = Table(store, name)
        assert_same_columns(table.rows(), format2.rows(name))
        records = [{"added": 0, "deleted": 0} | record for record in table.history()]
        assert [[r["action"], r["added"], r["deleted"], r["files"]] for r in records] == history
    loaded = Table(store, "loaded")
    kept = {f"s3://{tables.BUCKET}/{name}": tables.FILES[name] for name in ("a.csv", "b.csv")}
    if format2.folder == FIXTURE_2:
        stamps = {
            name.encode(): f"{len(text)} {etag(text)}".encode() for name, text in kept.items()
        }
        assert loaded.latest("files") == stamps
    else:
        named = {key[1:]: unpack(own) for key, own in loaded.latest("files").items() if key[0] == 1}
        assert {name: own[6:8] for name, own in named.items()} == {
            name_hash(name): [len(text), hashlib.sha256(text.encode()).digest()[:16]]
            for name, text in kept.items()
        }
    assert list(loaded.receipts) == [hashlib.sha256(b"kept").digest()]
    upgraded = Table(stranger.Store(format2.upgraded(tmp_path)), "people")
    assert_same_columns(upgraded.rows(), format2.rows("upgraded"))


def name_hash(name):
    cut = name.rindex("/") + 1
    pieces = (hashlib.blake2b(own.encode(), digest_size=8) for own in (name[:cut], name[cut:]))
    return b"".join(piece.digest() for piece in pieces)


def etag(text):
    return hashlib.md5(text.encode()).hexdigest()


def test_past_versions_are_as_the_product_reads_them(format2):
    newest = stranger.Store(format2.store)
    with opened(format2.store, read_only=True) as db:
        asked = [("people", seqno) for seqno in newest.pins.values()]
        asked += [
            (name, c.version) for name in ("events", "loaded") for c in db.table(name).history()
        ]
        for name, version in asked:
            table = db.table(name, version)
            wanted = table.scan(columns=[*table.schema.names, "_id"]).read_all()
            assert_same_columns(Table(stranger.Store(format2.store, version), name).rows(), wanted)


def test_origins_and_consumers(format3):
    table, expected = Table(stranger.Store(format3.store), "nested"), format3.expected
    assert table.origins() == dict(expected["origins"])
    found = {name: [passed, sorted(given)] for name, (passed, given) in table.consumers().items()}
    assert found == expected["consumers"]


def test_the_index_of_keys_that_an_older_format_left(format3, tmp_path):
    table = Table(stranger.Store(format3.upgraded(tmp_path)), "people")
    old, checked = table.manifest["old_key_index"], 0
    spans = [span for slab in table.slabs if "id" not in slab for span in slab["spans"]]
    for row_id, key in zip(table.stored["_id"].to_pylist(), table.stored["id"], strict=True):
        if within(spans, row_id) and within(old["covered"], row_id):
            keys = (
                b"\0" + own + key_bytes(key.cast(type_of(code))) for own, code in old["variants"]
            )
            assert any(row_id in table.postings.get(each, ()) for each in keys)
            checked += 1
    assert checked > 1000


def lanes_of_rows(table, slab):
    """Return the pairs of a position and key bytes that each of a slab's lanes must have."""
    places, lanes = {(head.field, head.place) for head in slab.heads}, defaultdict(list)
    for ids, sets in table.fragments(slab.summary):
        for field, (casts, column) in (pair for each in sets for pair in each.items()):
            for row_id, cell in zip(ids, column, strict=True):
                for place, kind, key in leaves_of(cell):
                    own = ()
                    for depth, step in enumerate(place, 1):
                        is_pooled = step[0] in ".=" and (field, (*own, step)) not in places
                        if is_pooled and depth == len(place):
                            keys = lanes[field, casts, (*own, "#"), pa.string()]
                            keys.append((row_id & 0xFFFFF, step[1:].encode()))
                        own = (*own, "*" if is_pooled else step)
                    lanes[field, casts, own, kind].append((row_id & 0xFFFFF, key))
    return lanes


def times_of(pairs):
    moments = ((at, datetime.fromisoformat(key.decode()).astimezone(UTC)) for at, key in pairs)
    return [(at, key_bytes(pa.scalar(own, pa.timestamp("us", "UTC")))) for at, own in moments]


def check_lane(slab, head, pairs):
    """Check a lane and its indexes, and return what the word index must have for it."""
    assert head in slab.heads_of_path(head)
    assert (slab.rows(head), head.count) == (sorted({at for at, _ in pairs}), len(pairs))
    assert head.distinct in (0, len({key for _, key in pairs}))
    dictionary, chunks = slab.dictionary(head), list(slab.chunks(head))
    assert sorted(pair for each in chunks for pair in each) == sorted(pairs if head.zones else [])
    for chunk, zone in zip(chunks, head.zones, strict=True):
        ends = min(key for _, key in chunk), max(key for _, key in chunk)
        assert zone[1:] == list(map(dictionary.index if dictionary else int.from_bytes, ends))
    listed = {kind: pairs if kind in head.indexes else [] for kind in ("values", "hashes", "words")}
    assert slab.index(slab.name(head, b"j")) == {(key, at) for at, key in listed["values"]}
    hashes = {(hash_of(key).to_bytes(4), at) for at, key in listed["hashes"]}
    assert slab.index(slab.name(head, b"k")) == hashes
    texts = {
        (key, dictionary.index(key) if dictionary else at - head.first)
        for at, key in listed["words"]
    }
    return {
        (term, head.words_at + n) for key, n in texts for term in terms_of(key, bool(dictionary))
    }


def test_every_lane_and_index_agrees_with_the_rows(format3):
    store, seen = stranger.Store(format3.store), set()
    for table in (Table(store, name) for name in format3.expected["tables"]):
        assert len(table.deleted) == table.tally.get("deleted", 0)
        for slab in (Slab(table, summary) for summary in table.slabs):
            ids = [row_id for own, _ in table.fragments(slab.summary) for row_id in own]
            assert slab.positions() == [row_id & 0xFFFFF for row_id in ids]
            assert len(ids) == slab.summary["rows"]
            lanes, words = lanes_of_rows(table, slab), set()
            bounds = dict(slab.summary.get("bounds", {}))
            for head in slab.heads:
                is_spelled = head.place[-1:] == ("@",)
                if is_spelled:
                    pairs = times_of(lanes[head.field, head.casts, head.place[:-1], pa.string()])
                else:
                    pairs = lanes[head.field, head.casts, head.place, type_of(head.code)]
                words |= check_lane(slab, head, pairs)
                name = path_hash(head.field + b"%d" % head.casts, head.place)
                if bounds.get(name, [None])[0] == head.code:
                    ordinals = [int.from_bytes(key) for _, key in pairs]
                    is_full = head.rows == len(ids)
                    assert bounds.pop(name)[1:] == [
                        min(ordinals),
                        max(ordinals),
                        is_full,
                        is_spelled,
                    ]
                    seen.add("bounds")
                if listed := slab.records.get(slab.name(head, b"i")):
                    seen.add("gaps" if unpack(listed)[1] else "bitmap")
                seen.update(head.indexes, (step[0] for step in head.place))
            assert len(lanes) == sum(head.place[-1:] != ("@",) for head in slab.heads)
            assert (slab.index(b"w"), bounds) == (words, {})
            seen.update("irregular" if t == b"\xff" else "shortened" for t, _ in words if 255 in t)
    kinds = {"zones", "values", "hashes", "words", "bounds", "irregular", "shortened"}
    assert seen == kinds | {"gaps", "bitmap"} | set(".=[{*#@")
