"""The simulation passes, takes every path, repeats itself, and notices a missing safeguard."""

import re
import subprocess
import sys
from collections import Counter
from functools import partial

import pytest

from index.write.writer.group import CommitGroup
from persist.limits import Limits
from tools.servers.s3 import REPOSITORY
from tools.simulation import process, simulate
from tools.simulation.sabotage import SAFEGUARDS, TABLE_SAFEGUARDS
from tools.simulation.scheduler import Baton

PATHS = {
    *("inline write", "uploaded write", "shared entry", "stray entry", "Compact", "Spill"),
    *("Destroy", "Unpin", "deleted by gc", "backup", "event", "crash", "CommitUnknownError"),
    *("CommitInterruptedError", "pin read below the floor", "read expired"),
    *("Claim", "map update", "map read", "Unlink", "checked read", "transaction ran again"),
    *(f"write refused: {kind}Error" for kind in ("Rejected", "Conflict", "Expired")),
}


def test_no_seed_breaks_a_promise():
    seen = Counter()
    for outcome in map(simulate, range(250)):
        assert outcome.failure is None, str(outcome)
        seen += outcome.seen
    assert PATHS - set(seen) == set()


def test_no_seed_breaks_a_table():
    outcomes = [simulate(seed, tables=True) for seed in range(10)]
    assert [str(outcome) for outcome in outcomes if outcome.failure] == []
    paths = {"append", "upsert", "ignore", "replace", "delete", "update", "query", "restore"}
    paths |= {"create_index", "set_type", "drop_column", "writer row", "writer row refused"}
    paths |= {"slabs merged", "dead slab unlinked", "keys forgotten", "load in a transaction"}
    paths |= {"batch acknowledged", "alert"}
    assert paths <= {path for it in outcomes for path in it.seen}


def test_a_table_loses_loads_without_the_floor():
    with SAFEGUARDS["floor-after-create"]():
        assert any(simulate(seed, tables=True).failure for seed in range(100))


@pytest.mark.parametrize("safeguard", TABLE_SAFEGUARDS)
def test_a_table_fails_without(safeguard):
    with TABLE_SAFEGUARDS[safeguard]():
        assert any(simulate(seed, tables=True).failure for seed in range(100))


def test_a_writer_that_does_not_look_for_a_batch_in_doubt_is_caught(monkeypatch):
    monkeypatch.setattr(CommitGroup, "_find_out", lambda *_: None)
    failures = (simulate(seed, tables=True).failure for seed in range(20))
    assert any(
        re.search("and then (failed|committed)|committed twice", it or "") for it in failures
    )


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_it_fails_without(safeguard):
    with SAFEGUARDS[safeguard]():
        failed = next((it for it in map(simulate, range(1000)) if it.failure), None)
    assert failed is not None
    assert simulate(failed.seed).failure is None


@pytest.mark.parametrize("tables", [False, True])
def test_a_seed_replays_call_for_call_in_another_process(tables):
    trace = []
    outcome = simulate(7, trace.append, tables)
    command = [sys.executable, "-m", "tools.simulation", "--seed", "7", *["--tables"] * tables]
    replay = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True)
    assert replay.stdout == "\n".join([*trace, f"{outcome}\n"])
    assert len(trace) > 100


class Steady(process.Process):
    """Every call takes the same time, so that luck never lets a loser catch the winner."""

    def _call(self, what, effect):
        self._world.scheduler.pause(process.MILLISECOND)
        return effect()


def longest_wait(limits):
    """Return the most entries that any of eight writers, all flat out, saw go by in one commit."""
    world, waits = process.World(0, None), []
    world.limits, world.skews = limits, (0,)

    def write(stream):
        while (began := world.ledger.end) < 400:
            waits.append(stream.seal(world.scheduler.now + 10**6 * began) - began)

    for number in range(8):
        handle = Steady(world)
        handle.concurrency = 1
        stream = handle.store().register(str(number))
        world.scheduler.spawn(Baton(stream.name), partial(write, stream))
    world.scheduler.join()
    assert world.scheduler.failure is None
    return max(waits)


def test_pacing_gives_each_writer_its_turn():
    assert longest_wait(Limits()) <= 128 < longest_wait(Limits(puts_per_rival=0))
