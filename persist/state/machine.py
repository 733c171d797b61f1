"""`apply`: what each command does to the state, and when it is refused."""

from collections.abc import Callable, Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from persist.errors import NotFoundError, RejectedError
from persist.state import commands as c
from persist.state import streams
from persist.state.keys import check_new_keys, inherit_keys
from persist.state.meta import (
    ArrangementMeta,
    BlobMeta,
    StreamRegistration,
    find_stream,
    position_of,
    writer_of,
)

_stream_of = attrgetter("stream")


def apply(meta: BlobMeta, command: c.Command) -> BlobMeta:
    """Work out the state after a command. This reads and writes no storage.

    Args:
        meta: A valid state, which is not changed.
        command: One of those in `persist.commands`.

    Returns:
        The new state, or `meta` itself if the command changes nothing.

    Raises:
        RejectedError: The command's condition does not hold.
        NotFoundError: It names a stream or a pin that does not exist.
        ExpiredError: It brings in a part that `gc` may have deleted.
        InvalidMetaError: The new state would break a rule.
    """
    return apply_all(meta, (command,))


def apply_all(
    meta: BlobMeta, commands: Iterable[c.Command], effective: list[c.Command] | None = None
) -> BlobMeta:
    """Apply commands in order, and add those that change something to `effective`.

    Neighbours that change streams make only one new state.
    """
    effective = [] if effective is None else effective
    for on_streams, group in groupby(commands, lambda command: type(command) in _ON_A_STREAM):
        if on_streams:
            meta = _apply_to_streams(meta, group, effective)
            continue
        for command in group:
            if (on_store := _ON_STORE.get(type(command))) is None:
                raise RejectedError(
                    f"expected a command from persist.commands, not {command!r:.80}"
                )
            before, meta = meta, on_store(meta, command)
            if meta is not before:
                inherit_keys(before, meta)
                effective.append(command)
    return meta


def _apply_to_streams(
    meta: BlobMeta, commands: Iterable[Any], effective: list[c.Command]
) -> BlobMeta:
    # Each change reads only its own arrangement, so `meta` need not show the others' changes yet.
    arrangements = list(meta.arrangements)
    changes: list[Any] = []
    for stream_id, own in groupby(commands, _stream_of):
        stream = arrangements[at := position_of(meta, stream_id)]
        for kind, run in groupby(own, type):
            if kind in _ON_RUN:
                stream, changed = _ON_RUN[kind](meta, stream, list(run))
                changes += changed
                continue
            for command in run:
                before, stream = stream, _ON_STREAM[kind](meta, stream, command)
                if stream is not before:
                    changes.append(command)
        arrangements[at] = stream
    if not changes:
        return meta
    inherit_keys(meta, after := replace(meta, arrangements=tuple(arrangements)))
    if added := [(each.stream, part.key) for each in changes for part in c.parts_added(each)]:
        check_new_keys(after, added)
    effective += changes
    return after


def _advance(meta: BlobMeta, command: c.Advance) -> BlobMeta:
    seqno, writer = meta.seqno + 1, writer_of(command.commit_id)
    writers = [last for last in meta.writers if not last[0].startswith(writer)]
    writers.append((command.commit_id, seqno))
    forgotten = writers.pop(0)[1] if len(writers) > command.remember else meta.forgotten
    return replace(
        meta,
        seqno=seqno,
        stamp=max(meta.stamp, command.stamp),
        commit_id=command.commit_id,
        writers=tuple(writers),
        forgotten=forgotten,
    )


def _register(meta: BlobMeta, command: c.Register) -> BlobMeta:
    name = command.name
    codecs = (command.key_codec_name, command.val_codec_name, command.folds)
    if live := find_stream(meta, name):
        if (live.key_codec_name, live.val_codec_name, live.folds) == codecs:
            return meta
        raise RejectedError(
            f"stream {name!r} exists with other codecs: {live.key_codec_name!r} for keys and "
            f"{live.val_codec_name!r}, {'with' if live.folds else 'without'} merge, for values"
        )
    _check_not_retired(meta, name)
    stream = StreamRegistration(name, meta.next_stream_id(), *codecs)
    return replace(
        meta,
        id_mapping=(*meta.id_mapping, stream),
        arrangements=(*meta.arrangements, ArrangementMeta(stream.id)),
    )


