"""Switching one safeguard off, from outside, to show that the checks notice."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from msgspec.structs import replace

from index.format import ranges
from index.upkeep import compact
from index.upkeep.rebuild import Rebuilt
from index.watch import positions
from persist import ExpiredError
from persist.batch.reader import Reader
from persist.batch.writer import BATCHES
from persist.commands import Compact, Pin
from persist.log import objects
from persist.log.committer import Committer
from persist.log.follower import Follower
from persist.maintenance import collection
from persist.reads import Reads
from persist.state import machine, streams
from persist.transaction import Transaction

_pin, _pieces, _changed = machine._pin, Reader._pieces, Reads._changed


def _remembered(self: Committer, entry: Any, meta: Any) -> bool:
    return (entry.advance.commit_id, entry.seqno) in meta.writers


def _snapshot_is_newer(start: int, meta: Any, head: Any) -> bool:
    return bool(head.snapshot > meta.seqno)


def _pin_anything(meta: Any, command: Any) -> Any:
    return replace(_pin(replace(meta, floor=0), command), floor=meta.floor)


def _pieces_that_are_left(*arguments: Any) -> Iterator[Any]:
    with suppress(ExpiredError):
        yield from _pieces(*arguments)


def _changed_without_phantoms(
    reads: Reads, stream_id: int, seen: Any, meta: Any
) -> Iterator[bytes]:
    """Notice a change to each key that was asked for or found, but no new key in a range."""
    asked = {each.start for each in seen.ranges if each.stop == each.start + b"\0"}
    return (key for key in _changed(reads, stream_id, seen, meta) if key in {*asked, *seen.values})


def _compact_whatever_was_unlinked(meta: Any, stream: Any, command: Any) -> Any:
    return streams.compact(meta, stream, replace(command, unlinks=stream.unlinks))


def _batches_look_old(key: str) -> int | None:
    return 0 if key.startswith(BATCHES) else objects.seqno_in(key)


_ageless = SimpleNamespace(**{**vars(objects), "seqno_in": _batches_look_old})
_never_overlapping = SimpleNamespace(**{**vars(ranges), "common": lambda *_: ()})

SAFEGUARDS: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "read-back": lambda: patch.object(Committer, "_landed", lambda *_: False),
    "floor-after-create": lambda: patch.object(Committer, "_above_floor", lambda *_: True),
    "unknown-if-forgotten": lambda: patch.object(Committer, "_landed", _remembered),
    "head-after-replay": lambda: patch.object(Follower, "_overtaken", lambda *_: False),
    "floor-after-replay": lambda: patch.object(
        Follower, "_overtaken", staticmethod(_snapshot_is_newer)
    ),
    "refuse-old-uploads": lambda: patch.object(streams, "_check_staged", lambda *_: None),
    "spare-new-uploads": lambda: patch.object(collection, "objects", _ageless),
    "refuse-old-pins": lambda: patch.dict(machine._ON_STORE, {Pin: _pin_anything}),
    "count-unlinks": lambda: patch.dict(
        machine._ON_STREAM, {Compact: _compact_whatever_was_unlinked}
    ),
    "expect-first": lambda: patch.object(Transaction, "_check_expectations", lambda *_: None),
    "check-reads": lambda: patch.object(Reads, "check", lambda *_: None),
    "check-ranges": lambda: patch.object(Reads, "_changed", _changed_without_phantoms),
    "expire-readers": lambda: patch.object(Reader, "_pieces", _pieces_that_are_left),
}


# These matter only with `--tables`.
TABLE_SAFEGUARDS: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "rebuild-once": lambda: patch.object(Rebuilt, "is_valid_for", lambda *_: True),
    "forget-keys": lambda: patch.object(compact, "prepare_forgetting_keys", lambda _: None),
    "pass-once": lambda: patch.object(positions, "ranges", _never_overlapping),
    "remember-origins": lambda: patch.object(positions, "origins_of", lambda _, ids: ids),
}
