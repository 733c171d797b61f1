"""A feed that goes on sending what it always did, while its table changes."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from index import Files, InputError
from index.upkeep.backfill import is_outdated
from tests.index.table.driving import ENTRIES, SMALL, column, opened, rows
from tests.index.table.test_races import Rivals, at_each_step, logs

NAIVE = datetime(2025, 3, 1, 12)
ZONED = datetime(2025, 3, 1, 14, tzinfo=timezone(timedelta(hours=2)))  # The same, if that is UTC.


def through_a_writer(table, data):
    with table.writer() as writer:
        futures = [writer.add(row) for row in data]
    assert all(future.result() for future in futures)


def as_json_lines(data):
    return io.StringIO("\n".join(json.dumps(row, default=str) for row in data))


def as_parquet(data):
    pq.write_table(pa.Table.from_pylist(data), file := io.BytesIO())
    return io.BytesIO(file.getvalue())


FEEDS = {
    "list": lambda table, data: table.append(data),
    "iterator": lambda table, data: table.append(iter(data)),
    "arrow stream": lambda table, data: table.append(pa.Table.from_pylist(data).to_reader()),
    "pipe": lambda table, data: table.append(as_json_lines(data)),
    "parquet": lambda table, data: table.append(as_parquet(data)),
    "writer": through_a_writer,
}


@pytest.mark.parametrize("size", [2, 10])
@pytest.mark.parametrize(("name", "kind"), [("n", "float64"), ("n", "string"), ("k", "string")])
@pytest.mark.parametrize("feed", FEEDS)
def test_a_load_that_a_new_type_overtakes_lands_in_that_type(feed, name, kind, size):
    for both, race in at_each_step(lambda both: both.theirs.set_type(name, kind)):
        race()
        FEEDS[feed](both.ours, logs(20, 20 + size))
        cast = int if not both.raced else str if kind == "string" else float
        assert rows(both.ours) == [row | {name: cast(row[name])} for row in logs(0, 20 + size)]
        assert both.ours.count(f"{name} = '21'" if name == "k" else "n = '1' AND k > 19") > 0
        assert both.other.verify() == []


def test_a_load_on_workers_that_a_new_type_overtakes(db, other, blob, tmp_path):
    t = db.create_table("t", [{"n": 1}])
    for n in (2, 3):
        (tmp_path / f"{n}.csv").write_text(f"n\n{n}\n")
    blob.on("before", "put", ENTRIES, lambda _: other.table("t").set_type("n", "string"), skip=1)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            t.append(Files(tmp_path, new_only=True), executor=pool)
    assert (column(t, "n"), db.verify()) == (["1", "2", "3"], [])


@pytest.mark.parametrize("size", [2, 10])
def test_rows_that_are_read_back_follow_a_rename_and_a_drop(size):
    both = Rivals()

    def alter():
        both.theirs.set_type("n", "string")
        both.theirs.rename_column("who", "actor")
        both.theirs.drop_column("text")

    both.before_commit(0, alter)
    both.ours.append(iter(logs(20, 20 + size)))
    assert rows(both.ours, "k = 21") == [{"k": 21, "n": "1", "actor": "user0"}]
    both.check(range(20 + size), ["secret0"])


def test_a_load_whose_value_the_new_type_cannot_hold_is_refused_whole(db, other, blob):
    t = db.create_table("t", [{"n": "1"}])
    blob.on("before", "put", ENTRIES, lambda _: other.table("t").set_type("n", "int64"))
    with pytest.raises(InputError, match="'n': it is int64, and cannot take string"):
        t.append(iter([{"n": "2"}, {"n": "many"}]))
    assert rows(t) == [{"n": 1}]


@pytest.mark.parametrize("feed", FEEDS)
def test_a_renamed_or_dropped_column_that_comes_back_gets_one_note(db, caplog, feed):
    t = db.create_table("t", [{"a": 1, "b": 1, "c": 1}])
    t.rename_column("a", "first")
    t.rename_column("first", "second")
    t.drop_column("b")
    t.rename_column("c", "d")
    t.drop_column("d")
    for _ in range(2):
        FEEDS[feed](t, [{"A": 2, "b": 2, "c": 2, "new": 2}])
    assert [text.partition(", but")[0] for text in caplog.messages] == [
        "column 'A' was renamed to 'second'",
        "column 'b' was dropped",
        "column 'c' was renamed to 'd' and then dropped",
    ]
    assert (column(t, "second"), column(t, "b")) == ([1, None, None], [None, 2, 2])


def test_a_preview_has_the_note_and_a_column_added_on_purpose_has_none(db, caplog):
    t = db.create_table("t", [{"a": 1, "b": 1}])
    t.drop_column("b")
    db.preview("t", [{"b": 2}])
    t.add_column("b", "int64")
    t.append([{"b": 2}])
    assert [text[:22] for text in caplog.messages] == ["column 'b' was dropped"]


def test_a_refusal_says_that_a_column_was_renamed(db):
    strict = db.create_table("strict", [{"a": 1}], strict=True)
    keyed = db.create_table("keyed", [{"a": 1}], key="a")
    for t, said in (strict, "It was renamed to 'b'"), (keyed, "has 'a', its name before"):
        t.rename_column("a", "b")
        with pytest.raises(InputError, match=said):
            t.append([{"a": 2}])


def test_remembered_options_follow_a_rename_and_a_drop(db, tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text("at,n\n01|03|2025,1\n")
    options = {"time_format": {"at": "%d|%m|%Y"}, "filename": "file", "delimiter": ","}
    t = db.create_table("t", Files(path, **options))
    t.rename_column("at", "day")
    t.rename_column("file", "source")
    path.write_text("day,n\n01|03|2025,1\n")
    t.append(path)
    assert rows(t)[0] == rows(t)[1]
    t.drop_column("source")
    t.append(path)
    assert (t.schema.names, caplog.messages) == (["day", "n"], [])


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (5, "string"),
        (2.5, "string"),
        (True, "string"),
        (5, "int8"),
        ("12", "int64"),
        ([1, 2], "list<string>"),
    ],
)
def test_after_set_type_the_old_feed_is_converted_as_the_stored_rows_were(db, feed, value, kind):
    t = db.create_table("t", [{"x": value}])
    t.set_type("x", kind)
    schema = t.schema
    FEEDS[feed](t, [{"x": value}])
    stored, sent = column(t, "x")
    assert (t.schema, sent) == (schema, stored)


def test_the_alter_that_a_refusal_advises_lets_all_of_the_feed_in(db):
    t, mixed = db.create_table("t", [{"x": 1}]), [{"x": 2}, {"x": "n/a"}, {"x": NAIVE}]
    with pytest.raises(InputError, match="alter STORE t --type x=string"):
        t.append(mixed[1:2])
    t.set_type("x", "string")
    assert db.preview("t", pa.table({"x": [2]}))["x"].to_pylist() == ["2"]
    t.append(mixed)
    t.append(Files(io.StringIO("x\n3\n"), types={"x": "int64"}))
    t.update("x = '1'", {"x": 4})
    assert column(t, "x") == ["2", "n/a", "2025-03-01T12:00:00", "3", "4"]


def test_a_column_that_was_always_text_refuses_numbers_and_claims_no_loss(db):
    with pytest.raises(InputError, match=r"'x': it is string, and cannot take int64\. Convert"):
        db.create_table("t", [{"x": "a"}]).append([{"x": 1}])


def test_numbers_are_times_only_for_a_column_that_held_numbers(db):
    t = db.create_table("t", [{"was": 1740830400, "never": NAIVE}])
    t.set_type("was", "timestamp")
    t.set_type("never", "timestamp[ms]")
    t.append([{"was": 1740830400}])
    assert column(t, "was") == [NAIVE, NAIVE]
    with pytest.raises(InputError, match="cannot take int64"):
        t.append([{"never": 1740830400}])


@pytest.mark.parametrize("feed", [*FEEDS, "text in rows"])
@pytest.mark.parametrize(
    ("first", "second", "said"),
    [(NAIVE, ZONED, "has no time zone"), (ZONED, NAIVE, "has a time zone")],
)
def test_times_with_and_without_a_zone_mix_with_a_note(db, caplog, feed, first, second, said):
    send = FEEDS.get(feed, lambda t, data: t.append([{"at": str(data[0]["at"])}]))
    t = db.create_table("t", [{"at": first}])
    send(t, [{"at": first}])
    assert caplog.messages == []
    send(t, [{"at": second}])
    (note,) = caplog.messages
    assert note.startswith(f"column 'at' {said}")
    assert {each.replace(tzinfo=UTC) for each in column(t, "at")} == {ZONED}


def test_a_zone_is_noticed_in_a_field_and_between_batches(db, caplog):
    db.create_table("t", [{"o": {"at": [NAIVE]}}]).append([{"o": {"at": [ZONED]}}])
    db.create_table("u", [pa.table({"at": [ZONED]}), pa.table({"at": [NAIVE]})])
    assert [text.split()[1] for text in caplog.messages] == ["'o.at'", "'at'"]


def test_a_writer_says_it_once_and_set_type_settles_it(db, caplog):
    t = db.create_table("t", [{"at": NAIVE}])
    with t.writer() as writer:
        for _ in range(3):
            writer.add({"at": ZONED}).result()
    t.set_type("at", "timestamptz")
    t.append([{"at": NAIVE}])
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("stage", ["before", "in the same load", "during compact"])
@pytest.mark.parametrize(
    ("old", "new", "where", "matches"),
    [
        (lambda n: n % 4, 0.5, "x < 1", 6),
        (lambda n: {"a": n % 4}, {"a": "none"}, "x.a = 1", 5),
    ],
    ids=["float", "json"],
)
def test_compact_rewrites_the_rows_of_a_column_that_a_load_changed(
    blob, old, new, where, matches, stage
):
    db, other = opened(blob, **SMALL | {"slab_bytes": 100}), opened(blob.inner, **SMALL)
    first, later = (pa.table({"x": x}) for x in ([old(n) for n in range(20)], [new]))
    t = db.create_table("t", [first, later] if stage == "in the same load" else first)
    if stage == "during compact":
        t.add_column("gone", "int64")
        t.drop_column("gone")  # So that `compact` has rows to rewrite.
        blob.on("before", "put", ENTRIES, lambda _: other.table("t").append(later))
        db.compact()
    elif stage == "before":
        t.append(later)
    before = rows(t)
    assert (t.count(where), db.verify()) == (matches, [])
    db.compact()
    assert (t.count(where), db.verify(), rows(t)) == (matches, [], before)
    version = t._live.current()
    assert not any(is_outdated(version, slab) for slab in version.catalog.slabs)
    assert {each.covered for each in t.indexes() if each.kind in ("lane", "values")} == {1}


def test_a_struct_that_gains_a_field_leaves_nothing_to_rewrite(db):
    t = db.create_table("t", [{"o": {"a": 1}}])
    t.append([{"o": {"b": 1}}])
    version = t._live.current()
    assert not is_outdated(version, version.catalog.slabs[0])
