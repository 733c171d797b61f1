"""The head, log entries and snapshots: their names and their bytes. See docs/format.md."""

import struct
import zlib
from typing import TypeVar

import msgspec

from persist.errors import CorruptionError, InvalidMetaError, PersistError, StorageError
from persist.state import machine
from persist.state.commands import Advance, Command
from persist.state.meta import BlobMeta

FORMAT_VERSION = 3
HEAD = "head"
ENTRIES = "log/"
SNAPSHOTS = "snapshots/"

_MAGIC = b"bitstrata\0"
_PREAMBLE = struct.Struct(f"<{len(_MAGIC)}sH")
_CHECKSUM = struct.Struct("<I")
_DIGITS = 20

_S = TypeVar("_S", bound=msgspec.Struct)


class Head(msgspec.Struct, frozen=True):
    """Where to begin reading a store. It only moves forward, and `floor <= snapshot`."""

    store_id: bytes
    floor: int = 0
    snapshot: int = 0  # The state at 0 is empty, and has no object.


class Entry(msgspec.Struct, frozen=True):
    """One slot of the log."""

    seqno: int
    previous: bytes  # The commit id of the entry before.
    advance: Advance
    commands: tuple[Command, ...]


class StoredState(msgspec.Struct, frozen=True):
    """What a snapshot holds. `previous` is the one before it, so `verify` notices a lost one."""

    previous: int
    meta: BlobMeta


def entry_key(seqno: int) -> str:
    return f"{ENTRIES}{seqno:0{_DIGITS}d}"


def snapshot_key(seqno: int) -> str:
    return f"{SNAPSHOTS}{seqno:0{_DIGITS}d}"


def seqno_in(key: str) -> int | None:
    """Return the seqno with which an object's name begins, if it does."""
    digits = key.partition("/")[2][:_DIGITS]
    return int(digits) if len(digits) == _DIGITS and digits.isdecimal() else None


def is_leftover(key: str) -> bool:
    """Say whether a listed key is only the remains of an interrupted write."""
    return key.endswith(".tmp")


def encode(value: Head | Entry | StoredState) -> bytes:
    if isinstance(value, StoredState):
        value.meta.validate()
    body = _PREAMBLE.pack(_MAGIC, FORMAT_VERSION) + msgspec.msgpack.encode(value)
    return body + _CHECKSUM.pack(zlib.crc32(body))


def version_of(frame: bytes) -> int:
    """Return the format version of a frame that is not damaged."""
    return int(_PREAMBLE.unpack_from(frame)[1])


def _decode(kind: type[_S], key: str, data: bytes) -> _S:
    body, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    if len(body) < _PREAMBLE.size or not body.startswith(_MAGIC):
        raise CorruptionError(f"the object {key} is damaged, or was not written by bitstrata")
    if checksum != _CHECKSUM.pack(zlib.crc32(body)):
        raise CorruptionError(f"the object {key} is damaged: its checksum does not match")
    version = version_of(data)
    if version > FORMAT_VERSION:
        raise StorageError(
            f"the object {key} has format version {version}, newer than the {FORMAT_VERSION} "
            "that this release reads. Upgrade bitstrata"
        )
    try:
        return msgspec.msgpack.decode(body[_PREAMBLE.size :], type=kind)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise CorruptionError(f"the object {key} is damaged: {error}") from error


def decode_head(data: bytes) -> Head:
    head = _decode(Head, HEAD, data)
    if not 0 <= head.floor <= head.snapshot:
        raise CorruptionError(f"the object {HEAD} is damaged: its floor is past its snapshot")
    return head


def decode_entry(seqno: int, data: bytes) -> Entry:
    entry = _decode(Entry, entry_key(seqno), data)
    if entry.seqno != seqno:
        raise CorruptionError(f"the object {entry_key(seqno)} holds entry {entry.seqno}")
    return entry


def decode_snapshot(seqno: int, data: bytes) -> StoredState:
    key = snapshot_key(seqno)
    snapshot = _decode(StoredState, key, data)
    if snapshot.meta.seqno != seqno:
        raise CorruptionError(f"the object {key} holds the state at {snapshot.meta.seqno}")
    try:
        snapshot.meta.validate()
    except InvalidMetaError as error:
        raise CorruptionError(f"the object {key} is not a valid state: {error}") from error
    # `validate` lets a state name a batch without its parts, and that would read as empty.
    for stream in snapshot.meta.arrangements:
        bare = [batch.key for batch in stream.unsealed_batches if not batch.parts]
        bare += [name for batch in stream.trace_batches if not batch.parts for name in batch.keys]
        if bare:
            raise CorruptionError(f"the object {key} does not describe the batch {bare[0]}")
    return snapshot


def replay(meta: BlobMeta, entry: Entry) -> BlobMeta:
    """Return the state after the entry that follows `meta`."""
    key = entry_key(entry.seqno)
    if entry.previous != meta.commit_id:
        raise CorruptionError(f"the object {key} does not follow {entry_key(meta.seqno)}")
    try:
        return machine.apply_all(machine.apply(meta, entry.advance), entry.commands)
    except PersistError as error:
        raise CorruptionError(f"the object {key} cannot be applied: {error}") from error
