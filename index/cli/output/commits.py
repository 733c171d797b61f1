"""A table's commits, as reports give them."""

from dataclasses import asdict
from typing import Any

from index import Commit
from index.cli.output.amounts import rows_changed, some_of, time_text
from index.cli.output.streams import say_report

_FILES_NAMED = 2


def commit_report(commit: Commit) -> dict[str, Any]:
    return {**asdict(commit), "time": time_text(commit.time)}


def origin_of(commit: Commit) -> str:
    """The first of the files that a commit loaded."""
    return some_of(commit.files, _FILES_NAMED)


def say_change(
    as_json: bool,
    table: str,
    version: int,
    added: int | None,
    deleted: int | None,
    said: str = "",
    **more: object,
) -> None:
    """Say what a command did to a table's rows, in the words `said` if there are any."""
    otherwise = "committed" if added is None else "no rows changed"
    said = said or rows_changed(added or 0, deleted or 0) or otherwise
    report = {"table": table, "version": version, "added": added, "deleted": deleted, **more}
    say_report(as_json, report, f"{table}: {said} (version {version})")
