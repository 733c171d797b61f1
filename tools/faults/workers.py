"""What the worker processes do, over and over, until they are killed."""

import itertools
import logging
import multiprocessing
import os
import random
import shlex
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import as_completed
from contextlib import (
    AbstractContextManager,
    contextmanager,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from datetime import timedelta
from functools import cache
from pathlib import Path

import index
import persist
from index.cli.app import main
from persist import CommitUnknownError, ExpiredError, RejectedError, StorageError, Store
from persist.bulk import Handle
from tools.faults.journal import Journal, Record

# A commit writes its tag to both LEFT and RIGHT. TURNS has one tag for each time below its seal.
LEFT, RIGHT, TURNS = "left", "right", "turns"
# A load adds a row whose key is its tag. An upsert also replaces the row with the key HOT.
TABLE, HOT = "table", "hot"
# These have no key, which would hide a row that is committed twice.
SINGLE_ROWS, FROM_FILES, FROM_LOGS = "single rows", "from files", "from logs"
ROWS_IN_A_FILE = 3
_UPLOADED_BYTES = 40_000  # Too large to be inline.

Step = Callable[[Store, Journal, str], None]


def write(store: Store, journal: Journal, tag: str) -> None:
    _write(store, journal, tag, os.urandom(_UPLOADED_BYTES if random.random() < 0.05 else 8))


def race(store: Store, journal: Journal, tag: str) -> None:
    _write(store, journal, tag, b"")


def _write(store: Store, journal: Journal, tag: str, payload: bytes) -> None:
    left, right, _ = _streams(store)
    with _commit(journal, tag):
        with store.transaction() as tx:
            tx.write(left, [(tag, b"", 0, 1)])
            tx.write(right, [(tag, payload, 0, 1)])
        journal.add(Record("acknowledged", tag, tx.seqno or 0))


def take_turn(store: Store, journal: Journal, tag: str) -> None:
    """Commit on condition that nobody has since this process looked."""
    left, right, turns = _streams(store)
    seal = turns.snapshot().seal
    with _commit(journal, tag):
        with store.transaction() as tx:
            tx.seal(turns, seal, expect=seal)
            for stream in (left, right, turns):
                tx.write(stream, [(tag, b"", seal, 1)])
            tx.seal(turns, seal + 1)
        journal.add(Record("acknowledged", tag, tx.seqno or 0))


def append(store: Store, journal: Journal, tag: str) -> None:
    table = index.Database(store).table(TABLE)
    with _commit(journal, tag):
        journal.add(Record("acknowledged", tag, table.append([{"key": tag, "tag": tag}])))


def upsert(store: Store, journal: Journal, tag: str) -> None:
    table = index.Database(store).table(TABLE)
    with _commit(journal, tag):
        version = table.upsert([{"key": key, "tag": tag} for key in (tag, HOT)])
        journal.add(Record("acknowledged", tag, version))


def add_rows(store: Store, journal: Journal, tag: str) -> None:
    """Give a burst of rows to each of two writers, and record each row's outcome as it comes."""
    futures = {}
    for name, writer in _writers(store).items():
        for number in range(random.randint(1, 20)):
            own = f"{tag}:{number}:{name}"
            journal.add(Record("begun", own))
            futures[writer.add({"key": own, "tag": own})] = own
            time.sleep(random.choice((0, 0, 0, 0.01)))
    for future in as_completed(futures):
        with _outcome(journal, futures[future]):
            journal.add(Record("acknowledged", futures[future], future.result()))


def load_files(store: Store, journal: Journal, tag: str) -> None:
    """Deliver a file, and then race the other jobs to load every file that is new."""
    inbox = inbox_beside(journal.folder)
    partial = inbox.with_name(f"{tag}.partial")
    partial.write_text("tag\n" + f"{tag}\n" * ROWS_IN_A_FILE)
    journal.add(Record("begun", tag))
    partial.rename(inbox / f"{tag}.csv")
    # The library's errors tell an outage from a fault, and the command's exit code does not.
    if random.random() < 0.5:
        with suppress(CommitUnknownError):
            journal.add(Record("acknowledged", tag, load_new_files(store, inbox)))
        return
    command = ["load", str(Handle.of(store, ())), FROM_FILES, str(inbox), "--new-only"]
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        code = main(command)
    if code == 0:
        journal.add(Record("acknowledged", tag))
    elif code != 1:
        journal.add(Record("error", f"bitstrata {shlex.join(command)} exited with {code}"))


def load_logs(store: Store, journal: Journal, tag: str) -> None:
    """Race the other jobs to load logs that grow and rotate. Some files are meant to fail."""
    with suppress(CommitUnknownError):
        with suppress(index.InputError):
            load_new_files(store, logs_beside(journal.folder), FROM_LOGS)
        journal.add(Record("acknowledged", tag))


def logs_beside(journals: Path) -> Path:
    return journals.with_name("logs")


def inbox_beside(journals: Path) -> Path:
    return journals.with_name("inbox")


def load_new_files(store: Store, folder: Path, table: str = FROM_FILES) -> int:
    return index.Database(store).table(table).append(index.Files(folder, new_only=True))


def read(store: Store, journal: Journal, tag: str) -> None:
    began = time.monotonic()
    snapshot = store.stream(LEFT).snapshot()
    journal.add(Record("read", tag, snapshot.seqno, tags_in(snapshot), began))
    time.sleep(0.2)


def collect(store: Store, journal: Journal, tag: str) -> None:
    if random.random() < 0.2:
        index.Database(store).compact()
    store.gc(timedelta(seconds=random.choice((0, 0, 1))))
    journal.add(Record("collected"))
    time.sleep(random.uniform(0, 0.5))


def tags_in(snapshot: persist.Snapshot) -> list[str]:
    """Return each tag as often as it was committed."""
    return [update.key for update in snapshot.updates() for _ in range(update.diff)]


def work(step: Step, location: str, environment: dict[str, str], folder: Path, name: str) -> None:
    """Repeat a step, through the errors that faults may cause, for as long as the runner lives."""
    for variable in [variable for variable in os.environ if variable.startswith("AWS_")]:
        del os.environ[variable]  # The user's own could send requests elsewhere.
    os.environ.update(environment)
    for logger in ("persist", "index"):
        logging.getLogger(logger).setLevel(logging.ERROR)  # An outage makes upkeep warn.
    journal, runner = Journal(folder, name), multiprocessing.parent_process()
    store: Store | None = None
    for number in itertools.count():
        if runner is None or not runner.is_alive():
            return
        try:
            with suppress(StorageError, ExpiredError):
                store = store or index.open(location, create=False, read_only=step is read).store
                step(store, journal, f"{name}:{number}")
        except Exception:
            journal.add(Record("error", f"{name}: {traceback.format_exc()}"))
            return


@cache
def _streams(store: Store) -> list[persist.Stream]:
    """Look the streams up only once, since that also catches up with the log."""
    return [store.stream(name) for name in (LEFT, RIGHT, TURNS)]


@cache
def _writers(store: Store) -> dict[str, index.Writer]:
    return {name: index.Database(store).table(name).writer() for name in (TABLE, SINGLE_ROWS)}


def _commit(journal: Journal, tag: str) -> AbstractContextManager[None]:
    journal.add(Record("begun", tag))
    return _outcome(journal, tag)


@contextmanager
def _outcome(journal: Journal, tag: str) -> Iterator[None]:
    try:
        yield
    except CommitUnknownError:
        journal.add(Record("unknown", tag))
    except (RejectedError, ExpiredError, StorageError):
        journal.add(Record("refused", tag))
