"""Folders, partitions, file objects and S3."""

import gzip
import io
import os
import pickle
import uuid
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from multiprocessing import get_context

import boto3
import pyarrow as pa
import pytest

import index
from index import Files, InputError
from index.input import InputLimits, prepare
from persist import StorageError
from tests.index.input.reading import joined, table, values
from tests.index.input.test_files import parquet, zipped

LAKE = {
    "day=2025-03-01/hour=09/city=S%C3%A3o Paulo%2FSP/part-0.parquet": parquet({"n": [1]}),
    "day=2025-03-01/hour=09/city=S%C3%A3o Paulo%2FSP/.part-0.parquet.crc": b"crc",
    "day=2025-03-02/hour=10/city=__HIVE_DEFAULT_PARTITION__/a.json.gz": gzip.compress(b'{"n": 2}'),
    "day=2025-03-02/hour=11/city=3.10/b.json": b'{"n": 3}',
    "_SUCCESS": b"",
    "_temporary/0/part-1.parquet": parquet({"n": [9]}),
    "x/CloudTrail-Digest/d.json.gz": gzip.compress(b'{"logFiles": []}'),
    "all.md5": b"0123",
}
COLUMNS = {
    "n": [1, 2, 3],
    "day": [date(2025, 3, 1), date(2025, 3, 2), date(2025, 3, 2)],
    "hour": [9, 10, 11],
    "city": ["São Paulo/SP", None, "3.10"],
}


@pytest.fixture
def bucket(s3_url):
    """A client, the name of a new bucket, and a count of the client's requests."""
    client, name, requests = boto3.client("s3"), f"logs-{uuid.uuid4().hex[:8]}", Counter()
    client.create_bucket(Bucket=name)
    client.meta.events.register("before-call.s3", lambda model, **_: requests.update([model.name]))
    return client, name, requests


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    """Puts files in a folder or under a prefix, and gives its name."""

    def place(files):
        if request.param == "s3":
            client, name, _ = request.getfixturevalue("bucket")
            client.put_object(Bucket=name, Key="lake-old/other.csv", Body=b"n\n9\n")
            for key, content in files.items():
                client.put_object(Bucket=name, Key=f"lake/{key}", Body=content)
            return f"s3://{name}/lake"
        root = tmp_path / "run=1" / "lake"
        for key, content in files.items():
            (root / key).parent.mkdir(parents=True, exist_ok=True)
            (root / key).write_bytes(content)
        return str(root)

    return place


def test_a_lake(place, notes):
    root = place(LAKE)
    for path in (root, f"{root}/", f"{root}/**", f"{root}/day=*/*/*/*"):
        assert table(path).to_pydict() == COLUMNS
    last = [{name: values[2] for name, values in COLUMNS.items()}]
    for path in ("day=2025-03-02/hour=11", "day=2025-03-02/hour=11/city=3.10/b.json", "**/*.json"):
        assert table(f"{root}/{path}").to_pylist() == last
    assert notes == []
    pieces = pickle.loads(pickle.dumps(prepare(root, {}).pieces({}, map)))
    assert joined(batch for piece in pieces for batch in piece.read()).to_pydict() == COLUMNS
    assert table(root, {"hour": pa.string()})["hour"].to_pylist() == ["09", "10", "11"]
    for path, problem in (("*.json", "no file matches"), ("day", "day: no (such|data) file")):
        with pytest.raises(InputError, match=problem):
            table(f"{root}/{path}")


def test_files_that_may_be_data_are_passed_over_with_a_note(place, notes):
    root = place({"a.csv": b"n\n1\n", "README.md": b"# x", "b.csv.tmp": b"n\n2", "_c.csv": b"n\n3"})
    assert table(root)["n"].to_pylist() == [1]
    assert len(notes) == 1
    assert "README.md was passed over" in notes[0]
    assert "2 more" in notes[0]
    assert table(f"{root}/*.csv")["n"].to_pylist() == [3, 1]


