"""A load of files from start to end. In a feed, the files that fail do not hold the others back."""

from collections.abc import Callable

from index.errors import FailedFilesError
from index.format.version import NOT_CREATED
from index.input import Source
from index.input.fingerprints import is_about_one_file
from index.notes import note
from index.write.commit import Outcome, Upkeep, commit
from index.write.feeds.loaded import Loaded
from index.write.feeds.selection import Selection, Selector
from index.write.feeds.trials import Trials
from index.write.staging import NewRows

# Commits staged rows. Its last argument says that no file has failed.
CommitRows = Callable[[Source, NewRows, Loaded, bool], Outcome]


def land_files(
    selector: Selector,
    unique: bool,
    stage: Callable[[Source], NewRows],
    commit_rows: CommitRows,
    upkeep: Upkeep,
) -> Outcome:
    """`unique` says that a row whose key is taken is an error."""
    selector.convert_records()
    version, files = selector.version, selector.files
    while True:
        selection = selector.select()
        if not selection.entries and (version.streams.id != NOT_CREATED or files.failures):
            landed = _without_rows(selector, selection)
            break
        source = selector.source.only(selection.entries)
        try:
            rows = stage(source)
            loaded = Loaded(version, selection, source.counts)
            landed = commit_rows(source, rows, loaded, not files.failures)
            break
        except Exception as error:
            if not (files.partial and is_about_one_file(error)):
                raise
            left_out = len(files.left_out)
            files.leave_out_moved()
            if len(files.left_out) == left_out:
                for name, cause in Trials(version, source, selection, unique).failures():
                    files.leave_out(name, cause)
            if len(files.left_out) == left_out:
                raise
    for text in selection.notes:
        note(text)
    if files.failures:
        upkeep(landed.version, landed.edit)
        raise FailedFilesError(*files.failures, _summary(len(files.failures), landed))
    return landed


def _without_rows(selector: Selector, selection: Selection) -> Outcome:
    version = selector.version
    if not selection.records or version.streams.id == NOT_CREATED:
        return Outcome(version, version.meta.seqno, None)
    return commit(version, Loaded(version, selection).prepare_alone)


def _summary(count: int, landed: Outcome) -> str:
    summary = "1 file failed, and is" if count == 1 else f"{count:,} files failed, and are"
    summary += " left for a later load"
    if landed.edit and (record := landed.edit.record):
        rows = "1 row" if record.added == 1 else f"{record.added:,} rows"
        summary += f". The others added {rows} (version {landed.seqno})"
    return summary
