"""`backup`: copying one version to an empty place, as a store of its own."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from persist.batch.fetch import parts_at_once
from persist.batch.format import check_whole
from persist.blob import Backend
from persist.engine import Engine
from persist.errors import ExpiredError, PersistError, RejectedError, StorageError
from persist.log import objects
from persist.log.creation import first_occupant, new_head
from persist.log.objects import HEAD, StoredState, snapshot_key
from persist.runtime import gather
from persist.state.meta import BlobMeta, Part, parts_of

_ATTEMPTS = 5


def back_up(engine: Engine, dest: Backend, choose: Callable[[], BlobMeta]) -> int:
    """Copy the version that `choose` gives, asking again if `gc` overtakes it."""
    meta = choose()
    if (occupant := first_occupant(dest)) is not None:
        raise RejectedError(f"a backup needs an empty place, but {dest} holds {occupant!r}")
    dest.probe()
    written: set[str] = set()
    try:
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                _copy_parts(engine, dest, meta, written)
                break
            except ExpiredError:
                if not attempts_left:
                    raise
                meta = choose()
        if meta.seqno:
            own = replace(meta, floor=meta.seqno, pins=())
            _put(dest, snapshot_key(meta.seqno), objects.encode(StoredState(0, own)), written)
    except BaseException:
        _clear(dest, written)
        raise
    # The head is written last, so that an unfinished copy never opens as a store.
    _put_head(dest, new_head(engine.runtime, meta.seqno), written)
    return meta.seqno


def _put_head(dest: Backend, head: bytes, written: set[str]) -> None:
    try:
        created = dest.put_if_absent(HEAD, head)
    except StorageError as error:
        if error.unapplied:  # Otherwise the head may yet land, and must find its objects.
            _clear(dest, written)
        raise
    if not created and dest.get(HEAD) != head:
        raise _intruder(dest, HEAD)


def _intruder(dest: Backend, key: str) -> StorageError:
    return StorageError(f"something else is writing to {dest}: it has made {key}")


def _clear(dest: Backend, written: set[str]) -> None:
    """Leave the place empty again, for another try."""
    with suppress(PersistError):
        dest.delete(sorted(written))


def _copy_parts(engine: Engine, dest: Backend, meta: BlobMeta, written: set[str]) -> None:
    fetcher = engine.fetcher(meta.seqno)
    failures: list[PersistError] = []

    def copy(part: Part) -> None:
        # Collect the error. Raising it here would start `_clear` while other threads still write.
        try:
            if not failures:
                data = fetcher.read(part, 0, part.size)
                check_whole(part, data)
                _put(dest, part.key, data, written)
        except PersistError as error:
            failures.append(error)

    parts = [part for part in parts_of(meta) if part.inline is None and part.key not in written]
    gather(copy, parts, parts_at_once(parts, max(engine.blob.concurrency, dest.concurrency)))
    if failures:
        # Raise any other error in preference to `ExpiredError`. The caller retries after that one,
        # which is safe only if every other key was written.
        raise min(failures, key=lambda error: isinstance(error, ExpiredError))


def _put(dest: Backend, key: str, data: bytes, written: set[str]) -> None:
    written.add(key)  # First, since a PUT that fails may still have landed.
    if not dest.put_if_absent(key, data) and dest.get(key) != data:
        written.remove(key)
        raise _intruder(dest, key)
