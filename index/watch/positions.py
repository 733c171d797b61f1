"""What is stored for a consumer: the ids that it has *passed*, and the rows that it was *given*.

Its position is the passed ids, as ranges. An id is passed whether its row matched, did not match or
does not exist. So the only lasting gaps are the ids that loads have reserved and not yet filled.

An updated row has a new id, and must come only if the consumer was not given it under an old one.
The old row cannot be asked, since it may be erased, and the filter may have changed. So the origins
of the rows that were given are kept too, as a bitmap. Only updated rows are looked up there.
"""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from index.format import ranges
from index.format.ids import Buckets, add_ids, common, ids_in, ids_of, spans_of
from index.format.marks import Marks, posting_parts
from index.format.origins import origins_of
from index.format.ranges import Ranges
from index.format.streams import parts_of_pairs
from index.format.version import TableVersion
from index.query.matcher import MatcherFor
from index.scan import BitmapKey
from index.write.commit import Apply, Edit, Outcome, commit
from persist import ConflictError, NotFoundError
from persist.bulk import Ints, Part, StaleError

_decode = msgspec.msgpack.Decoder(Ranges).decode


class Move(NamedTuple):
    """Ids for a consumer to pass, and the origins of the rows among them that it was given."""

    passed: Ranges
    given: Buckets


def read_positions(version: TableVersion) -> dict[str, Ranges]:
    """Return each consumer's position, in the order of their names."""
    reader = version.reader("consumers")
    reader.prefetch([(b"", None)])
    return {key.decode(): _decode(each[-1]) for key, each in reader.values(b"", None) if each[-1]}


def position_of(version: TableVersion, name: str) -> Ranges | None:
    key = name.encode()
    for _, values in version.reader("consumers").values(key, key + b"\0"):
        return _decode(values[-1]) if values[-1] else None
    return None


def required_position(version: TableVersion, name: str) -> Ranges:
    if (passed := position_of(version, name)) is None:
        raise NotFoundError(f"the table {version.name!r} has no consumer {name!r}")
    return passed


def not_yet_given(version: TableVersion, name: str, ids: Ints) -> tuple[Ints, Ints]:
    """Leave out the updated rows that a consumer has had. Return the rest, and their origins."""
    origins = origins_of(version, ids)
    if not (earlier := add_ids({}, origins[origins != ids])):
        return ids, origins
    given = common(earlier, _given(version, name, spans_of(earlier)))
    is_new = ~np.isin(origins, ids_of(given))
    return ids[is_new], origins[is_new]


def register(version: TableVersion, name: str, skipped: MatcherFor | None) -> Outcome:
    """Store a new consumer. With `skipped`, it has been given all that matches that filter now."""

    def prepare(version: TableVersion) -> Apply | None:
        if position_of(version, name) is not None:
            return None
        given: Buckets = {}
        for bucket, bitmap in skipped(version).matches() if skipped else ():
            add_ids(given, origins_of(version, ids_in(bucket, bitmap)))
        move = Move(version.tally.landed if skipped else (), given)
        apply_to = prepare_moves({name: move}, True, version)
        return lambda met: apply_to(met) if position_of(met, name) is None else None

    return commit(version, prepare)


def prepare_moves(moves: Mapping[str, Move], may_begin: bool, version: TableVersion) -> Apply:
    """Prepare to move some consumers. With `may_begin`, one that has no position gets one.

    The commit is a `ConflictError` if any of the ids has been passed meanwhile. That covers more
    than the rows that were given, to prevent this race: 1. A is given row 5. 2. An update makes it
    row 9. 3. B, under the same name, passes 5 and is given 9. 4. Both acknowledge.
    """
    given = {_key(name): move.given for name, move in moves.items()}
    marks = posting_parts(version.handle.stage(version.meta.seqno), given)

    def positions_in(met: TableVersion) -> dict[str, Ranges]:
        if may_begin:
            return read_positions(met)
        return {name: required_position(met, name) for name in moves}

    before, parts = positions_in(version), version.parts("consumers")

    def apply_to(met: TableVersion) -> Edit:
        positions, records = before if met.parts("consumers") == parts else positions_in(met), {}
        for name, move in moves.items():
            if ranges.common(passed := positions.get(name, ()), move.passed):
                raise ConflictError(f"the consumer {name!r} has passed some of these rows already")
            records[name] = msgspec.msgpack.encode(ranges.union(passed, move.passed))
        return _edit(met, records, marks)

    return apply_to


def drop(version: TableVersion, name: str) -> Outcome:
    def prepare(version: TableVersion) -> Apply:
        passed = required_position(version, name)
        given = {_key(name): _given(version, name, version.tally.landed)}
        marks = posting_parts(version.handle.stage(version.meta.seqno), given, remove=True)

        def apply_to(met: TableVersion) -> Edit:
            if position_of(met, name) != passed:
                raise StaleError
            return _edit(met, {name: b""}, marks)

        return apply_to

    return commit(version, prepare)


def _edit(met: TableVersion, records: dict[str, bytes], marks: list[Part]) -> Edit:
    pairs = {name.encode(): record for name, record in records.items()}
    own = parts_of_pairs(met.handle.inline, pairs)
    return Edit(met.manifest, met.tally, {"consumers": own, "given": marks})


def _given(version: TableVersion, name: str, ids: Ranges) -> Buckets:
    return Marks(version.reader("given"), version.handle.cache).among(_key(name), ids)


def _key(name: str) -> BitmapKey:
    return BitmapKey(0, name.encode())
