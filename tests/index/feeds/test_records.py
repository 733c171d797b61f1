"""What the records of files cost, what they keep of a name, and those that release 2 wrote."""

import os
from unittest.mock import patch

import pytest

import index
from index import Files, InputError
from index.format.file_records import FileRecord, name_hash, pairs_of
from index.format.streams import parts_of_pairs
from index.write.commit import Edit, commit_edit
from tests.index.feeds.places import lines
from tests.index.table.driving import BATCHES, ENTRIES, NOW
from tools.simulation.traces import traces


def store_pairs(table, pairs):
    version = table._live.current()
    parts = {"files": parts_of_pairs(version.handle.stage(), pairs)}
    commit_edit(version, lambda met: Edit(met.manifest, met.tally, parts))


def load_as_release_2(folder):
    """Load the rows with no file's name, and then record the files as that release did."""
    pairs = {}
    for path in sorted(path for path in folder.root.rglob("*") if path.is_file()):
        folder.db.load("t", folder.db.preview("t", path, rows=1000))
        pairs[bytes(path)] = f"{path.stat().st_size} {path.stat().st_mtime_ns}".encode()
    store_pairs(folder.table, pairs)


def test_finding_nothing_new_opens_no_file_even_after_a_rename(folder):
    for n in range(5):
        folder.write(f"{n}.jsonl", lines(n) + '{"n":')
    folder.load()
    folder.move("0.jsonl", "0.jsonl.gz")
    version = folder.load().version
    with patch("builtins.open", wraps=open) as opened:
        assert folder.load().version == version
        assert opened.call_count == 0
        with (folder.root / "1.jsonl").open("a") as file:
            file.write(" 9}\n")
        assert folder.load().added == 1
    assert {call.args[0] for call in opened.call_args_list} == {str(folder.root / "1.jsonl")}


def test_each_new_object_takes_one_request_and_an_old_one_none(bucket):
    for batch in (range(5), range(5, 7), ()):
        for n in batch:
            bucket.write(f"{n}.jsonl", lines(n))
        bucket.requests.clear()
        bucket.load()
        assert +bucket.requests == {"ListObjectsV2": 1} | (
            {"GetObject": len(batch)} if batch else {}
        )


def test_the_records_of_a_year_are_not_read(folder, blob):
    folder.write("0.jsonl", lines(0))
    folder.load()
    records = (
        FileRecord(
            name_hash(f"{folder.root}/old{n}"),
            os.urandom(8),
            n,
            inode=n,
            length=9,
            digest=os.urandom(16),
        )
        for n in range(50_000)
    )
    store_pairs(folder.table, pairs_of(records))
    stored = sum(len(blob.inner.get(key)) for key, _ in blob.inner.list(BATCHES))
    folder.write("1.jsonl", lines(1))
    blob.calls.clear()
    assert index.open(blob).load("t", Files(folder.root, new_only=True)).added == 1
    gets = [call for call in blob.calls if call.op == "get" and call.key.startswith(BATCHES)]
    assert 0 < sum(len(call.result) for call in gets) < stored / 10


def test_the_history_keeps_its_files_until_gc_passes_them(folder):
    for n in range(4):
        folder.write(f"{n}.jsonl", lines(n))
        version = folder.load().version
        if n != 1:
            folder.db.compact()
    names = [[str(folder.root / f"{n}.jsonl")] for n in reversed(range(4))]
    assert [commit.files for commit in folder.table.history()] == names
    assert folder.db.table("t", version).history(1)[0].files == names[0]


@pytest.mark.parametrize("compacted", [False, True])
def test_the_records_of_release_2_stay_good(folder, compacted):
    for n, name in enumerate(("same", "renamed", "packed", "old/moved", "app.log", "grown")):
        folder.write(name, lines(n, 10**n * 100))
    load_as_release_2(folder)
    if compacted:
        folder.db.compact()
    version, before = folder.table.version, folder.column()
    assert folder.load().version == version
    folder.move("renamed", "other")
    folder.move("packed", "packed.gz")
    folder.move("old", "new")
    folder.append("grown", lines(-3))
    folder.append("app.log", lines(-2))
    folder.move("app.log", "app.log.1")
    folder.write("app.log", lines(-1))
    folder.load()
    assert folder.column() == [-3, -2, -1, *before]


@pytest.mark.parametrize("name", ["app.log", "app.log.1"])
def test_a_log_of_release_2_goes_on_after_its_first_rows_have_expired(folder, name):
    folder.write("app.log", lines(*range(6)))
    load_as_release_2(folder)
    folder.table.delete("n < 2")
    folder.append("app.log", lines(6))
    (folder.root / "app.log").rename(folder.root / name)
    folder.load()
    assert folder.column() == [2, 3, 4, 5, 6]


def test_a_file_of_release_2_that_was_rewritten_is_not_taken_for_a_longer_one(folder):
    folder.write("a.csv", "n\n1\n")
    load_as_release_2(folder)
    folder.write("a.csv", "n\n2\n3\n")
    with pytest.raises(InputError, match="rewritten"):
        folder.load()
    folder.load(replace_where="TRUE")
    assert (folder.load().outcome, folder.column()) == ("unchanged", [2, 3])


@pytest.mark.parametrize("release", [2, 3])
def test_one_round_erases_a_name_and_the_file_still_counts_as_loaded(folder, blob, release):
    for user in ("ann@example.com", "bob@example.com"):
        folder.write(f"user={user}/a.jsonl", lines(1))
    folder.load() if release == 3 else load_as_release_2(folder)
    folder.table.delete("user = 'ann@example.com'")
    folder.db.compact()
    folder.db.store.gc(NOW)
    assert traces(blob, {b"ann@example", b"bob@example"}) == {b"bob@example"}
    assert (folder.load().outcome, folder.column("user")) == ("unchanged", ["bob@example.com"])


def test_a_half_line_that_release_2_loaded_is_mended(folder):
    folder.write("a.csv", "id,n\n1,1\n2,12")
    load_as_release_2(folder)
    folder.append("a.csv", "345\n")
    folder.load()
    assert folder.column() == [1, 12345]


def test_compact_does_not_undo_what_a_load_records_meanwhile(folder, other, blob):
    folder.write("a.csv", "n\n1\n")
    load_as_release_2(folder)
    folder.write("a.csv", "n\n2\n")
    rival, todo = Files(folder.root, new_only=True), [True]

    def replace_first(call):
        if todo and bytes(folder.root) in call.data and todo.pop():
            other.load("t", rival, replace_where="TRUE")

    blob.on("before", "put", ENTRIES, replace_first, times=None)
    folder.db.compact()
    assert (todo, folder.load().outcome, folder.column()) == ([], "unchanged", [2])


@pytest.mark.parametrize("end", ["3,3\n", '3,"a'])
def test_a_file_of_release_2_is_followed_through_several_changes(folder, end):
    folder.write("a.csv", "id,n\n1,1\n2,2\n")
    load_as_release_2(folder)
    folder.move("a.csv", "b.csv")
    assert folder.load().added == 0
    folder.append("b.csv", end)
    folder.load()
    folder.move("b.csv", "b.csv.gz")
    folder.load()
    assert folder.column() == ([1, 2, 3] if end.endswith("\n") else [1, 2])