def test_what_aws_writes_to_test_a_bucket_is_no_data(place, notes):
    tests = ("aws-logs-write-test", "ELBConnectionLogTestFile", "ELBAccessLogTestFile")
    root = place({f"AWSLogs/1/{name}": b"Enable logs" for name in tests} | {"a.csv": b"n\n1\n"})
    assert (table(root)["n"].to_pylist(), notes) == ([1], [])


def test_other_services_stay_out_of_a_trail(place, notes):
    root = place(
        {
            "AWSLogs/o-x1/12/CloudTrail/eu/a.json": b'{"Records": [{"n": 1}]}',
            "AWSLogs/o-x1/12/Config/eu/b.json": b'{"n": 2}',
        }
    )
    assert table(f"{root}/AWSLogs/o-x1/12/Config")["n"].to_pylist() == [2]
    assert table(f"{root}/AWSLogs/")["n"].to_pylist() == [1]
    (note,) = notes
    assert "Config/eu/b.json was passed over, since it is not CloudTrail's" in note


def test_brackets_stand_for_themselves_if_they_can(place):
    root = place({"f/[$LATEST]ab/1.json": b'{"n": 1}', "f/Lab/2.json": b'{"n": 2}'})
    for path in ("[$LATEST]ab", "[$LATEST]ab/", "[$LATEST]ab/*.json", "[$LATEST]*/*"):
        assert table(f"{root}/f/{path}")["n"].to_pylist() == [1]
    assert table(f"{root}/f/[K-M]ab/*")["n"].to_pylist() == [2]


def test_a_folder_may_begin_with_an_underscore(place, notes):
    names = ("_default/a.json", "_temporary/0/b.json", "_spark_metadata/0", "__MACOSX/c.json")
    root = place({name: b'{"n": %d}' % n for n, name in enumerate(names)})
    assert (table(root)["n"].to_pylist(), notes) == ([0], [])


def test_layers_of_compression_and_a_hole_are_undone(place):
    twice = gzip.compress(b"".join(gzip.compress(b'{"n": %d}' % n) for n in (1, 2)))
    root = place({"a.gz": twice, "b": bytes(300_000) + b'{"n": 3}\n'})
    assert table(root)["n"].to_pylist() == [1, 2, 3]


def test_a_load_may_start_below_a_partition(place):
    root = place({"day=2/run7/a.csv": b"n\n1\n", "day=2/run8/hour=3/a.csv": b"n\n1\n"})
    known = {"n": pa.int64(), "day": pa.int64()}
    assert table(f"{root}/day=2/run7")["day"].to_pylist() == [2]
    assert table(f"{root}/day=2/run8", known).to_pylist() == [{"n": 1, "day": 2, "hour": 3}]
    assert table(f"{root}/day=2/run7", {"n": pa.int64()}).to_pylist() == [{"n": 1}]


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/00001-5f.metadata.json", "Iceberg"),
    ],
)
def test_a_table_that_keeps_deleted_rows_is_refused(place, marker, kind):
    data = dict.fromkeys(("t/data/d=1/a.parquet", "t/data/d=1/b.parquet"), parquet({"n": [1]}))
    root = place({f"t/{marker}": b"{}", "plain/a.parquet": parquet({"n": [2]})} | data)
    paths = ("", "t", "t/data/d=1", "t/data/d=*/a.parquet", "t/**/*.parquet")
    for path in (*(f"{root}/{path}" for path in paths), [f"{root}/{name}" for name in data]):
        with pytest.raises(InputError, match=f"lake/t/ is an? {kind} table.*Arrow dataset"):
            table(path)
    assert table(f"{root}/t/data/d=1/a.parquet")["n"].to_pylist() == [1]
    assert table(f"{root}/plain")["n"].to_pylist() == [2]


