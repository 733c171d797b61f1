"""Loading data into a new or an existing table: read, give ids, stage, check keys, commit."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, get_args

import pyarrow as pa

from index import input as inputs
from index.errors import InputError
from index.format.version import NOT_CREATED, TableVersion
from index.query.matcher import MatcherFor
from index.values import NeedsText, is_number
from index.write import parallel
from index.write import staged_rows as rereading
from index.write.commit import BeginAgainError, Outcome, Upkeep, commit
from index.write.joined import join_rows
from index.write.names import note_returning_columns
from index.write.receipts import receipt_of, receipt_version
from index.write.replacement import check_replacement
from index.write.reserving import Reserve, reserve, reserving
from index.write.row_change import RowChange
from index.write.schema import Draft
from index.write.staging import NewRows, OnConflict, check_repeats, stage_rows, staged_rows
from index.write.type_checks import WideningError
from persist import Transaction

if TYPE_CHECKING:
    from index.write.feeds.loaded import Loaded

_log = logging.getLogger("index")

Progress = Callable[[float], None] | None


@dataclass(frozen=True, slots=True)
class Load:
    """Data, and how to load it."""

    data: object
    upkeep: Upkeep
    on_conflict: OnConflict = "error"
    idempotency_key: str | None = None
    executor: Executor | None = None
    progress: Progress = None
    replaces: MatcherFor | None = None  # Finds the rows to delete with it.
    detail: str = ""  # For the commit's record in the history.
    tx: Transaction | None = None  # If given, the load only joins it, and reports no edit.
    reserve: Reserve = reserve

    def __post_init__(self) -> None:
        check_progress(self.progress)
        receipt_of(self.idempotency_key)
        if self.on_conflict not in get_args(OnConflict):
            raise InputError(
                f"on_conflict must be 'error', 'ignore' or 'replace', not {self.on_conflict!r}"
            )


def check_progress(progress: object) -> None:
    if not (progress is None or callable(progress)):
        raise InputError(f"progress must be a function or None, not {progress!r}")


def source_for(version: TableVersion, data: object) -> inputs.Source:
    """Prepare to read data with what a table remembers: its options, and its columns."""
    manifest = version.manifest
    return _for_columns(version, inputs.prepare(data, manifest.options, strict=manifest.strict))


def _for_columns(version: TableVersion, source: inputs.Source) -> inputs.Source:
    manifest = version.manifest
    named = {*manifest.named, *manifest.former_types, manifest.key_name} - {None}
    numbers = (name for name, own in manifest.former_types.items() if any(map(is_number, own)))
    source = source.with_settings(named=frozenset(named), once_numbers=frozenset(numbers))
    return replace(source, stored_texts=partial(rereading.newest_values, version))


def load(version: TableVersion, request: Load, guessed: bool = False) -> Outcome:
    """Commit a load, and do the upkeep that is then due.

    `guessed` says that the caller has not polled for the newest version, to save a round trip. If
    the commit then finds that the table was altered, the load begins again.
    """
    manifest, receipt = version.manifest, receipt_of(request.idempotency_key)
    if request.on_conflict != "error" and manifest.key_name is None:
        verb = "upsert on" if request.on_conflict == "replace" else "conflict on"
        raise InputError(f"the table {version.name!r} has no key, so there is nothing to {verb}")
    if receipt and (earlier := receipt_version(version, receipt)) is not None:
        if not guessed:
            return Outcome(version, earlier, None)
        return load(version.at(version.handle.current()), request)  # A restore may have undone it.
    source = source_for(version, request.data)
    if request.replaces is not None and version.streams.id != NOT_CREATED:
        request.replaces(version)  # A bad filter is refused before any data is read.
    # Workers cannot read pipes. `Source.pieces` says so, before anything is copied.
    with nullcontext(source) if request.executor else source.with_pipes_copied() as source:
        if request.on_conflict == "replace":
            source = source.with_settings(replacing_key=manifest.key_name)
        # A transaction fills the ids only later.
        with nullcontext(reserve) if request.tx else reserving(version) as own:
            landed = _land(version, replace(request, reserve=own), source, guessed)
    if landed is None:
        return load(version.at(version.handle.last_seen()), request, guessed)
    return landed._replace(version=request.upkeep(landed.version, landed.edit))


def _land(
    version: TableVersion, request: Load, source: inputs.Source, guessed: bool
) -> Outcome | None:
    """Stage and commit, and do so again for as long as other commits make the rows unusable.

    None means that the version was wrongly guessed.
    """
    while True:
        try:
            if source.files or source.new_only:
                return _land_files(version, request, source)
            rows = _staged(version, request, source)
            return _commit(version, request, source, rows, guessed)
        except BeginAgainError as error:
            _log.info("a load of %r begins again: %s", version.name, error)
            if guessed:
                return None
        except WideningError as error:
            if not source.may_mix(error.column):
                raise
            source = replace(source, mixed=source.mixed | {error.column})
        version = version.at(version.handle.last_seen())
        if not source.repeatable:
            source = source_for(version, rereading.batches_of(version, rows))
        source = _for_columns(version, source.listed_again())


def _land_files(version: TableVersion, request: Load, source: inputs.Source) -> Outcome:
    # These bring in every reader of files, which a load from memory has no use for.
    from index.write.feeds.landing import land_files
    from index.write.feeds.selection import Selector

    def commit_rows(source: inputs.Source, rows: NewRows, loaded: "Loaded", whole: bool) -> Outcome:
        # A load that is repeated with its key must try the files again that failed.
        own = request if whole else replace(request, idempotency_key=None)
        return _commit(version, own, source, rows, False, loaded)

    on_workers = partial(parallel.executor_for, request.executor)
    selector = Selector(version, source, request.replaces is not None, on_workers)
    stage = partial(_staged, version, request)
    return land_files(selector, request.on_conflict == "error", stage, commit_rows, request.upkeep)


def _commit(
    version: TableVersion,
    request: Load,
    source: inputs.Source,
    rows: NewRows,
    guessed: bool,
    loaded: "Loaded | None" = None,
) -> Outcome:
    check_repeats(rows, request.on_conflict)
    if request.replaces is not None:
        check_replacement(version, rows, request.replaces)
    change_of = partial(_change, version, request, source, guessed, loaded)
    if request.tx is None:
        change = change_of(rows)
        outcome = commit(version.at(version.handle.last_seen()), change.prepare)
        outcome = outcome._replace(seqno=change.replay or outcome.seqno)
    else:
        again = partial(_again, request)
        join_rows(
            request.tx, version, rows, lambda own: change_of(own).prepare, again, request.upkeep
        )
        outcome = Outcome(version, version.meta.seqno, None)
    if (outcome.edit or request.tx) and rows.draft is not rows.base:
        note_returning_columns(rows.base, rows.draft.by_name)
    return outcome


def _change(
    version: TableVersion,
    request: Load,
    source: inputs.Source,
    guessed: bool,
    loaded: "Loaded | None",
    rows: NewRows,
) -> RowChange:
    return RowChange(
        _action(version, request),
        replace(rows, copies=loaded.copies) if loaded else rows,
        request.on_conflict,
        None if version.streams.id == NOT_CREATED else request.replaces,
        receipt_of(request.idempotency_key),
        loaded,
        source.options,
        request.detail,
        guard=partial(_check_unaltered, version) if guessed else None,
    )


def _again(request: Load, version: TableVersion, rows: NewRows) -> NewRows:
    """Stage rows again from where they are staged, since their data may be gone or changed."""
    source = source_for(version, rereading.batches_of(version, rows))
    return _staged(version, replace(request, executor=None, progress=None), source)


def _staged(version: TableVersion, request: Load, source: inputs.Source) -> NewRows:
    creating, declared = version.streams.id == NOT_CREATED, isinstance(request.data, pa.Schema)
    draft = Draft(version.name, version.manifest, version.tally, creating, declared=declared)
    try:
        if (executor := parallel.executor_for(request.executor, source.entries)) is None:
            batches = source.batches(version.manifest.types, request.progress)
            rows = stage_rows(version, draft, batches, request.on_conflict, request.reserve)
        else:
            staged = parallel.stage_files(
                version, draft, source, executor, request.progress, request.reserve
            )
            rows = staged_rows(version, draft.manifest, staged, request.on_conflict)
    except NeedsText as error:
        raise draft.explained(error, error.column or "") from None
    return rows


def _action(version: TableVersion, request: Load) -> str:
    if version.streams.id == NOT_CREATED:
        return "create"
    if request.replaces is not None:
        return "replace"
    return "upsert" if request.on_conflict == "replace" else "append"


def _check_unaltered(guess: TableVersion, met: TableVersion) -> None:
    if met.tally.alters != guess.tally.alters or met.manifest.options != guess.manifest.options:
        raise BeginAgainError("the table was altered")
