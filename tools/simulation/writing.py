"""The steps that change a store. Each checks its outcome, a refusal too, against the ledger."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from persist import (
    CommitUnknownError,
    ConflictError,
    ExpiredError,
    NotFoundError,
    RejectedError,
    StorageError,
    Store,
    Update,
)
from persist.bulk import Handle, Unlink
from tools.simulation.ledger import MAP, PRUNED, TAG, Rows
from tools.simulation.process import World

SUMS, FOLDS, DOOMED = "sums", "folds", "doomed"


def register(world: World, store: Store) -> None:
    for name, codec in ((SUMS, "text"), (FOLDS, "joined"), (DOOMED, "text")):
        store.register(name, "text", codec)
    store.map(MAP)
    store.register(PRUNED, "text", "text")


def write(world: World, store: Store) -> None:
    """Write to one stream, at times that were open when this handle last looked."""
    name = world.random.choice((SUMS, SUMS, FOLDS, FOLDS, DOOMED))
    if name not in world.ledger.latest.streams:
        return
    with _destroyed_meanwhile(world, name):
        stream = store.stream(name)
        time = seal_seen(world, store, name) + world.random.randrange(2)
        with request(world, {name: time}) as (tag, rows):
            acknowledged(world, tag, stream.write(rows[name]))


def transact(world: World, store: Store) -> None:
    """Write to two streams and seal one of them, on condition that nobody else has."""
    ledger = world.ledger
    streams = {name: store.stream(name) for name in (SUMS, FOLDS)}
    seals = {name: seal_seen(world, store, name) for name in streams}
    (sealed, other), began = world.random.sample((SUMS, FOLDS), 2), ledger.end
    with request(world, seals) as (tag, rows):
        try:
            with store.transaction() as tx:  # In the manual's order: the writes come first.
                for name, stream in streams.items():
                    tx.write(stream, rows[name])
                tx.seal(streams[sealed], seals[sealed] + 1, expect=seals[sealed])
        except RejectedError as refusal:
            real = [version.streams[sealed].seal for version in ledger.versions[began:]]
            if isinstance(refusal, ConflictError):
                right = seals[sealed] < refusal.seal and real[0] <= refusal.seal <= real[-1]
            else:  # Only if `expect` held, and it was the other stream that had moved on.
                moved = ledger.latest.streams[other].seal > seals[other]
                right = real[0] == seals[sealed] and moved
            ledger.require(right, f"{refusal!r}, but the seal was {real}")
            raise
        acknowledged(world, tag, tx.seqno)


def advance(world: World, store: Store) -> None:
    """Move a stream's seal or its since."""
    ledger, name = world.ledger, world.random.choice((SUMS, FOLDS))
    stream = store.stream(name)
    seal = seal_seen(world, store, name)
    move: Callable[[int], int]
    if world.chance(0.5):
        frontier, move, time = "seal", stream.seal, seal + world.random.randrange(3)
    else:
        frontier, move = "since", stream.allow_compaction
        time = max(0, seal - world.random.randrange(3))
    try:
        version = ledger.versions[move(time)]
    except RejectedError as refusal:
        ledger.require(getattr(ledger.latest.streams[name], frontier) > time, f"wrong: {refusal}")
    else:
        ledger.require(getattr(version.streams[name], frontier) >= time, f"the {frontier} is lost")


def prune(world: World, store: Store) -> None:
    """Write a few parts and seal them, or unlink the parts in a range of keys."""
    stream, choose = store.stream(PRUNED), world.random.choice
    time, began = seal_seen(world, store, PRUNED), world.ledger.end
    if world.chance(0.6):
        with suppress(ConflictError, ExpiredError), store.transaction() as tx:
            for key in world.random.sample("abc", 2):
                tx.write(stream, [(key, world.random.randbytes(choose((1, 40))).hex(), time, 1)])
                tx.seal(stream, time, expect=time)  # This ends the part.
            tx.seal(stream, time + 1)
        return
    start, stop = choose(((b"", None), (b"a", b"b"), (b"b", None)))
    try:
        meta = Handle.of(store, []).commit(lambda _: [Unlink(stream.id, start, stop)])
    except RejectedError as refusal:  # A merge has joined keys from both sides of an edge.
        world.ledger.require(start and "inside and outside" in str(refusal), f"wrong: {refusal}")
        return
    before, after = (world.ledger.versions[at].streams[PRUNED] for at in (began, meta.seqno))
    old = {row for row in before.rows if start <= row.key.encode() < (stop or b"~")}
    world.ledger.require(old.isdisjoint(after.rows), "an unlink left rows in its range")


