"""Every change to a `BlobMeta`. These structs are what a log entry stores."""

from msgspec import Struct

from persist.state.meta import Part, TraceBatchMeta, Unsigned


class _Command(Struct, frozen=True, omit_defaults=True, tag=str.lower, tag_field="op"):
    pass


class Advance(_Command, frozen=True):
    """Begin the next entry. The first half of a commit id is its writer's id."""

    commit_id: bytes
    stamp: Unsigned
    remember: Unsigned = 64  # How many writers the state keeps. Stored, so every replay agrees.


class Register(_Command, frozen=True):
    """Make a stream, unless it exists with these codecs."""

    name: str
    key_codec_name: str
    val_codec_name: str
    folds: bool = False


class Destroy(_Command, frozen=True):
    """Move a stream to the graveyard."""

    name: str


class Rename(_Command, frozen=True):
    """Give a live stream a name that is not in use. Its old name becomes free."""

    stream: Unsigned
    name: str


class Write(_Command, frozen=True):
    """Add an unsealed batch."""

    stream: Unsigned
    part: Part


class Seal(_Command, frozen=True):
    """Close the times below `time` to writes, if the seal is at `expect`."""

    stream: Unsigned
    time: Unsigned
    expect: Unsigned | None = None


class AllowCompaction(_Command, frozen=True):
    """Give up the distinction between times at or below `since`."""

    stream: Unsigned
    since: Unsigned


class Spill(_Command, frozen=True):
    """Put one part, or none if they cancel, in place of neighbouring unsealed batches."""

    stream: Unsigned
    replaces: tuple[str, ...]
    parts: tuple[Part, ...]


class Compact(_Command, frozen=True):
    """Put `batch` in the trace, in place of the batches within its span.

    `replaces` names their parts. Where the span passes the trace's upper, this drains: the
    unsealed batches that lie wholly below it are dropped. `unlinks` is the stream's count of that
    name in the state from which the batch was made.
    """

    stream: Unsigned
    replaces: tuple[str, ...]
    batch: TraceBatchMeta
    unlinks: Unsigned = 0


class Unlink(_Command, frozen=True):
    """Drop, unread, every part whose keys lie in `[start, stop)`. No part may straddle an edge."""

    stream: Unsigned
    start: bytes
    stop: bytes | None


class Restore(_Command, frozen=True):
    """Replace all of a stream's batches by `parts`, which it had at the version `seqno`.

    The parts are given in write order. All their rows get the time of the seal, and then the seal
    and since move one past that. This is for streams whose every commit seals the time it writes.
    """

    stream: Unsigned
    seqno: Unsigned
    parts: tuple[Part, ...]


class Claim(_Command, frozen=True):
    """Tell other writers that this one is merging the batches of the entries `(after, through]`.

    It replaces any claim that it overlaps, and ends when a merge of those batches lands.
    """

    stream: Unsigned
    after: Unsigned
    through: Unsigned
    until: Unsigned


class Pin(_Command, frozen=True):
    """Keep a version readable under a name."""

    name: str
    seqno: Unsigned


class Unpin(_Command, frozen=True):
    """Drop a pin."""

    name: str


class RaiseFloor(_Command, frozen=True):
    """Give up the versions below `floor`, and the blobs staged there but not yet committed."""

    floor: Unsigned


Command = (
    Advance
    | Register
    | Destroy
    | Rename
    | Write
    | Seal
    | AllowCompaction
    | Spill
    | Compact
    | Unlink
    | Restore
    | Claim
    | Pin
    | Unpin
    | RaiseFloor
)


def parts_added(command: Command) -> tuple[Part, ...]:
    """Return the parts that a command brings into the state."""
    # Every replayed command comes through here, and this is several times quicker than `match`.
    if type(command) is Write:
        return (command.part,)
    if type(command) is Compact:
        return command.batch.parts
    return command.parts if type(command) is Spill or type(command) is Restore else ()
