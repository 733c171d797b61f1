"""An older store becomes format 3 at its first write, also while an older release is using it."""

import itertools
import logging
import os
import shutil
from contextlib import contextmanager
from datetime import timedelta

import pytest

import persist
from persist.blob import open_blob
from persist.testing import FaultyBlob
from tests.release import older
from tests.release.older import RELEASES
from tests.release.test_format import check_contents, opened
from tools.fixture import Concatenation

NOW = timedelta(0)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def version(path):
    return int.from_bytes(path.read_bytes()[10:12], "little")


def test_reading_and_refused_writes_leave_the_format_alone(copy, expected, kinds):
    before = files(copy)
    with opened(copy) as db:
        check_contents(db, expected, kinds)
        db.store.gc(NOW, dry_run=True)
        db.store.backup("memory://")
        with pytest.raises(persist.NotFoundError):
            db.store.unpin("none")
    assert files(copy) == before


def test_the_first_write_replaces_only_the_head_and_says_so(copy, caplog):
    before = files(copy)
    with caplog.at_level(logging.INFO, "persist"):
        store = persist.open(copy)
        store.register("new").seal(1)
    assert caplog.text.count("from format 1 to 3") == 1
    changed = [path for path, data in files(copy).items() if before.get(path) != data]
    assert sorted(path.parent.name for path in changed) == ["log", "log", "store"]
    assert {version(path) for path in changed} == {3}


class Crash(BaseException):
    pass


def crash_at(step, blob):
    steps = itertools.count()

    def maybe_crash(_):
        if next(steps) >= step:
            raise Crash

    for when, op in itertools.product(("before", "after"), ("put", "swap", "delete")):
        blob.on(when, op, "", maybe_crash, times=None)


def test_a_crash_at_any_step_leaves_one_format_or_the_other(copy, expected, kinds):
    formats = []
    for step in itertools.count():
        folder = shutil.copytree(copy, copy.with_name(str(step)))
        crash_at(step, blob := FaultyBlob(open_blob(folder)))
        try:
            persist.open(blob).gc(NOW)
            break
        except Crash:
            formats.append(version(folder / "head"))
        frames = [*folder.glob("log/*"), *folder.glob("snapshots/*")]
        assert max(map(version, frames), default=1) <= formats[-1]
        with opened(folder) as db:
            db.store.register("new")
            check_contents(db, expected, kinds)
    assert formats == [1] + [3] * (step - 1) and step > 6


@pytest.fixture(params=RELEASES)
def release(request, older_code):
    return older_code(request.param)


@contextmanager
def running(code, store):
    with older.running(code, store) as ask:
        assert ask("(store := persist.open(blob), s := store.register('old'))").startswith("ok")
        yield ask


WRITE = "s.write([('old', 1, 0, 1)])"


def keys(store):
    return [update.key for update in store.stream("old").snapshot().updates()]


@pytest.mark.parametrize("collect", [False, True])
def test_an_older_release_refuses_an_upgraded_store_by_name(
    release, copy, expected, kinds, collect
):
    with running(release, copy) as ask:
        store = persist.open(copy)
        store.stream("old").write([("new", 1, 0, 1)])
        if collect:  # The slot that the older release tries next is then empty again.
            store.gc(NOW)
        for request in ("persist.open(blob)", "s.snapshot()", WRITE, "store.gc(timedelta(0))"):
            answer = ask(request)
            assert "format version 3" in answer and "Upgrade bitstrata" in answer
    with opened(copy) as db:
        assert keys(db.store) == ["new"]
        check_contents(db, expected, kinds)


def test_an_older_commit_that_the_upgrade_overtakes_is_whole(release, copy):
    with running(release, copy) as ask:
        ask("blob.on('after', 'put', 'log/', pause)")
        assert ask(WRITE) == "paused"
        store = persist.open(copy, codecs=[Concatenation()])
        store.stream("old").write([("new", 1, 0, 1)])
        assert "may or may not have landed" in ask("")
    assert (keys(store), store.verify()) == (["new", "old"], [])


@pytest.mark.parametrize("step", ["'put', 'snapshots/'", "'swap', 'head'", "'delete', ''"])
def test_an_older_gc_that_the_upgrade_overtakes_does_no_harm(release, copy, expected, kinds, step):
    with running(release, copy) as ask, opened(copy) as db:
        ask(f"blob.on('before', {step}, pause)")
        assert ask("store.gc(timedelta(0))") == "paused"
        db.store.stream("old").write([("new", os.urandom(100_000), 0, 1)])
        db.compact()
        assert ask("").startswith("ok" if "delete" in step else "StorageError")
    assert version(copy / "head") == 3
    with opened(copy) as db:
        assert keys(db.store) == ["new"]
        check_contents(db, expected, kinds)