def pin(world: World, store: Store) -> None:
    """Pin the newest version or a recent one."""
    ledger, began = world.ledger, world.ledger.end
    name = f"pin-{world.random.randbytes(4).hex()}"
    at = None if world.chance(0.3) else max(0, began - world.random.randrange(4))
    try:
        seqno = store.pin(name, at)
    except RejectedError as refusal:
        ledger.require(at is not None and at < ledger.latest.floor, f"wrong: {refusal}")
    else:
        ledger.require(seqno >= began if at is None else seqno == at, f"{name} is at {seqno}")
        pinned = (version.pins.get(name) for version in ledger.versions[began:])
        ledger.require(seqno in pinned, f"{name} was acknowledged, and is not in the log")


def unpin(world: World, store: Store) -> None:
    ledger = world.ledger
    if ledger.latest.pins:
        name = world.random.choice(list(ledger.latest.pins))
        try:
            store.unpin(name)
        except NotFoundError:
            ledger.seen["unpinned twice"] += 1
        ledger.require(name not in ledger.latest.pins, f"{name} is still there")


def destroy(world: World, store: Store) -> None:
    store.destroy(DOOMED)
    world.ledger.require(DOOMED not in world.ledger.latest.streams, "destroy did nothing")


def compact(world: World, store: Store) -> None:
    store.compact()


def collect(world: World, store: Store) -> None:
    retention = timedelta(milliseconds=world.random.choice((0, 0, 0, 10, 50)))
    report = store.gc(retention, dry_run=world.chance(0.1))
    world.ledger.seen["deleted by gc"] += 0 if report.dry_run else report.deleted


def seal_seen(world: World, store: Store, name: str) -> int:
    streams = world.ledger.versions[store.meta.seqno].streams
    return streams[name].seal if name in streams else 0


def acknowledged(world: World, tag: str, seqno: int | None) -> None:
    landed = world.ledger.landed.get(tag)
    world.ledger.require(landed == seqno, f"{tag} was acknowledged at {seqno}, but is at {landed}")
    world.ledger.seen["acknowledged"] += 1


def _rows(world: World, tag: str, name: str, time: int) -> Rows:
    """Return a few rows, some of which cancel others' and some too large to be inline."""
    choose, spread = world.random.choice, world.random.choice((1, 1, 3))
    rows = [Update(choose("abc"), tag, time, 1)]
    for _ in range(choose((0, 0, 1, 4))):
        val = choose(("x", "y", world.random.randbytes(40).hex()))
        diff = 1 if name == FOLDS else choose((1, -1))
        rows.append(Update(choose("abcdef"), val, time + world.random.randrange(spread), diff))
    return tuple(rows)


@contextmanager
def request(world: World, times: dict[str, int]) -> Iterator[tuple[str, dict[str, Rows]]]:
    """Make up a request, and check that any refusal of it has a reason and leaves no trace."""
    ledger, before = world.ledger, world.ledger.latest
    tag = f"{TAG}{len(ledger.requests)};"
    ledger.requests[tag] = {name: _rows(world, tag, name, time) for name, time in times.items()}
    world.scheduler.note(f"requests {tag}")
    try:
        yield tag, ledger.requests[tag]
    except CommitUnknownError:
        raise
    except (RejectedError, ExpiredError, StorageError) as refusal:
        ledger.require(tag not in ledger.landed, f"{tag} is in the log, despite: {refusal}")
        ledger.refused.add(tag)
        if isinstance(refusal, StorageError | NotFoundError):
            raise
        now = ledger.latest
        if isinstance(refusal, ExpiredError):
            ledger.require(now.floor > before.floor, f"wrong: {refusal}")
        else:
            sealed = (n not in now.streams or now.streams[n].seal > t for n, t in times.items())
            ledger.require(any(sealed), f"wrong: {refusal}")
        ledger.seen[f"write refused: {type(refusal).__name__}"] += 1


@contextmanager
def _destroyed_meanwhile(world: World, name: str) -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        world.ledger.require(name not in world.ledger.latest.streams, f"wrong: {error}")
