"""Files that fail, and loads that replace rows."""

import gzip

import pyarrow as pa
import pytest

from index import Files, InputError
from index.cli.app import main
from persist import StorageError
from tests.index.feeds.places import lines
from tests.index.input.test_files import parquet

BAD = {
    "b.jsonl": lines(9) + "broken\n" + lines(9),
    "b.csv": "n,m\n9,9\n9\n9,9\n",
    "b.jsonl.gz": gzip.compress(lines(*range(99)).encode())[:-20],
    "b.parquet": parquet({"n": ["nine"]}),
    "b.zip": b"PK\x03\x04 and no more",
}


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_while_the_others_land(folder, name, exists):
    if exists:
        folder.db.create_table("t", pa.schema({"n": pa.int64()}))
    folder.write("a.parquet", parquet({"n": [1]}))
    folder.write(name, BAD[name])
    folder.write("c.jsonl", lines(3))
    for _ in range(2):
        with pytest.raises(InputError, match=name):
            folder.load(idempotency_key="k")
        assert (folder.column(), len(folder.table.history())) == ([1, 3], 1 + exists)
    folder.write(name, lines(2) if "parquet" not in name else parquet({"n": [2]}))
    if name == "b.csv":
        folder.write(name, "n\n2\n")
    folder.load(idempotency_key="k")
    assert folder.column() == [1, 2, 3]


def test_every_bad_file_among_many_is_named(folder):
    for n in range(40):
        folder.write(f"{n:02}.jsonl", lines(n) if n % 13 else "{broken\n")
    with pytest.raises(InputError) as raised:
        folder.load()
    assert [n for n in range(40) if f"{n:02}.jsonl" in str(raised.value)] == [0, 13, 26, 39]
    assert "4 files failed" in str(raised.value) and "36 rows" in str(raised.value)
    assert folder.column() == [n for n in range(40) if n % 13]


def test_a_file_whose_key_is_taken_fails_alone(folder):
    folder.db.create_table("t", [{"n": 1}], key="n")
    for name, numbers in {"a": [2], "b": [1], "c": [3, 3], "d": [4, 2], "e": [5]}.items():
        folder.write(f"{name}.jsonl", lines(*numbers))
    with pytest.raises(InputError, match=r"(?s)b\.jsonl.*n = 1.*c\.jsonl.*d\.jsonl.*3 files"):
        folder.load()
    assert folder.column() == [1, 2, 5]


def test_no_table_is_made_if_every_file_fails(folder):
    folder.write("a.jsonl", "{broken\n")
    with pytest.raises(InputError, match=r"a\.jsonl"):
        folder.load()
    assert folder.db.tables() == []


@pytest.mark.parametrize("how", [{"new_only": False}, {"replace_where": "n > 0"}])
def test_any_other_load_is_all_or_nothing(folder, how):
    folder.db.create_table("t", [{"n": 1}])
    folder.write("a.jsonl", lines(2))
    folder.write("b.jsonl", "{broken\n")
    with pytest.raises(InputError, match=r"b\.jsonl"):
        folder.load(**how)
    assert folder.column() == [1]


def test_an_archived_object_fails_alone(bucket):
    bucket.put("a.jsonl", lines(1).encode(), StorageClass="GLACIER")
    bucket.write("b.jsonl", lines(2))
    with pytest.raises(InputError, match=r"a\.jsonl.*archived"):
        bucket.load()
    assert bucket.column() == [2]
    bucket.client.restore_object(Bucket=bucket.name, Key="a.jsonl", RestoreRequest={"Days": 1})
    bucket.load()
    assert bucket.column() == [1, 2]


def test_an_object_that_expires_after_the_listing_is_only_a_note(bucket, moto, caplog):
    for n in (1, 2):
        bucket.write(f"{n}.jsonl", lines(n))

    def expire(**_):
        moto.client().delete_object(Bucket=bucket.name, Key="1.jsonl")

    bucket.client.meta.events.register("after-call.s3.ListObjectsV2", expire)
    assert (bucket.load().added, bucket.column()) == (1, [2])
    (note,) = caplog.messages
    assert "1.jsonl was moved or removed" in note


def test_an_outage_is_not_blamed_on_the_files(bucket):
    bucket.write("a.jsonl", lines(1))

    def fail(**_):
        raise RuntimeError("no route")

    bucket.client.meta.events.register("before-send.s3.GetObject", fail)
    with pytest.raises(StorageError, match="no route"):
        bucket.load()


@pytest.mark.parametrize("truncated", [False, True])
def test_a_log_that_rotates_while_it_is_read_loses_and_doubles_nothing(folder, truncated):
    folder.write("0.csv", "n\n0\n")
    folder.write("app.log", lines(1))
    todo = [True]

    def rotate(_):
        if todo and todo.pop():
            (folder.copy if truncated else folder.move)("app.log", "app.log.1")
            folder.write("app.log", lines(2, 3))

    folder.load(progress=rotate)
    folder.load()
    assert (todo, folder.column()) == ([], [0, 1, 2, 3])


def test_the_command_exits_with_1_and_says_what_landed(folder, tmp_path, capsys):
    folder.write("a.jsonl", lines(1))
    folder.write("b.jsonl", "{broken\n")
    assert main(["load", str(tmp_path / "s"), "t", str(folder.root), "--new-only"]) == 1
    failure, summary = capsys.readouterr().err.splitlines()
    assert "b.jsonl, line 1" in failure
    assert summary.startswith("1 file failed") and "added 1 row" in summary


def test_a_source_that_matches_nothing_has_a_note(place, caplog):
    place.write("a.jsonl", lines(1))
    place.load()
    assert place.load("*.csv").outcome == "unchanged"
    assert caplog.messages == [f"{place.root}/*.csv: no file matches"]


def test_a_late_file_replaces_its_day_together_with_the_others(place):
    for name, n in ("day=1/a", 1), ("day=2/a", 2):
        place.write(name, lines(n))
    place.load()
    assert place.load("day=2", replace_where="day = 2").outcome == "unchanged"
    place.write("day=2/late", lines(3))
    report = place.load("day=2", replace_where="day = 2")
    assert (report.added, report.deleted, place.column()) == (2, 1, [1, 2, 3])
    assert place.load().outcome == "unchanged"


def test_a_day_that_is_replaced_without_the_flag_counts_as_loaded(place):
    place.write("day=2/a", lines(1))
    place.load()
    place.write("day=2/a", lines(2))
    place.write("day=2/b", lines(3))
    place.load("day=2", new_only=False, replace_where="day = 2")
    assert (place.load().outcome, place.column()) == ("unchanged", [2, 3])


def test_a_preview_names_a_file_that_would_fail(folder):
    folder.write("a.csv", "n\n1\n")
    folder.load()
    folder.write("a.csv", "n\n2\n")
    with pytest.raises(InputError, match="rewritten"):
        folder.db.preview("t", Files(folder.root, new_only=True))


@pytest.mark.parametrize("size", [2, 3000])
@pytest.mark.parametrize("stray", [{"day": 1}, {"other": 1}])
def test_rows_that_the_filter_does_not_match_are_refused(db, size, stray):
    rows = [{"day": 2}] * size + [stray]
    with pytest.raises(InputError, match=r"1 row.* not match"):
        db.load("t", rows, replace_where="day = 2")
    t = db.create_table("t", [{"day": 1}, {"day": 2}])
    with pytest.raises(InputError, match=r"1 row.* not match"):
        t.append(rows, replace_where="day = 2")
    assert t.count() == 2
