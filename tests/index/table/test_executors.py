"""A load on other threads, processes or Dask workers equals the load by one process."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import index
from index import InputError
from persist import PersistError, StorageError
from persist.testing import FaultyBlob
from tests.index.table.driving import BUCKET, column, events, skip_to


@pytest.fixture
def files(tmp_path):
    """Parquet and CSV, with a column that widens, one that comes late and an empty file."""
    paths = [tmp_path / name for name in ("0.parquet", "1.csv", "2.parquet", "3.parquet")]
    first = events(0, 9000)
    pq.write_table(first.set_column(0, "n", first["n"].cast(pa.int16())), paths[0], 2000)
    pyarrow.csv.write_csv(events(9000, 15_000), paths[1])
    pq.write_table(events(0, 0), paths[2])
    last = events(15_000, 21_000)
    pq.write_table(last.append_column("late", last["kind"]), paths[3])
    return paths


def load(db, name, files, executor):
    t = db.create_table(name, files[:2], ["kind"], "n", executor=executor)
    skip_to(t, BUCKET - 5000)
    t.upsert([*files, files[1]], executor=executor)
    return t


def check_equal_to_one_process(db, files, t):
    plain = load(db, "plain", files, None)
    assert t.scan().read_all() == plain.scan().read_all()
    assert t.count() == 21_000
    assert t.ids("kind = 'a' AND late IS NULL") == plain.ids("kind = 'a' AND late IS NULL")
    assert db.verify() == []


@pytest.mark.parametrize(
    "pool",
    [
        ThreadPoolExecutor,
        partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn")),
    ],
    ids=["threads", "processes"],
)
def test_pools(tmp_path, files, pool):
    db = index.open(tmp_path / "store")
    with pool(2) as executor:
        check_equal_to_one_process(db, files, load(db, "t", files, executor))


def test_compact_rebuilds_on_other_processes(tmp_path):
    db = index.open(tmp_path)
    t = db.create_table("t", events(0, 6000))
    skip_to(t, BUCKET)
    t.append(events(6000, 12_000))
    t.delete("kind = 'a'")
    before = t.scan().read_all()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        sent, submit = [], pool.submit
        pool.submit = lambda *arguments: sent.append(arguments) or submit(*arguments)
        assert db.compact(executor=pool).erased == 12_000 - len(before) > 0
    assert (len(sent), t.scan().read_all(), db.verify()) == (2, before, [])


def test_a_failed_parallel_load_commits_nothing(db, files):
    t = db.create_table("t", [{"n": 20_000}], key="n")
    with ThreadPoolExecutor(2) as pool:
        for data, executor, message in [
            (files, pool, "n = 20000 already"),
            ([files[1], files[1]], pool, "twice"),
            ([files[0], files[0].with_name("absent.csv")], pool, "absent.csv"),
            (events(0, 1), pool, "only files"),
            (files, 2, "must be a concurrent.futures.Executor"),
        ]:
            with pytest.raises(InputError, match=message):
                t.append(data, executor=executor)
    assert column(t, "n") == [20_000]


def test_a_store_in_memory_is_not_sent_to_other_processes(files):
    db = index.open("memory://")
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool, pytest.raises(StorageError, match="another process"):
        db.create_table("t", files[0], executor=pool)
    assert db.tables() == []


def test_a_worker_that_sees_another_folder_is_refused(tmp_path, files):
    here, aside = tmp_path / "store", tmp_path / "aside"
    db = index.open(here)

    class OnAnotherDisk(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            here.rename(aside)
            (future := super().submit(function, *arguments)).exception()
            if here.exists():
                here.rename(tmp_path / f"stray-{id(future)}")
            aside.rename(here)
            return future

    with OnAnotherDisk(1) as pool, pytest.raises(PersistError, match="does not see this store"):
        db.create_table("t", files[0], executor=pool)
    assert db.tables() == []


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def die_after_an_upload(marker):
    """On a worker: the first worker to upload a part is killed before it can say so."""
    from persist.blob.folder import FolderBlob

    put = FolderBlob.put_if_absent

    def put_and_die(self, key, data):
        created = put(self, key, data)
        with suppress(FileExistsError):
            os.mkdir(marker)
            os.kill(os.getpid(), signal.SIGKILL)
        return created

    FolderBlob.put_if_absent = put_and_die


def test_dask_survives_a_killed_worker(tmp_path, files, client):
    db, marker = index.open(tmp_path / "store"), tmp_path / "killed"
    client.run(die_after_an_upload, marker)
    t = load(db, "t", files, client.get_executor())
    assert marker.exists()
    check_equal_to_one_process(db, files, t)


def test_to_dask_cuts_by_size_and_reads_only_the_columns_that_are_used():
    blob = FaultyBlob()
    rows = events(0, 200_000)
    text = pa.array([f"{n:0160x}" for n in rows["noise"].to_pylist()])
    index.open(blob).create_table("t", rows.append_column("text", text), [])
    frame = index.open(blob).table("t").to_dask()
    assert frame.npartitions == 3
    blob.calls.clear()
    assert frame["n"].sum().compute(scheduler="sync") == sum(range(200_000))
    assert sum(len(call.result or b"") for call in blob.calls) < 500_000


def test_to_dask_reads_one_version(tmp_path, client):
    db = index.open(tmp_path)
    t = db.create_table("t", events(0, 10))
    skip_to(t, 2 * BUCKET - 5)
    t.append(events(10, 20).append_column("late", [[1] * 10]))
    frame = t.to_dask("kind = :k AND n > 0", ["n", "late"], {"k": "a"})
    t.delete("TRUE")
    db.compact()
    for scheduler in ("sync", client):
        found = frame.compute(scheduler=scheduler)
        assert found["n"].tolist() == [3, 6, 9, 12, 15, 18]
        assert found["late"].isna().tolist() == [True] * 3 + [False] * 3
    assert len(db.create_table("empty", events(0, 0)).to_dask().compute(scheduler="sync")) == 0