def test_the_name_of_each_row_s_file(place):
    archive = zipped({"c.jsonl.gz": gzip.compress(b'{"n": 4}')})
    root = place({"a.json": b'{"n":1}{"n":2}', "b.json": b'{"n":3}', "c.zip": archive})
    names = table(Files(root, filename="file"))["file"].to_pylist()
    assert names == [
        f"{root}/{name}" for name in ("a.json", "a.json", "b.json", "c.zip:c.jsonl.gz")
    ]
    with pytest.raises(InputError, match="column 'n' of its own"):
        table(Files(root, filename="n"))


def test_new_only_lists_each_file_once_and_may_find_none(place):
    root = place({"a.csv": b"n\n1\n", "b.csv": b"n\n2\n"})
    source = prepare(Files([root, f"{root}/a.csv"], new_only=True), {})
    assert [file.ref[:2] for file in source.files] == [(f"{root}/{n}.csv", 4) for n in "ab"]
    assert joined(source.only(source.files[1:]).batches({}))["n"].to_pylist() == [2]
    assert list(source.only([]).batches({})) == source.only([]).pieces({}, map) == []
    assert prepare(Files(f"{root}/*.json", new_only=True), {}).files == []


def test_a_file_has_one_name_however_it_is_reached(write, tmp_path, monkeypatch):
    path = write("n\n1\n")
    monkeypatch.chdir(tmp_path)
    os.symlink(path, "link.csv")
    os.symlink(".", "loop")
    (before,) = prepare(Files(["data.csv", "link.csv", "."], new_only=True), {}).files
    assert before.ref.name == os.path.realpath(path)
    os.utime(path, (0, 0))
    assert prepare(path, {}).files[0].ref.edition != before.ref.edition


def test_file_objects():
    packed = io.BytesIO(gzip.compress(b"n\n" + b"1\n" * 500))
    source = prepare(Files([io.StringIO("n\né\n"), packed]), {}, InputLimits(block_bytes=16))
    assert not source.repeatable
    assert values(joined(source.batches({}))["n"]) == ["é"] + [1] * 500
    assert table(io.BytesIO(parquet({"n": [1]})))["n"].to_pylist() == [1]
    with pytest.raises(InputError, match=r"new_only \(--new-only\) needs files with names"):
        prepare(Files(io.BytesIO(), new_only=True), {})


def test_small_objects_take_one_request_each(bucket):
    client, name, requests = bucket
    for n in range(70):
        body = parquet({"n": [n]}) if n % 10 == 0 else b'{"n": %d}' % n
        client.put_object(Bucket=name, Key=f"{n:02}", Body=body)
    requests.clear()
    assert table(Files(f"s3://{name}", client=client))["n"].to_pylist() == list(range(70))
    assert requests == {"ListObjectsV2": 1, "GetObject": 70}


def test_large_objects_are_read_in_parts_and_must_not_change(bucket):
    client, name, _ = bucket
    numbers = list(range(3000))
    text = "n\n" + "".join(f"{n}\n" for n in numbers)
    bodies = {"a[1].csv": text, "b.zip": zipped({"b.csv": text}), "c": parquet({"n": numbers})}
    for key, body in bodies.items():
        client.put_object(Bucket=name, Key=key, Body=body)
        source = prepare(f"s3://{name}/{key}", {}, InputLimits(fetch_bytes=3000, keep_bytes=0))
        assert joined(source.batches({}))["n"].to_pylist() == numbers
        client.put_object(Bucket=name, Key=key, Body=body[::-1])
        with pytest.raises(StorageError, match="changed while"):
            list(source.batches({}))


def test_workers_read_from_s3(bucket, tmp_path):
    client, name, _ = bucket
    for key, content in LAKE.items():
        client.put_object(Bucket=name, Key=key, Body=content)
    with index.open(tmp_path / "store") as db, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        table = db.create_table("t", f"s3://{name}/", executor=pool)
        assert table.scan().read_all().to_pydict() == COLUMNS
