"""Files that are renamed, compressed, rotated or rewritten, and twins that are other files."""

import os
import random
import shutil

import pytest

from index import InputError
from tests.index.feeds.places import lines
from tests.index.input.test_files import parquet


@pytest.mark.parametrize("new_only", [True, False])
@pytest.mark.parametrize("to", ["a.jsonl.gz", "b.jsonl", "a.jsonl.1"])
def test_a_file_under_a_new_name_is_not_loaded_again(place, to, new_only, caplog):
    place.write("a.jsonl", lines(1, 2))
    place.load(new_only=new_only)
    place.move("a.jsonl", to)
    assert place.load(to).outcome == place.load().outcome == "unchanged"
    assert (place.column(), len(place.table.history()), caplog.messages) == ([1, 2], 1, [])
    place.write("a.jsonl", lines(1, 2, 3) if to == "b.jsonl" else lines(7))  # The name is free.
    assert place.load().added == (3 if to == "b.jsonl" else 1)


@pytest.mark.parametrize(("seen_empty", "new"), [(False, [1]), (False, [1, 2]), (True, [1, 2])])
def test_a_new_log_may_begin_with_all_that_the_last_one_had(folder, seen_empty, new):
    folder.write("app.log", lines(1))
    folder.load()
    folder.move("app.log", "app.log.1")
    if seen_empty:
        folder.write("app.log", "")
        folder.load()
    folder.write("app.log", lines(*new))
    for _ in range(2):
        folder.load()
        assert folder.column() == [1, *new]


@pytest.mark.parametrize("across_disks", [False, True])
def test_a_folder_may_move(folder, across_disks):
    for name in ("old/day=1/a.jsonl", "old/day=1/twin.jsonl", "old/day=2/a.jsonl"):
        folder.write(name, lines(1))
    folder.write("old/day=2/b.parquet", parquet({"n": [2]}))
    folder.load("old")
    if across_disks:
        shutil.copytree(folder.root / "old", folder.root / "new")
        shutil.rmtree(folder.root / "old")
    else:
        folder.move("old", "new")
        folder.append("new/day=1/a.jsonl", lines(3))
    folder.load("new")
    assert folder.column() == [1, 1, 1, 2, 3][: 5 - across_disks]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("h1/app.log", "h2/app.log"),
        ("h1.log", "h2.log"),
        ("d=1/a", "d=2/a"),
        ("syslog-10.0.0.1", "syslog-10.0.0.2"),
        ("app.log", "h2/app.log"),
    ],
)
def test_twins_both_load(place, first, second, together):
    place.write(first, lines(1))
    place.write(second, lines(1))
    for path in [""] if together else [first, second]:
        place.load(path)
    assert place.load().outcome == "unchanged"
    assert place.column() == [1, 1]


@pytest.mark.parametrize("grown", [[], [2]])
@pytest.mark.parametrize("name", ["2025-03/app-03-01-2025-1.log.gz", "old/app.2025-03-01.0.log"])
def test_a_log_may_be_rotated_into_a_folder_below_under_any_name(folder, name, grown):
    folder.write("app.log", lines(1))
    folder.load()
    folder.append("app.log", lines(*grown))
    folder.copy("app.log", name)
    folder.write("app.log", lines(3))
    for _ in range(2):
        folder.load()
        assert sorted(folder.column()) == [1, *grown, 3]


def test_a_file_that_is_named_after_an_address_may_be_rotated(place):
    place.write("syslog-10.0.0.1", lines(1))
    place.load()
    place.copy("syslog-10.0.0.1", "syslog-10.0.0.1.1")
    assert place.load().added == 0


def test_a_twin_with_the_same_time_loads_if_the_first_is_still_there(folder):
    for name in ("h1/app.log", "h2/app.log"):
        folder.write(name, lines(1))
        os.utime(folder.root / name, (1e9, 1e9))
        folder.load()
    assert folder.column() == [1, 1]


def test_a_file_that_moves_to_another_partition_is_new(folder):
    folder.write("day=1/a.jsonl", lines(1))
    folder.load()
    folder.move("day=1", "day=2")
    folder.load()
    assert folder.column("day") == [1, 2]


def test_one_file_that_is_gone_accounts_for_one_twin(place):
    place.write("a.jsonl", lines(1))
    place.load()
    place.copy("a.jsonl", "b.jsonl")
    place.move("a.jsonl", "c.jsonl")
    assert place.load().added == 1


@pytest.mark.parametrize("loaded_before", [False, True])
def test_a_log_beside_its_compressed_copy_lands_once(place, loaded_before):
    place.write("app.log", lines(1))
    if loaded_before:
        place.load()
    place.copy("app.log", "app.log.2.gz")
    place.load()
    assert place.column() == [1]


@pytest.mark.parametrize(
    "to", ["app.log.1", "app.log-20250301.gz", "app-2025-03-01.log.gz", "old/app.log.1.gz"]
)
@pytest.mark.parametrize("seen_late", [False, True])
def test_rotation(folder, to, seen_late):
    folder.write("app.log", lines(1))
    folder.load()
    folder.append("app.log", lines(2))
    folder.move("app.log", to)
    folder.write("app.log", lines(3))
    if seen_late:
        folder.load("app.log")
    folder.load()
    assert folder.column() == [1, 2, 3]


