"""`load`: files into a new or an existing table."""

import json
from typing import Annotated, Literal

from click import BadParameter

import index
from index import Files, InputError, LoadReport
from index.cli.arguments import (
    AsJson,
    Parameters,
    StorePath,
    TableName,
    names_of,
    open_to_read,
    pairs_of,
    params_of,
)
from index.cli.errors import CommandError
from index.cli.executors import workers, workers_if_large
from index.cli.load_target import LoadTarget, NothingToLoadError
from index.cli.output.amounts import some_of
from index.cli.output.commits import say_change
from index.cli.output.formats import Format, write_table
from index.cli.output.grid import say_grid
from index.cli.output.notes import progress_bar
from index.cli.output.streams import say, standard_output
from index.cli.signatures import Argument, Option
from index.input import check_options, is_piped
from index.notes import note
from index.render.values import json_array
from persist import NotFoundError

Several = list[str] | None


def load(
    store: StorePath,
    table: TableName,
    paths: Annotated[
        list[str],
        Argument(
            metavar="FILE...", help="Files, folders, globs or s3:// URLs; - is standard input."
        ),
    ],
    index: Annotated[
        Several, Option("--index", metavar="A,B", help="Columns to index. Default: all.")
    ] = None,
    search: Annotated[
        Several, Option("--search", metavar="A,B", help="Text columns that get a search index.")
    ] = None,
    key: Annotated[str | None, Option("--key", metavar="A", help="A unique column.")] = None,
    time: Annotated[
        str | None, Option("--time", metavar="PATH", help="The events' time. Default: detected.")
    ] = None,
    upsert: Annotated[bool, Option("--upsert", help="Replace rows with the same key.")] = False,
    on_conflict: Annotated[
        Literal["error", "ignore", "replace"] | None,
        Option(help="For a row whose key is taken. Default: error."),
    ] = None,
    replace_where: Annotated[
        str | None, Option(metavar="WHERE", help="Delete these rows in the same commit.")
    ] = None,
    param: Parameters = None,
    new_only: Annotated[
        bool, Option("--new-only", help="Load only the files and lines that are new.")
    ] = False,
    idempotency_key: Annotated[
        str | None, Option(metavar="TEXT", help="Do nothing if a load has used this text.")
    ] = None,
    types: Annotated[
        Several, Option("--type", metavar="A=TYPE", help="A column's type. Repeatable.")
    ] = None,
    null: Annotated[
        Several, Option("--null", metavar="TEXT", help="A spelling of null. Repeatable.")
    ] = None,
    format: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="If it is not to be recognised: csv, json, combined, syslog, lines and others.",
        ),
    ] = None,
    pattern: Annotated[
        str | None, Option(metavar="RE", help="For each line of a log. Named groups are columns.")
    ] = None,
    time_format: Annotated[
        Several, Option(metavar="A=FORMAT", help="Such as 'ts=%d %b %Y %H:%M'. Repeatable.")
    ] = None,
    quote: Annotated[str | None, Option(metavar="C", help="One character, or none.")] = None,
    escape: Annotated[str | None, Option(metavar="C", help="One character, or none.")] = None,
    delimiter: Annotated[str | None, Option(metavar="C", help="One character, or tab.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Such as cp1251.")] = None,
    date_order: Annotated[str | None, Option(metavar="ORDER", help="dmy, mdy or ymd.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="'.' or ','.")] = None,
    header_line: Annotated[
        int | None, Option(metavar="N", help="The line with the column names; 0 for none.")
    ] = None,
    flatten: Annotated[
        Several,
        Option(metavar="A,B", help="JSON objects whose fields become columns, such as a.name."),
    ] = None,
    filename: Annotated[
        str | None, Option(metavar="COL", help="Add a column with each row's file.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Leave out rows that cannot be read, with a note.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only show the columns, types, notes and a few rows.")
    ] = False,
    stream: Annotated[
        bool, Option("--stream", help="Commit the lines of a pipe as they arrive.")
    ] = False,
    jobs: Annotated[
        int | None,
        Option("--jobs", min=1, metavar="N", help="Use N processes. A large load has one a core."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Build on this Dask cluster.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Load files into a table, in one commit.

    The store and the table are made if they are new. CSV, TSV, JSON, JSON Lines, Parquet and
    logs are read, compressed or not. How to read them is detected, unless a flag says. A table
    remembers those flags for its later loads.

    Examples:
      bitstrata load data events events.csv --index user,type --null NA
      bitstrata load s3://bucket/audit users 'users/*.jsonl.gz' --key id --upsert
      bitstrata load s3://bucket/audit trail s3://logs/AWSLogs/ --new-only
      tail -f access.log | bitstrata load data web - --stream
    """
    if jobs is not None and scheduler is not None:
        raise BadParameter("give either --jobs or --scheduler")
    files = Files(
        paths,
        format=format,
        types=dict(pairs_of("--type", types)),
        null=null,
        delimiter=delimiter,
        encoding=encoding,
        date_order=date_order,
        decimal=decimal,
        header_line=header_line,
        flatten=names_of("--flatten", flatten),
        pattern=pattern,
        time_format=dict(pairs_of("--time-format", time_format)),
        quote=quote,
        escape=escape,
        filename=filename,
        skip_bad_rows=skip_bad_rows,
        new_only=new_only,
    )
    if upsert and on_conflict not in (None, "replace"):
        raise BadParameter("give either --upsert or --on-conflict")
    if replace_where is not None and not replace_where.strip():
        raise BadParameter("the filter is empty. To replace every row, give TRUE")
    target = LoadTarget(
        table,
        names_of("--index", index),
        names_of("--search", search),
        key,
        time,
        "replace" if upsert else on_conflict or "error",
        replace_where,
        params_of(param, replace_where),
        idempotency_key,
    )
    parallel = scheduler is not None or (jobs or 1) > 1
    _check(target, files, parallel)
    if stream:
        from index.cli.load_stream import load_stream

        if dry_run or parallel or replace_where or idempotency_key is not None:
            raise BadParameter(
                "--stream makes many commits, so it goes with none of --dry-run, --jobs, "
                "--scheduler, --replace-where and --idempotency-key"
            )
        load_stream(store, target, files, as_json)
    elif dry_run:
        _preview(store, target, files, as_json)
    else:
        is_chosen = jobs is not None or scheduler is not None or is_piped(files)
        pool = workers(jobs or 1, scheduler) if is_chosen else workers_if_large()
        try:
            with pool as executor, target.open(store, files) as database:
                with progress_bar("Loading") as progress:
                    report = target.load(database, files, executor, progress)
                _say_report(report, table, new_only, as_json)
        except NothingToLoadError:
            note(f"no data file is at {some_of(paths, 3)}, so the store was not made")
            _say_report(LoadReport(0, "unchanged"), table, new_only, as_json)


def _check(target: LoadTarget, files: Files, parallel: bool) -> None:
    """Refuse what is plainly wrong before a store is made for it."""
    try:
        check_options(files)
    except InputError as error:
        raise BadParameter(str(error)) from None
    if not target.name:
        raise CommandError("a table's name must not be empty")
    if parallel and is_piped(files):
        raise BadParameter("other processes cannot read a pipe. Save the data to a file")
    if files.new_only and is_piped(files):
        raise BadParameter("--new-only tells files apart by name, which a pipe does not have")


def _say_report(report: LoadReport, table: str, new_only: bool, as_json: bool) -> None:
    said = ""
    if report.outcome == "repeated":
        said = "no rows changed, as an earlier load has already used this idempotency key"
    elif report.outcome == "unchanged" and new_only:
        said = "nothing new to load"
    amounts = report.version, report.added, report.deleted
    say_change(as_json, table, *amounts, said, outcome=report.outcome)


def _preview(store: str, target: LoadTarget, files: Files, as_json: bool) -> None:
    try:
        database = open_to_read(store)
        database.tables()
    except NotFoundError:
        database = index.open("memory://")
    with database:
        exists = target.check(database)
        if exists and target.replace_where:
            database.table(target.name).explain(target.replace_where, target.params)
        rows = database.preview(target.name, files)
    if not exists and len(rows):  # Making an empty table finds the flags that name no column.
        with index.open("memory://") as scratch:
            target.load(scratch, rows.schema)
    types = {field.name: str(field.type) for field in rows.schema}
    if as_json:
        report = json.dumps({"table": target.name, "dry_run": True, "columns": types})
        say(f'{report[:-1]}, "rows": {json_array(rows)}}}')
        return
    if len(rows) or types:
        say_grid(("column", "type"), list(types.items()))
        say("")
        write_table(standard_output(), Format.TABLE, rows, guard=False)
        say("")
    found = "nothing new to load. " if files.new_only and not len(rows) else ""
    say(f"{target.name}: {found or 'a dry run. '}Nothing was committed")
