"""`sql`: one DuckDB query over the tables of a store."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any

import pyarrow as pa

from index import Database, QueryError, Table
from index.cli.arguments import (
    AsOf,
    FormatFlag,
    OutputFile,
    Parameters,
    StorePath,
    Unguarded,
    Vertical,
    fixed_at,
    format_of,
    open_to_read,
    params_of,
)
from index.cli.errors import CommandError
from index.cli.output.formats import write_rows
from index.cli.output.streams import destination, note
from index.cli.signatures import Argument
from index.cli.sql_paths import NOT_CODE, DottedPaths

_WaitFor = Callable[[Callable[[], Any]], Any]

_BATCH_ROWS = 65_536
_MOST_ERROR_LINES, _MOST_ERROR_WIDTH = 5, 300
_PIVOTS = re.compile(r"\s*(PIVOT|SELECT|FROM)\b", re.IGNORECASE)  # DuckDB runs these in two steps.
_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
# A column of JSON text may hold plain strings too. As in a filter, a path into those is null.
_LENIENT_JSON = 'CREATE TEMP MACRO "->>"(j, path) AS system.main."->>"(TRY_CAST(j AS JSON), path)'
_ONLY_IN_FILTERS = "works only in the filters of query, count, aggregate and the like. In sql, use"
# What to say in place of DuckDB's own message, when that matches the pattern.
_REPLACEMENTS = {
    r'Function with name "?search\b': f"search() {_ONLY_IN_FILTERS} message ILIKE '%word%'",
    r'Function with name "?<<=|(?i:type with name "?inet\b)': (
        f"<<= {_ONLY_IN_FILTERS} ip LIKE '10.%' or regexp_matches"
    ),
}
# What to add to DuckDB's own message.
_ADVICE = {
    r"Conversion Error: .*cast .* \w+\[\]": (
        "A path through a list gives a list. To test it, write list_contains(path, value)"
    ),
    r"'(list|array)_\w+\(VARCHAR,|UNNEST.* not VARCHAR": (
        "To read JSON text as a list, write column->>'$[*]', or column->>'$[*].field'"
    ),
    r"Malformed JSON": "column->>'$.field' gives null for text that is not JSON",
}
# Text, quoted names, comments and casts are matched too, so that a colon in them is passed over.
_PLACEHOLDER = re.compile(
    rf'{NOT_CODE}|"[^"]*"|::|(?P<listed>\b(?i:IN)\s*)?[:$](?P<name>\w+)', re.DOTALL
)


def sql(
    store: StorePath,
    statement: Annotated[str, Argument(metavar="QUERY", help="One SELECT, in DuckDB's SQL.")],
    as_of: AsOf = None,
    param: Parameters = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
    vertical: Vertical = False,
) -> None:
    """Run a query in DuckDB, over every table of one version.

    It can only read, and it sees no other files. Its time zone is UTC. Needs the extra `sql`.

    Example:
      bitstrata sql data "SELECT host, median(ms) FROM events GROUP BY ALL"
    """
    format = format_of(format, output, vertical)
    text, values = _with_parameters(statement, params_of(param, None))
    with open_to_read(store) as database:
        fixed = fixed_at(database, as_of)
        with _connection() as connection, destination(output) as sink:
            _check_only_reads(connection, text)
            paths = DottedPaths(connection, _register(connection, fixed, text), text)
            for name in paths.seen_as_text():
                note(
                    f"note: {name} has numbers among other values, so SQL sees them all as text. "
                    f"To compare or order its numbers, write TRY_CAST({name} AS DOUBLE)"
                )
            with _as_written(paths), _interruptible(connection) as wait_for:
                reader = wait_for(partial(_execute, connection, paths, values))
                schema = pa.schema([f.with_name(paths.name_of(f.name)) for f in reader.schema])
                batches = (each.rename_columns(schema.names) for each in _batches(reader, wait_for))
                write_rows(sink, format, schema, batches, not unguarded, vertical)


@contextmanager
def _connection() -> Iterator[Any]:
    try:
        import duckdb
    except ImportError:
        raise CommandError("sql needs DuckDB: pip install 'bitstrata[sql]'") from None

    # Without a folder of its own, a large sort would spill into the working folder.
    with tempfile.TemporaryDirectory(prefix="bitstrata-") as spill:
        try:
            with duckdb.connect(config={**_SETTINGS, "temp_directory": spill}) as connection:
                connection.execute(
                    "SET TimeZone = 'UTC'; SET enable_progress_bar = false; "
                    "SET enable_external_access = false; SET lock_configuration = true"
                )
                connection.execute(_LENIENT_JSON)
                yield connection
        except duckdb.Error as error:
            raise _shortened(error) from None


@contextmanager
def _as_written(paths: DottedPaths) -> Iterator[None]:
    """Let errors show the query's own paths, without a pointer that would then be out of place."""
    import duckdb

    try:
        yield
    except (duckdb.Error, QueryError) as error:
        if (message := paths.restored(str(error))) == str(error):
            raise
        shown = QueryError(re.sub(r"\n *\^+", "", message))
        raise _shortened(shown) if isinstance(error, duckdb.Error) else shown from None


