"""Files that are longer than they were."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

import index
from index import Files, InputError
from index.input import InputFile
from tests.index.feeds.places import lines
from tests.index.table.driving import ENTRIES

TRACE = (
    "2025-03-01 10:00:00 INFO up\n2025-03-01 10:00:01 ERROR boom\n\tat a.b(C.java:1)\n"
    "\tat d.e(F.java:2)\n\n2025-03-01 10:00:02 INFO on\n"
)
ACCESS = '10.0.0.%d - - [14/Mar/2025:13:05:09 +0000] "GET /é HTTP/1.1" 200 1234\n'
# Each has a start that shows its format, and a rest that may be cut anywhere.
GROWING = {
    "a.jsonl": (lines(1), '{"n": 22, "s": "é}"}\r\n\n{"n": 333}'),
    "a.csv": ("id,s,n\n1,é,10\n", '2,"x\n3,""y,\n",12345\n4,é,5\r\n5,z,6'),
    "times.csv": ("id,at\n1,2025-03-01 10:00:00\n", "2,2025-03-02 11:30:15\n"),
    "java.log": (TRACE[:28], TRACE[28:]),
    "access.log": (ACCESS % 1, ACCESS % 2),
    "iis.log": ("#Fields: a b\n1 2\n", "3 44\n#Fields: b c\n5 66\n"),
    "wide.csv": ("id,n\r\n1,2\r\n".encode("utf-16"), "3,45\r\n6,78\r\n".encode("utf-16-le")),
}


@pytest.mark.parametrize("name", GROWING)
def test_a_file_that_grows_byte_by_byte_gives_the_rows_of_the_whole(folder, name):
    start, rest = (part.encode() if isinstance(part, str) else part for part in GROWING[name])
    step = 2 if name == "wide.csv" else 1 + len(rest) // 40
    folder.write(name, start)
    folder.load()
    for at in range(0, len(rest), step):
        folder.append(name, rest[at : at + step])
        folder.load()
    whole = folder.db.create_table("whole", folder.root / name).scan().read_all()
    assert (folder.rows(), folder.table.schema) == (whole.to_pylist(), whole.schema)
    assert folder.db.verify() == []


def test_new_lines_are_loaded_and_a_half_written_one_is_mended(place, caplog):
    place.write("a.csv", "id,n\n1,1\n2,12")
    place.load()
    place.append("a.csv", "345\n3,3\n4")
    report = place.load()
    assert (report.added, report.deleted, place.column()) == (2, 1, [1, 3, 12345])
    assert place.load().outcome == "unchanged"
    assert len(caplog.messages) == (place.client is not None)  # An object is meant to be whole.


@pytest.mark.parametrize("more", [1, 3000])
def test_a_consumer_does_not_get_a_grown_record_again(folder, more):
    def consumed():
        found = []
        for batch in folder.table.consume("c", timeout=0):
            found += batch.rows["n"].to_pylist()
            batch.ack()
        return found

    folder.write("b.csv", "n\n1")
    folder.load()
    assert consumed() == [1]
    folder.write("a.csv", "n\n" + "5\n" * more)
    folder.append("b.csv", "0\n2\n")
    folder.load()
    assert (consumed(), folder.table.count("n = 10")) == ([5] * more + [2], 1)


def test_a_column_named_id_is_not_taken_for_the_row_s_own(folder):
    folder.write("a.csv", "_id,n\n1,1\n0,2")
    folder.load()
    folder.append("a.csv", "2\n")
    folder.load()
    assert folder.column() == [1, 22]


def test_a_last_line_that_only_gets_its_end_keeps_its_id(folder):
    for name, text, more in ("a.csv", "n\n1", "\n2\n"), ("b.jsonl", '{"n": 3}', "\n" + lines(4)):
        folder.write(name, text)
        folder.load()
        folder.append(name, more)
        assert folder.load().deleted == 0
    assert folder.column() == [1, 2, 3, 4]


def test_a_deleted_last_record_does_not_come_back(folder):
    folder.write("a.log", TRACE[:60])
    folder.load()
    folder.table.delete("search(line, 'boom')")
    folder.db.compact()
    for more in (TRACE[60:80], TRACE[80:]):
        folder.append("a.log", more)
        folder.load()
    assert [row["line"][-2:] for row in folder.rows()] == ["up", "on"]


def test_a_last_record_that_is_deleted_during_the_load_stays_deleted(folder, other, blob):
    folder.write("a.csv", "n\n1\n2")
    folder.load()
    folder.append("a.csv", "0\n3\n")
    blob.on("before", "put", ENTRIES, lambda _: other.table("t").delete("n = 2"))
    folder.load()
    assert folder.column() == [1, 3]


@pytest.mark.parametrize("size", [2, 3000])
@pytest.mark.parametrize("workers", [False, True])
def test_each_of_several_files_mends_its_own_last_row(folder, size, workers):
    folder.db.create_table("t", [{"file": "x", "n": 0}])
    for name in "abc":
        folder.write(f"{name}.csv", "file,n\n" + f"{name},0\n" * size + f"{name},1")
    with ThreadPoolExecutor(2) as pool:
        for name in ("", "b", "a", "c", "b"):
            if name:
                folder.append(f"{name}.csv", "1")
            folder.load(executor=pool if workers else None)
    found = {row["file"]: row["n"] for row in folder.rows() if row["n"]}
    assert (found, folder.table.count()) == ({"a": 11, "b": 111, "c": 11}, 3 * size + 4)


@pytest.mark.parametrize("on_conflict", ["error", "ignore"])
def test_a_last_row_with_a_key(folder, on_conflict):
    folder.write("a.csv", "id,n\n1,1\n2,2")
    folder.load(key="id")
    folder.append("a.csv", "2\n")
    folder.load(on_conflict=on_conflict)
    assert folder.column() == [1, 22]


def test_half_a_first_line_does_not_decide_the_format(folder):
    folder.write("access.log", '192.0.2.1 - ann [14/Mar/2025:10:05:07 +0100] "GET /ca')
    folder.load()
    folder.append("access.log", 'rt HTTP/1.1" 503 0\n')
    folder.load()
    assert folder.table.count("status = 503") == folder.table.count() == 1


def test_half_a_key_replaces_no_row(folder, monkeypatch):
    folder.write("a.csv", "n,id\n1,12\n")
    folder.load(key="id")
    folder.append("a.csv", "2,12")
    folder.load(on_conflict="replace")
    folder.append("a.csv", "3\n")
    folder.load(on_conflict="replace")
    assert folder.column() == [1, 2]
    folder.append("a.csv", "3,4")
    folder.load(on_conflict="replace")
    monkeypatch.setattr(InputFile, "is_quiet", True)
    folder.load(on_conflict="replace")
    assert folder.column() == [1, 2, 3]


def test_a_line_that_was_skipped_half_written_takes_no_row_with_it(folder):
    folder.write("a.csv", "id,n\n1,1\n2")
    folder.load(new_only=False, options={"skip_bad_rows": True})
    folder.append("a.csv", ",2\n")
    folder.load()
    assert folder.column() == [1, 2]


def test_a_large_file_goes_on_with_the_right_line_numbers(place):
    place.write("a.jsonl", lines(*range(100_000)))
    place.load()
    place.append("a.jsonl", lines(-1) + "broken\n")
    with pytest.raises(InputError, match=r"a\.jsonl, line 100002"):
        place.load()
    assert place.load(options={"skip_bad_rows": True}).added == 1


def test_a_compressed_file_may_grow_too(folder):
    folder.write("a.jsonl.gz", gzip.compress(lines(1).encode()))
    folder.load()
    folder.append("a.jsonl.gz", gzip.compress(lines(2).encode()))
    folder.load()
    assert folder.column() == [1, 2]


def test_a_first_line_may_wait(folder):
    folder.write("a.jsonl", '{"n": 1')
    assert folder.load().added == 0
    folder.append("a.jsonl", "2}\n")
    assert (folder.load().added, folder.column()) == (1, [12])


def test_a_preview_shows_the_new_lines(folder):
    folder.write("a.jsonl", lines(1))
    folder.load()
    folder.append("a.jsonl", lines(2))
    assert folder.db.preview("t", Files(folder.root, new_only=True)).to_pylist() == [{"n": 2}]


def test_of_racing_jobs_the_loser_goes_on_where_the_winner_ended(folder, blob):
    folder.write("a.jsonl", lines(1))
    folder.load()
    folder.append("a.jsonl", lines(2))

    def rival(_):
        folder.append("a.jsonl", lines(3))
        folder.move("a.jsonl", "a.jsonl.1")
        index.open(blob.inner).load("t", Files(folder.root, new_only=True))
        folder.write("a.jsonl", lines(4))

    blob.on("before", "put", ENTRIES, rival)
    folder.load()
    assert folder.column() == [1, 2, 3, 4]


def test_a_restore_takes_back_how_far_a_file_was_loaded(folder):
    folder.write("a.csv", "n\n1")
    version = folder.load().version
    folder.append("a.csv", "0\n2\n")
    folder.load()
    folder.table.restore(version)
    folder.load()
    assert folder.column() == [2, 10]


def test_a_half_written_key_that_was_ignored_is_loaded_once_it_is_whole(folder):
    folder.write("a.csv", "n\n1\n1")
    folder.load(key="n", on_conflict="ignore")
    folder.append("a.csv", "3\n")
    folder.load(on_conflict="ignore")
    assert folder.column() == [1, 13]