def _check_not_retired(meta: BlobMeta, name: str) -> None:
    if any(dead.name == name for dead in meta.graveyard):
        raise RejectedError(f"stream {name!r} was destroyed, and its name cannot be used again")


def _rename(meta: BlobMeta, command: c.Rename) -> BlobMeta:
    position_of(meta, command.stream)
    if holder := find_stream(meta, command.name):
        if holder.id == command.stream:
            return meta
        raise RejectedError(f"there is a stream {command.name!r} already")
    _check_not_retired(meta, command.name)
    renamed = (
        replace(stream, name=command.name) if stream.id == command.stream else stream
        for stream in meta.id_mapping
    )
    return replace(meta, id_mapping=tuple(renamed))


def _destroy(meta: BlobMeta, command: c.Destroy) -> BlobMeta:
    stream = find_stream(meta, command.name)
    if stream is None:
        if any(dead.name == command.name for dead in meta.graveyard):
            return meta
        raise NotFoundError(f"there is no stream {command.name!r}")
    return replace(
        meta,
        id_mapping=tuple(other for other in meta.id_mapping if other is not stream),
        graveyard=(*meta.graveyard, stream),
        arrangements=tuple(other for other in meta.arrangements if other.id != stream.id),
    )


def _pin(meta: BlobMeta, command: c.Pin) -> BlobMeta:
    if command.name in dict(meta.pins):
        raise RejectedError(f"the pin {command.name!r} exists already")
    if command.seqno > meta.seqno:
        raise RejectedError(f"cannot pin version {command.seqno}, which does not exist yet")
    # Prevents this race: 1. `gc` commits a floor, and sees no pin. 2. A pin lands below that floor.
    # 3. `gc` deletes the pinned version.
    if command.seqno < meta.floor:
        raise RejectedError(
            f"cannot pin version {command.seqno}: gc has raised the floor to {meta.floor}"
        )
    return replace(meta, pins=(*meta.pins, (command.name, command.seqno)))


def _unpin(meta: BlobMeta, command: c.Unpin) -> BlobMeta:
    if command.name not in dict(meta.pins):
        raise NotFoundError(f"there is no pin {command.name!r}")
    return replace(meta, pins=tuple(pin for pin in meta.pins if pin[0] != command.name))


def _raise_floor(meta: BlobMeta, command: c.RaiseFloor) -> BlobMeta:
    if command.floor > meta.seqno:
        raise RejectedError(f"the floor {command.floor} is past seqno {meta.seqno}")
    return replace(meta, floor=command.floor) if command.floor > meta.floor else meta


_ON_STORE: dict[type, Callable[[BlobMeta, Any], BlobMeta]] = {
    c.Advance: _advance,
    c.Register: _register,
    c.Rename: _rename,
    c.Destroy: _destroy,
    c.Pin: _pin,
    c.Unpin: _unpin,
    c.RaiseFloor: _raise_floor,
}
_ON_STREAM: dict[type, Callable[[BlobMeta, ArrangementMeta, Any], ArrangementMeta]] = {
    c.Seal: streams.seal,
    c.AllowCompaction: streams.allow_compaction,
    c.Spill: streams.spill,
    c.Compact: streams.compact,
    c.Restore: streams.restore,
    c.Claim: streams.claim,
}
_ON_RUN: dict[type, Callable[[BlobMeta, ArrangementMeta, Any], streams.Applied]] = {
    c.Write: streams.write,
    c.Unlink: streams.unlink,
}
_ON_A_STREAM = {*_ON_STREAM, *_ON_RUN}
