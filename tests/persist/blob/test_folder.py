"""What only a folder can get wrong: durability, litter, full disks and stray files."""

import errno
import os
import stat

import pytest

import persist
from persist.blob.folder import FolderBlob
from persist.errors import StorageError


@pytest.fixture
def blob(tmp_path):
    blob = FolderBlob(tmp_path / "store")
    blob.put_if_absent("head", b"old")
    return blob


def failing(number):
    def fail(*paths):
        names = (paths[0], None, paths[1]) if len(paths) == 2 else ()
        raise OSError(number, os.strerror(number), *names)

    return fail


def test_the_path_is_fixed_at_construction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blob = FolderBlob("store")
    monkeypatch.chdir(tmp_path.parent)
    blob.put_if_absent("key", b"x")
    assert (tmp_path / "store/key").read_bytes() == b"x"


def test_data_is_synced_before_its_name_and_every_folder_too(tmp_path, monkeypatch):
    (tmp_path / "store/log").mkdir(parents=True)  # As a racing process would leave it.
    events, link = [], os.link
    monkeypatch.delattr("fcntl.F_FULLFSYNC", raising=False)
    monkeypatch.setattr(os, "fsync", lambda fd: events.append(os.fstat(fd).st_ino))
    monkeypatch.setattr(os, "link", lambda *paths: (events.append("link"), link(*paths)))
    FolderBlob(tmp_path / "store").put_if_absent("log/1", b"x")

    def inode(name):
        return (tmp_path / name).stat().st_ino

    assert events[-3:] == [inode("store/log/1"), "link", inode("store/log")]
    assert {inode("store"), inode(".")} <= set(events)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EACCES])
@pytest.mark.parametrize("steps", [["fsync"], ["link", "replace"]])
def test_a_refused_write_is_unapplied_and_leaves_nothing(blob, monkeypatch, steps, number):
    monkeypatch.delattr("fcntl.F_FULLFSYNC", raising=False)
    for step in steps:
        monkeypatch.setattr(os, step, failing(number))
    with pytest.raises(StorageError, match=os.strerror(number)) as put:
        blob.put_if_absent("key", b"new")
    with pytest.raises(StorageError, match=os.strerror(number)) as swap:
        blob.compare_and_swap("head", b"old", b"new")
    assert put.value.unapplied and swap.value.unapplied
    assert os.listdir(blob.path) == ["head"]
    assert blob.get("head") == b"old"


@pytest.mark.parametrize("step", ["os.link", "persist.blob.folder._sync"])
def test_an_io_error_from_the_link_onward_is_in_doubt(blob, monkeypatch, step):
    monkeypatch.setattr(step, failing(errno.EIO))
    with pytest.raises(StorageError) as caught:
        blob.put_if_absent("key", b"new")
    assert not caught.value.unapplied


def test_a_file_system_without_hard_links_is_named(blob, monkeypatch):
    monkeypatch.setattr(os, "link", failing(errno.EPERM))
    with pytest.raises(StorageError, match="refuses hard links"):
        blob.put_if_absent("key", b"new")


def sync_files_only(fd):
    if stat.S_ISDIR(os.fstat(fd).st_mode):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))


@pytest.mark.parametrize(
    ("step", "stand_in", "message"),
    [
        ("os.fsync", sync_files_only, "cannot sync a folder"),
        ("fcntl.flock", failing(errno.ENOLCK), "has no file locks"),
        ("fcntl.flock", failing(errno.ENOSYS), "has no file locks"),
        ("os.link", failing(errno.ENOTSUP), "refuses hard links"),
    ],
)
def test_an_unfit_file_system_is_refused_by_name_at_creation(
    tmp_path, monkeypatch, step, stand_in, message
):
    monkeypatch.delattr("fcntl.F_FULLFSYNC", raising=False)
    monkeypatch.setattr(step, stand_in)
    with pytest.raises(StorageError, match=f"the file system {message}"):
        persist.open(tmp_path / "store")
    assert list(FolderBlob(tmp_path / "store").list()) == []


@pytest.mark.parametrize("step", ["link", "replace"])
def test_a_writer_whose_temporary_file_is_collected_writes_again(blob, monkeypatch, step):
    real, collected = getattr(os, step), []

    def collect_first(*paths):
        if not collected:
            collected.extend(key for key, _ in blob.list() if key.endswith(".tmp"))
            blob.delete(collected)
        real(*paths)

    monkeypatch.setattr(os, step, collect_first)
    assert blob.put_if_absent("key", b"new")
    assert blob.compare_and_swap("head", b"old", b"new")
    assert len(collected) == 1
    assert sorted(os.listdir(blob.path)) == ["head", "key"]
    assert blob.get("key") == blob.get("head") == b"new"


@pytest.mark.parametrize("path", ["file", "file/below"])
def test_a_location_that_is_a_file_is_refused(tmp_path, path):
    (tmp_path / "file").write_text("mine")
    blob = FolderBlob(tmp_path / path)
    for call in (
        blob.probe,
        lambda: blob.get("head"),
        lambda: blob.put_if_absent("head", b""),
        lambda: list(blob.list()),
    ):
        with pytest.raises(StorageError, match="is a file, and a store needs a folder"):
            call()


def test_a_key_cannot_leave_the_folder(blob):
    with pytest.raises(StorageError, match="leads out of"):
        blob.put_if_absent("../outside", b"")


def test_a_folder_in_a_keys_place_is_not_a_lost_race(blob):
    blob.put_if_absent("log/1", b"")
    with pytest.raises(StorageError, match="a folder has that name"):
        blob.put_if_absent("log", b"")
    assert list(blob.delete(["log", "head"])) == ["log"]


def test_a_listing_opens_only_the_folders_that_it_needs(blob, monkeypatch):
    for key in ("a/1", "b/1", "c/1"):
        blob.put_if_absent(key, b"")
    opened, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: (opened.append(path), scandir(path))[1])
    for listing, folders in [(blob.list("b/"), 1), (blob.list("b"), 2), (blob.list("", "c/"), 2)]:
        opened.clear()
        list(listing)
        assert len(opened) == folders
    opened.clear()
    next(blob.list())
    assert len(opened) <= 2


def test_a_listing_skips_files_that_vanish(blob):
    keys = [f"log/{n}" for n in range(5)]
    for key in keys:
        blob.put_if_absent(key, b"")
    listing = blob.list("log/")
    next(listing)
    blob.delete(keys)
    assert list(listing) == []


def test_a_new_folder_is_closed_to_others_and_an_old_one_keeps_its_mode(tmp_path):
    new, copy, old = tmp_path / "parent/new", tmp_path / "copy", tmp_path / "old"
    old.mkdir()
    old.chmod(0o775)
    umask = os.umask(0o002)
    try:
        persist.open(new).backup(copy)
        persist.open(old).register("s")
    finally:
        os.umask(umask)
    modes = [path.stat().st_mode & 0o777 for path in (new, copy, new.parent, old, old / "log")]
    assert modes == [0o700, 0o700, 0o775, 0o775, 0o775]
