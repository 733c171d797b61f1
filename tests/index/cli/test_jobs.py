"""The command starts other processes by itself, but only for a load that repays it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import index
from index.cli import executors
from index.write import parallel


@pytest.mark.parametrize(("files", "pools"), [(2, 0), (6, 1)])
def test_only_new_files_count_towards_a_large_load(tmp_path, monkeypatch, files, pools):
    started = []

    def pool(jobs):
        started.append(jobs)
        return ThreadPoolExecutor(jobs)

    monkeypatch.setattr(executors, "_processes", pool)
    monkeypatch.setattr(executors, "usual_jobs", lambda: 2)
    monkeypatch.setattr(parallel, "_WORTH_PROCESSES", 4000)
    (logs := tmp_path / "logs").mkdir()
    db = index.open(tmp_path / "store")
    for number in range(files + 1):
        (logs / f"{number}.jsonl").write_text(f'{{"n": {number}}}\n' * 100)
        if number >= files - 1:  # The second load has just one new file.
            with executors.workers_if_large() as executor:
                db.load("t", index.Files(logs, new_only=True), executor=executor)
    assert (db.table("t").count(), len(started)) == (100 * (files + 1), pools)


@pytest.mark.parametrize(("limit", "jobs"), [(f"{5 << 30}\n", 2), ("1000\n", 1), ("max\n", 64)])
def test_workers_fit_in_a_containers_memory(monkeypatch, tmp_path, limit, jobs):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(executors, "_CONTAINER_MEMORY", tmp_path / "memory.max")
    monkeypatch.setattr(executors.os, "cpu_count", lambda: 64)
    monkeypatch.setattr(executors.os, "sysconf", lambda name: 2**20)
    assert executors.usual_jobs() == jobs