@contextmanager
def _interruptible(connection: Any) -> Iterator[_WaitFor]:
    """Give a function that runs work on another thread, since DuckDB would not notice Ctrl-C."""
    with ThreadPoolExecutor(1) as thread:
        try:
            yield lambda work: thread.submit(work).result()
        except BaseException:
            connection.interrupt()
            raise


def _check_only_reads(connection: Any, text: str) -> None:
    # A PIVOT comes with statements of DuckDB's own making, which have no text.
    statements = connection.extract_statements(text)
    written = [each for each in statements[:-1] if each.query.strip()] + statements[-1:]
    if len(written) != 1:
        raise CommandError(f"sql takes one statement, not {len(written)}")
    kind = written[0].type.name
    if kind == "EXPLAIN" and (found := re.match(r"(?is)\s*EXPLAIN\s+(?:ANALYZE\s+)?(.+)", text)):
        _check_only_reads(connection, found[1])
    elif kind != "SELECT" and not (kind == "MULTI" and _PIVOTS.match(text)):
        raise CommandError(
            f"sql only reads, so it takes SELECT and not {kind}. To write a file, add -o FILE. "
            "To change a table, use load, update, delete or alter"
        )


def _register(connection: Any, database: Database, text: str) -> dict[str, Table]:
    names, tables = database.tables(), {}
    alike = Counter(name.lower() for name in names)
    for name in names:
        if alike[name.lower()] == 1:
            if len((table := database.table(name)).schema):  # DuckDB has no table without columns.
                connection.register(name, table.to_dataset())
                tables[name] = table
        elif re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", text):
            raise CommandError(
                f"DuckDB cannot tell {name!r} from a table whose name differs only in letter case. "
                "Rename one with alter --rename-to"
            )
    return tables


def _with_parameters(
    text: str, params: Mapping[str, str | list[str]]
) -> tuple[str, dict[str, str]]:
    """Turn each `:name` or `$name` that has a value into parameters of DuckDB's."""
    values: dict[str, str] = {}

    def placeholder(found: re.Match[str]) -> str:
        if (given := params.get(found["name"])) is None:
            return found[0]
        marks = []
        for value in [given] if isinstance(given, str) else given:
            name = f"{found['name']}_{len(values)}"
            marks.append(f"${name}")
            values[name] = value
        listed = ", ".join(marks)
        return f"IN ({listed})" if found["listed"] else listed

    return _PLACEHOLDER.sub(placeholder, text), values


def _execute(connection: Any, paths: DottedPaths, values: dict[str, str]) -> pa.RecordBatchReader:
    import duckdb

    try:
        result = connection.sql(paths.rewritten(all=False), params=values or None)
    except duckdb.BinderException:
        result = connection.sql(paths.rewritten(all=True), params=values or None)
    # Older releases of DuckDB have the method under the second name.
    stream = getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader
    return stream(_BATCH_ROWS)


def _batches(reader: pa.RecordBatchReader, wait_for: _WaitFor) -> Iterator[pa.RecordBatch]:
    try:
        while (batch := wait_for(partial(next, reader, None))) is not None:
            yield batch
    except (OSError, pa.ArrowException) as error:  # DuckDB's errors come through Arrow as these.
        raise _shortened(error) from None


def _shortened(error: Exception) -> QueryError:
    """Keep DuckDB's message and its pointer, without Python's traceback or lists of candidates."""
    message = re.split(r"\n\s*At:\n|\.? ?Detail: Python exception", str(error))[0]
    for pattern, replacement in _REPLACEMENTS.items():
        if re.search(pattern, message):
            return QueryError(replacement)
    advice = [text for pattern, text in _ADVICE.items() if re.search(pattern, message)]
    lines = [line for line in message.split("\n") if line.strip() and line[0] != "\t"]
    lines = [line[:_MOST_ERROR_WIDTH] for line in lines[:_MOST_ERROR_LINES]]
    return QueryError("\n".join(lines + advice))
