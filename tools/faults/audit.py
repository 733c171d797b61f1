"""Holding what the workers were told against what the store holds."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

from index import Database, InputError
from persist.blob import Backend
from persist.log.objects import HEAD, snapshot_key
from persist.state.meta import parts_of
from tools.faults.alerts import WATCHED, check_alerts
from tools.faults.journal import Record
from tools.faults.logs import Logs
from tools.faults.workers import (
    FROM_FILES,
    FROM_LOGS,
    HOT,
    LEFT,
    RIGHT,
    ROWS_IN_A_FILE,
    SINGLE_ROWS,
    TABLE,
    TURNS,
    load_new_files,
    tags_in,
)


def audit(
    database: Database, blob: Backend, records: list[Record], inbox: Path, logs: Logs
) -> Iterator[str]:
    """Yield each broken promise."""
    yield from (record.tag for record in records if record.kind == "error")
    yield from database.verify()
    by_table = defaultdict(list)
    for record in records:
        by_table[table_of(record)].append(record)
    yield from _check_table(database, by_table[TABLE])
    yield from check_commits(by_table[SINGLE_ROWS], _tags_of(database, SINGLE_ROWS))
    yield from _check_inbox(database, by_table[FROM_FILES], inbox)
    yield from _check_logs(database, logs)
    yield from check_alerts(database)
    store, records = database.store, by_table[None]
    left, right = (tags_in(store.stream(name).snapshot()) for name in (LEFT, RIGHT))
    yield from _any("half committed", set(left) ^ set(right))
    yield from check_commits(records, left)
    yield from check_reads(records, left)

    turns = store.stream(TURNS).snapshot()
    if sorted(update.time for update in turns.updates()) != list(range(turns.seal)):
        yield "expect= let two commits take one turn, or a turn is lost"

    store.gc(timedelta(0))
    needed = {HEAD, snapshot_key(store.meta.seqno), *(part.key for part in parts_of(store.meta))}
    yield from _any("left by gc", {key for key, _ in blob.list()} - needed)


def step_of(record: Record) -> str:
    return record.tag.partition("-")[0]


def table_of(record: Record) -> str | None:
    """Return the table that a record's commit goes to, or None if it goes to the streams."""
    if step_of(record) == "add_rows":
        return record.tag.rpartition(":")[2]
    tables = {"append": TABLE, "upsert": TABLE, "load_files": FROM_FILES, "load_logs": FROM_LOGS}
    tables |= {"detect": WATCHED, "forward": WATCHED}
    return tables.get(step_of(record))


def _tags_of(database: Database, table: str) -> list[str]:
    return database.table(table).scan(columns=["tag"]).read_all()["tag"].to_pylist()


def _check_inbox(database: Database, records: list[Record], inbox: Path) -> Iterator[str]:
    acknowledged = {record.tag for record in records if record.kind == "acknowledged"}
    yield from check_files(acknowledged, _tags_of(database, FROM_FILES))
    # One more job must take exactly the files that killed jobs have left.
    if delivered := {file.stem for file in inbox.iterdir()}:
        load_new_files(database.store, inbox)
        yield from check_files(delivered, _tags_of(database, FROM_FILES))


def _check_logs(database: Database, logs: Logs) -> Iterator[str]:
    """One more job must take all but the bad files, and another those, once they are mended."""
    for _ in range(2):
        failed = set()
        try:
            load_new_files(database.store, logs.folder, FROM_LOGS)
        except InputError as error:
            failed = {path for path in logs.folder.iterdir() if f"{path}," in str(error)}
            if len(failed) != str(error).count("\n"):
                yield f"a good log failed: {error}"
        yield from _any("bad, and not named", {path.name for path in logs.bad.keys() - failed})
        yield from check_lines(logs.tags, _tags_of(database, FROM_LOGS))
        while logs.bad:
            logs.mend()


def check_lines(written: list[str], tags: list[str]) -> Iterator[str]:
    yield from _any("lines lost", set(written) - set(tags))
    yield from _any("lines loaded twice", {tag for tag, n in Counter(tags).items() if n > 1})
    yield from _any("half lines, or lines of bad files", set(tags) - set(written))


def check_files(expected: set[str], tags: list[str]) -> Iterator[str]:
    """Each expected file is there, and each file that is there has all its rows, once."""
    counts = Counter(tags)
    yield from _any("files lost", expected - counts.keys())
    yield from _any("files loaded twice", {t for t, n in counts.items() if n > ROWS_IN_A_FILE})
    yield from _any("files half loaded", {t for t, n in counts.items() if n < ROWS_IN_A_FILE})


def _check_table(database: Database, records: list[Record]) -> Iterator[str]:
    rows = database.table(TABLE).scan().read_all().to_pylist()
    tags = [row["tag"] for row in rows if row["key"] != HOT]
    yield from check_commits(records, tags)
    last = ["", *(tag for tag in tags if tag.startswith("upsert-"))][-1]
    if (hot := [row["tag"] for row in rows if row["key"] == HOT]) != [last]:
        yield f"the key that every upsert replaces has the rows {hot}, not that of {last}"


def check_commits(records: list[Record], final: list[str]) -> Iterator[str]:
    def tags(kind: str) -> set[str]:
        return {record.tag for record in records if record.kind == kind}

    yield from _any("acknowledged, and lost", tags("acknowledged") - set(final))
    yield from _any("refused, and committed", tags("refused") & set(final))
    yield from _any("committed, and never asked for", set(final) - tags("begun"))
    yield from _any("committed twice", {tag for tag, n in Counter(final).items() if n > 1})


def check_reads(records: list[Record], final: list[str]) -> Iterator[str]:
    """Each read is the commits up to its seqno, and has all that were acknowledged before it."""
    commits = [record for record in records if record.kind == "acknowledged"]
    reads = sorted((record for record in records if record.kind == "read"), key=lambda r: r.seqno)
    for read in reads:
        seen, where = set(read.tags), f"the read at {read.seqno}"
        if len(seen) != len(read.tags):
            yield f"{where} saw a commit twice"
        wrong = {c.tag for c in commits if (c.tag in seen) != (c.seqno <= read.seqno)}
        yield from _any(f"wrong in {where}", wrong)
        yield from _any(f"too new for {where}", {c.tag for c in commits if _missed(read, c)})
    for earlier, later in pairwise([*(read.tags for read in reads), final]):
        yield from _any("read, and gone later", set(earlier) - set(later))


def _missed(read: Record, commit: Record) -> bool:
    return commit.time < read.time and commit.seqno > read.seqno


def _any(problem: str, offenders: set[str]) -> Iterator[str]:
    if offenders:
        yield f"{problem}: {len(offenders)}, such as {min(offenders)}"
