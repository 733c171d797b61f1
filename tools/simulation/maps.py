"""The steps on a map. The ledger checks each change as it lands, against all that it has read."""

from persist import Store, Transaction
from tools.simulation.ledger import APPEND, MAP, Read
from tools.simulation.process import World
from tools.simulation.reading import may_expire
from tools.simulation.writing import SUMS, acknowledged, request, seal_seen

_KEYS = "abc"
_SEATS = "seat/", "seat0"  # A range of keys, of which at most two may be taken.


def update(world: World, store: Store) -> None:
    """Add a request's tag to the end of a value."""
    texts, key = store.map(MAP, str), world.random.choice(_KEYS)
    with request(world, {}) as (tag, _):
        world.ledger.changes[tag] = {key: APPEND}
        new = texts.update(key, lambda old: (old or "") + tag)
        world.ledger.require(new == world.ledger.appended.get(tag), f"{tag} returned {new}")


def put(world: World, store: Store) -> None:
    """Put one key, perhaps in a transaction that also deletes another and writes to a stream."""
    texts, stream = store.map(MAP, str), store.stream(SUMS)
    key, other = world.random.sample(_KEYS, 2)
    alone = world.chance(0.5)
    with request(world, {} if alone else {SUMS: seal_seen(world, store, SUMS)}) as (tag, rows):
        value = world.random.randbytes(world.random.choice((0, 80))).hex() + tag
        world.ledger.changes[tag] = {key: value} if alone else {key: value, other: None}
        if alone:
            acknowledged(world, tag, texts.put(key, value))
            return
        with store.transaction() as tx:
            tx.put(texts, key, value)
            tx.write(stream, rows[SUMS])
            tx.delete(texts, other)
        acknowledged(world, tag, tx.seqno)


def transact(world: World, store: Store) -> None:
    """Read one key and write another, which invites write skew. Perhaps take or free a seat."""
    ledger, texts = world.ledger, store.map(MAP, str)
    (source, target), seats = world.random.sample(_KEYS, 2), world.chance(0.6)
    began = len(ledger.maps) - 1

    def steps(tx: Transaction) -> None:
        if tag in ledger.reads:
            ledger.seen["transaction ran again"] += 1
            moved = (not r.holds_in(m) for r in ledger.reads[tag] for m in ledger.maps[began:])
            ledger.require(any(moved), f"{tag} ran again, though nothing that it read had changed")
        reads = ledger.reads[tag] = []
        if not seats or world.chance(0.2):
            value = tx.get(texts, source)
            reads.append(Read(source, source + "\0", {} if value is None else {source: value}))
        changes: dict[str, str | None] = {target: "x" * world.random.choice((0, 80)) + tag}
        if seats:
            reads.append(Read(*_SEATS, taken := dict(tx.items(texts, _SEATS[0]))))
            ledger.require(len(taken) <= 2, f"too many seats are taken: {taken}")
            changes |= {min(taken): None} if len(taken) == 2 else {_SEATS[0] + tag: tag}
        one_version = (all(read.holds_in(m) for read in reads) for m in ledger.maps[began:])
        ledger.require(any(one_version), f"{tag} read {reads}, which no version had")
        ledger.changes[tag] = changes
        for key, new in changes.items():
            if new is None:
                tx.delete(texts, key)
            else:
                tx.put(texts, key, new)

    with request(world, {}) as (tag, _):
        store.transact(steps)
        ledger.require(tag in ledger.landed, f"{tag} was acknowledged, and is not in the log")


def get(world: World, store: Store) -> None:
    ledger, texts, key = world.ledger, store.map(MAP, str), world.random.choice(_KEYS)
    began = ledger.end
    found = texts.get(key)
    real = [version.map.get(key) for version in ledger.versions[began:]]
    ledger.require(found in real, f"{key} read as {found}, while it was {real}")
    began = ledger.end
    with may_expire(world, lambda: began < ledger.latest.floor):
        items = dict(texts.items())
        versions = [version.map for version in ledger.versions[began:]]
        ledger.require(items in versions, f"the map read as {items}, while it was {versions}")
    ledger.seen["map read"] += 1