def test_a_rotated_log_is_found_after_many_other_files(folder):
    folder.write("app.log", lines(1))
    folder.load()
    folder.append("app.log", lines(2))
    folder.move("app.log", "app.log.1")
    folder.write("app.log", lines(3))
    folder.load("app.log")
    for n in range(4, 120):
        folder.write(f"{n}.jsonl", lines(n))
    folder.load("*.jsonl")
    folder.load()
    assert folder.column() == list(range(1, 120))


@pytest.mark.parametrize("header", ["n\n", "#Fields: n\n"])
def test_a_file_with_a_header_may_rotate_too(place, header):
    place.write("a", header + "1\n")
    place.load()
    place.append("a", "2\n")
    place.move("a", "a.1")
    place.write("a", header + "3\n")
    place.load()
    assert place.column() == [1, 2, 3]


def test_a_table_that_is_truncated_after_its_copy_was_seen_is_new(folder):
    folder.write("a.csv", "n\n1\n")
    folder.copy("a.csv", "a.csv.1")
    folder.load()
    folder.write("a.csv", "n\n2\n")
    folder.load()
    assert folder.column() == [1, 2]


@pytest.mark.parametrize("seed", range(8))
def test_each_line_lands_once_whenever_the_job_runs(folder, seed):
    """The job may run between any two steps of logrotate, and while a line is half written."""
    chance, count = random.Random(seed), 0

    def maybe_load():
        if chance.random() < 0.4:
            folder.load("app.log*")

    def rotate():
        for n in range(9, 0, -1):
            for name in (f"app.log.{n}", f"app.log.{n}.gz"):
                if (folder.root / name).exists():
                    folder.move(name, name.replace(str(n), str(n + 1)))
                    maybe_load()
        if (folder.root / "app.log.2").exists():
            folder.copy("app.log.2", "app.log.2.gz")
            maybe_load()
            folder.remove("app.log.2")
        if chance.random() < 0.5:
            folder.move("app.log", "app.log.1")
        else:
            data = folder.get("app.log")
            for size in (chance.randint(0, len(data)), len(data)):
                folder.write("app.log.1", data[:size])
                maybe_load()
        maybe_load()
        folder.write("app.log", bytes(chance.choice([0, 50])))

    folder.write("app.log", "")
    for _ in range(5):
        for _ in range(chance.randint(0, 3)):
            line, count = lines(count), count + 1
            for part in (line[: (cut := chance.randint(1, len(line)))], line[cut:]):
                folder.append("app.log", part)
                maybe_load()
        rotate()
    folder.load("app.log*")
    assert folder.column() == list(range(count))


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.csv", "n\n1\n", "n\n7\n8\n"),
        ("a.csv", "n\n1\n", "N\n7\n8\n"),
        ("a.jsonl", lines(7, 1), lines(7, 8)),
        ("a.json", '[{"n": 1}]', '[{"n": 7}, {"n": 8}]'),
        ("a.parquet", parquet({"n": [1]}), parquet({"n": [7, 8]})),
    ],
    ids=["csv", "header", "jsonl", "array", "parquet"],
)
def test_a_rewritten_file_fails_until_it_replaces_its_rows(place, name, before, after):
    place.write(name, before)
    place.load()
    rows = place.column()
    place.write(name, after)
    for _ in range(2):
        with pytest.raises(InputError, match=f"{name} has been rewritten.*replace_where"):
            place.load()
    assert place.column() == rows
    place.load(replace_where="n > 0")
    assert (place.load().outcome, place.column()) == ("unchanged", [7, 8])
    place.write(name, before)
    with pytest.raises(InputError, match="rewritten"):
        place.load()


def test_an_object_with_another_first_line_is_rewritten(bucket):
    bucket.write("a.jsonl", lines(1))
    bucket.load()
    bucket.write("a.jsonl", lines(2))
    with pytest.raises(InputError, match="rewritten"):
        bucket.load()


@pytest.mark.parametrize("backup", ["a.csv.bak", "a.csv.gz"])
def test_a_backup_does_not_make_a_corrected_export_new(folder, backup):
    folder.write("a.csv", "n\n1\n")
    folder.load()
    folder.move("a.csv", backup)
    folder.write("a.csv", "n\n2\n")
    for _ in range(2):
        with pytest.raises(InputError, match=r"a\.csv has been rewritten"):
            folder.load()
    assert folder.column() == [1]


def test_a_corrected_export_does_not_pass_for_a_longer_file_that_is_gone(folder):
    folder.write("a.csv", "n\n1\n")
    folder.write("b.csv", "n\n")
    folder.load()
    folder.remove("b.csv")
    folder.write("a.csv", "n\n2\n")
    with pytest.raises(InputError, match="rewritten"):
        folder.load()


def test_a_file_that_is_written_again_with_the_same_bytes_is_the_same(place):
    for _ in range(2):
        place.write("a.csv", "n\n1\n")
        place.load()
    assert place.column() == [1]
