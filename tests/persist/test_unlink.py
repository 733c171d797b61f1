"""`Unlink`: dropping whole parts by their keys, without reading them."""

from functools import reduce

import pytest

import persist
from persist import ExpiredError, RejectedError
from persist.bulk import Handle
from persist.commands import Unlink
from tests.persist.model import NOW, noise, write_and_seal
from tests.persist.test_restore import commit, keys, restoring


def prefixes(store):
    return "".join(sorted({key[0] for key in keys(store)}))


@pytest.fixture
def full(store, stream):
    """A version with the uploaded part `a` in the trace, and `b` and `c` unsealed."""
    write_and_seal(store, stream, noise(1000, 0, "a"), 1)
    store.compact()
    write_and_seal(store, stream, noise(1000, 1, "b"), 2)
    return write_and_seal(store, stream, noise(1000, 2, "c"), 3)


@pytest.mark.parametrize(
    ("start", "stop", "left"),
    [(b"a", b"b", "bc"), (b"b", b"c", "ac"), (b"", b"c", "c"), (b"b", None, "a"), (b"", None, "")],
)
def test_it_drops_the_parts_in_its_range_unread(blob, store, full, start, stop, left):
    reads = []
    blob.on("before", "get", "batches/", reads.append, times=None)
    commit(store, Unlink(0, start, stop)).validate()
    assert not reads
    assert prefixes(persist.open(blob)) == left
    assert prefixes(store.at(full)) == "abc"
    store.gc(NOW)
    assert (len(list(blob.list("batches/"))), store.verify()) == (len(left), [])


def test_a_range_without_parts_commits_nothing(store, full):
    assert commit(store, Unlink(0, b"d", None)).seqno == full


def test_a_run_of_them_does_what_each_would_in_turn(store, full):
    middle = keys(store)[1500].encode()  # The part that straddles it has gone by then.
    run = [
        Unlink(0, b"b", b"c"),
        Unlink(0, middle, b"c"),
        Unlink(0, b"x", None),
        Unlink(0, b"", b"b"),
    ]
    wanted = reduce(persist.apply, run, store.meta).arrangements
    assert commit(store, *run).arrangements == wanted
    (entry,) = Handle.of(store, []).entries(full, full + 1)
    assert (entry.commands, prefixes(store)) == ((run[0], run[3]), "c")


def test_a_part_that_straddles_an_edge_refuses_it(store, full):
    middle = keys(store)[1500].encode()
    for start, stop in ((b"a", middle), (middle, None), (middle, middle + b"\0"), (b"b", b"a")):
        with pytest.raises(RejectedError, match="unlink"):
            commit(store, Unlink(0, start, stop))
    assert store.refresh().seqno == full


@pytest.mark.parametrize(("prefix", "left"), [(b"a", "bc"), (b"b", "ac")])
def test_a_merge_prepared_before_it_brings_nothing_back(blob, store, full, prefix, left):
    other = persist.open(blob.inner)
    unlink = Unlink(0, prefix, prefix + b"\xff")
    blob.on("after", "put", "batches/", lambda _: commit(other, unlink))
    store.compact()
    assert (prefixes(store), store.verify()) == (left, [])
    assert not store.meta.arrangements[0].unsealed_batches


def test_a_restore_brings_parts_back_and_they_can_go_again(store, full):
    commit(store, Unlink(0, b"a", b"c"))
    commit(store, restoring(store, full))
    assert prefixes(store) == "abc"
    commit(store, Unlink(0, b"b", b"c"))
    store.gc(NOW)
    assert (prefixes(store), store.verify()) == ("ac", [])


def test_a_listener_is_told(store, stream, full):
    events = stream.listen(timeout=0)
    commit(store, Unlink(0, b"a", b"b"))
    with pytest.raises(ExpiredError, match="new snapshot"):
        next(events)
