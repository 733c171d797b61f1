"""`BitmapIndex`: sets of the caller's own ids, by key, in one stream of a store."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import overload

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap, BitMap64

from index.bitmap import posting
from index.bitmap.keys import stored_keys
from index.bitmap.posting import BUCKET_BITS, BUCKET_SIZE, POSTINGS
from index.bitmap.source import ArrangementSource, raise_cause
from index.errors import InputError, QueryError
from index.scan import (
    BitmapExpression,
    BitmapKey,
    Item,
    ScanDirection,
    ScanFaultError,
    as_query,
    eval_bitmap_query_bucket_iter,
)
from persist import NotFoundError, RejectedError, Store, Transaction
from persist.bulk import Columns, Handle, Plan, RunWriter, binary_array, find_stream, publish

_CHUNK_MEMBERS = 1 << 20

_Change = Mapping[BitmapKey, Iterable[int]]
_Members = NDArray[np.uint64]


class BitmapIndex:
    """Sets of unsigned 64-bit ids under `BitmapKey`s, kept in the stream `name` of a store.

    The stream is made if it does not exist. To anchor on `BitmapKey.EXISTS`, keep that key's
    members as you would any other's.

    Args:
        store: A store from `persist.open`, or a database's `store`.
        name: The name of the stream.
    """

    bucket_size = BUCKET_SIZE

    def __init__(self, store: Store, name: str) -> None:
        if not isinstance(store, Store):
            raise InputError(
                f"expected a store, from persist.open or a database's .store, not {store!r:.80}"
            )
        self._handle = Handle.of(store, [POSTINGS])
        stream = find_stream(self._handle.current(), name)
        if stream is None:
            try:
                self._handle.check_writable()
            except RejectedError as error:
                raise NotFoundError(f"there is no bitmap index {name!r}, and {error}") from None
            store.register(name, "bytes", POSTINGS)
            stream = find_stream(store.meta, name)
        if stream is None or stream.val_codec_name != POSTINGS.name:
            raise RejectedError(f"stream {name!r} is not a bitmap index")
        self._stream = stream
        self.name = name

    @overload
    def add(self, members: _Change, *, tx: None = None) -> int: ...
    @overload
    def add(self, members: _Change, *, tx: Transaction) -> None: ...
    def add(
        self, members: Mapping[BitmapKey, Iterable[int]], *, tx: Transaction | None = None
    ) -> int | None:
        """Add members to each key, all in one commit.

        Args:
            members: The ids to add, for each key.
            tx: A transaction of the same store, with which to commit.

        Returns:
            The commit's seqno, or None in a transaction.

        Raises:
            InputError: An id is not an unsigned 64-bit integer.
        """
        return self._commit(members, tx, remove=False)

    @overload
    def remove(self, members: _Change, *, tx: None = None) -> int: ...
    @overload
    def remove(self, members: _Change, *, tx: Transaction) -> None: ...
    def remove(
        self, members: Mapping[BitmapKey, Iterable[int]], *, tx: Transaction | None = None
    ) -> int | None:
        """Remove members from each key, all in one commit.

        Args:
            members: The ids to remove, for each key.
            tx: A transaction of the same store, with which to commit.

        Returns:
            The commit's seqno, or None in a transaction.

        Raises:
            InputError: An id is not an unsigned 64-bit integer.
        """
        return self._commit(members, tx, remove=True)

    def source(self) -> ArrangementSource:
        """Return the index as it is now, for the evaluators. Later commits do not change it."""
        meta = self._handle.current()
        return ArrangementSource(self._handle.reader(meta, self._stream.id, POSTINGS), meta.seqno)

    def ids(self, expression: BitmapExpression) -> BitMap64:
        """Return the members that match an expression of keys, such as `(red | blue) & ~sold`.

        Args:
            expression: A key, literal, term or query. `~key` alone is taken from the members of
                `BitmapKey.EXISTS`.

        Returns:
            The matching ids, as of the newest commit.

        Raises:
            QueryError: It is not such an expression, or it includes `BitmapKey.UNIVERSE`.
        """
        return posting.as_bitmap64(self._matches(expression))

    def count(self, expression: BitmapExpression) -> int:
        """Return how many members `ids` would give for an expression.

        Args:
            expression: Keys, combined with `|`, `&` and `~`.
        """
        return sum(len(bitmap) for _, bitmap in self._matches(expression))

    def _matches(self, expression: BitmapExpression) -> Iterator[tuple[int, BitMap]]:
        query = as_query(expression)
        for term in query.terms:
            if all(each.negated or each.key == BitmapKey.UNIVERSE for each in term.literals):
                raise QueryError("BitmapKey.UNIVERSE holds all 2**64 ids. Use BitmapKey.EXISTS")
        scan = eval_bitmap_query_bucket_iter(
            self.source(), query, range(2**64), BUCKET_SIZE, ScanDirection.ASCENDING
        )
        try:
            yield from (marked.value for marked in scan if isinstance(marked, Item))
        except ScanFaultError as fault:
            raise_cause(fault)

    def _commit(self, members: _Change, tx: Transaction | None, remove: bool) -> int | None:
        if tx is None:
            return self._handle.commit(self._upload(members, remove)).seqno
        self._handle.join(tx, lambda _: self._upload(members, remove))
        return None

    def _upload(self, members: _Change, remove: bool) -> Plan:
        writer = RunWriter(self._handle.stage(), POSTINGS)
        for chunk in _chunks(members):
            writer.add(_postings(chunk, remove))
        parts = writer.flush()
        return lambda meta: publish(meta, self._stream.id, parts)


def _chunks(members: Mapping[BitmapKey, Iterable[int]]) -> Iterator[list[tuple[bytes, _Members]]]:
    """Yield the checked members, a bounded number at a time, with no key twice in a chunk."""
    if not isinstance(members, Mapping):
        raise InputError(f"expected a mapping from BitmapKey to members, not {members!r:.80}")
    chunk, size = [], 0
    for key, given in members.items():
        if not isinstance(key, BitmapKey):
            raise QueryError(f"expected a BitmapKey, not {key!r:.80}")
        if key == BitmapKey.UNIVERSE:
            raise QueryError("BitmapKey.UNIVERSE holds every id already, and cannot be changed")
        for ids in _arrays(key, given):
            chunk.append((bytes(key), ids))
            if (size := size + len(ids)) >= _CHUNK_MEMBERS:
                yield chunk
                chunk, size = [], 0
    if chunk:
        yield chunk


def _arrays(key: BitmapKey, given: Iterable[int]) -> Iterator[_Members]:
    try:
        if isinstance(given, np.ndarray) and given.dtype.kind in "iu" and given.ndim == 1:
            if len(given) and given.min() < 0:
                raise OverflowError(f"{given.min()} is negative")
            for at in range(0, len(given), _CHUNK_MEMBERS):
                yield given[at : at + _CHUNK_MEMBERS].astype(np.uint64)
            return
        if isinstance(given, bytes | bytearray):
            raise TypeError("got bytes")
        rest = iter(given)
        while ids := array("Q", islice(rest, _CHUNK_MEMBERS)):
            yield np.frombuffer(ids, np.uint64)
    except (TypeError, OverflowError) as error:
        raise InputError(
            f"the members of {key!r} must be an iterable of integers in range(2**64): {error}"
        ) from error


def _postings(chunk: list[tuple[bytes, _Members]], remove: bool) -> Columns:
    chunk.sort(key=lambda pair: pair[0])
    ids = np.concatenate([np.sort(ids) for _, ids in chunk])
    owners = np.repeat(np.arange(len(chunk)), [len(ids) for _, ids in chunk])
    distinct = np.r_[True, (ids[1:] != ids[:-1]) | (owners[1:] != owners[:-1])]
    ids, owners = ids[distinct], owners[distinct]
    buckets = ids >> np.uint64(BUCKET_BITS)
    starts = np.flatnonzero(
        np.r_[True, (buckets[1:] != buckets[:-1]) | (owners[1:] != owners[:-1])]
    )
    keys = binary_array([key for key, _ in chunk]).take(owners[starts])
    positions = (ids & np.uint64(BUCKET_SIZE - 1)).astype(np.uint32)
    vals = posting.encode_many(starts, positions, remove)
    return Columns.of(stored_keys(b"", keys, buckets[starts]), vals)
