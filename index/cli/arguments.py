"""The arguments and flags that commands share, and how their text becomes values."""

import re
from collections.abc import Iterable
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from click import BadParameter

import index
from index import Database, QueryError
from index.cli.output.formats import Format
from index.cli.signatures import Argument, Option
from index.filters.tokens import tokenize
from index.render.versions import read_version
from persist.bulk import Version

VERSION_HELP = "a pin, a version number, or an ISO date or time (UTC unless it says otherwise)"

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_EXTENSIONS = {
    "": Format.TABLE,
    ".txt": Format.TABLE,
    ".csv": Format.CSV,
    ".json": Format.JSONL,
    ".jsonl": Format.JSONL,
    ".ndjson": Format.JSONL,
    ".parquet": Format.PARQUET,
}


def filter_of(text: str) -> str | None:
    """A blank filter is none."""
    return text.removeprefix(" ") if text.strip() else None


def open_to_read(store: str) -> Database:
    return index.open(store, create=False, read_only=True)


def open_to_write(store: str) -> Database:
    return index.open(store, create=False)


def fixed_at(database: Database, version: Version | None) -> Database:
    """Return all the tables at one version, by default the one that the store was opened at."""
    store = database.store
    return Database(store.at(store.meta.seqno if version is None else version))


def names_of(flag: str, given: list[str] | None) -> list[str] | None:
    """Read a flag that may be repeated, and lists names with commas. Quotes protect a comma."""
    if given is None:
        return None
    import csv

    try:
        rows = list(csv.reader(given, skipinitialspace=True))
    except csv.Error:
        raise BadParameter("expected names with commas between them", param_hint=flag) from None
    return [name.strip() for row in rows for name in row if name.strip()]


def columns_of(given: list[str] | None) -> list[str] | None:
    if (names := names_of("--columns", given)) == []:
        raise BadParameter("name at least one column", param_hint="--columns")
    return names


def pairs_of(flag: str, given: Iterable[str] | None) -> list[tuple[str, str]]:
    pairs = []
    for text in given or ():
        name, equals, value = text.partition("=")
        if not (name.strip() and equals):
            raise BadParameter(f"expected NAME=VALUE, not {text!r}", param_hint=flag)
        pairs.append((name.strip(), value))
    return pairs


def params_of(given: list[str] | None, where: str | None) -> dict[str, str | list[str]]:
    """A name is a list if it is repeated, or if the filter has it straight after IN."""
    values: dict[str, list[str]] = {}
    for name, value in pairs_of("--param", given):
        values.setdefault(name.removeprefix(":"), []).append(value)
    tokens = tokenize(where) if values and where else []
    listed = {token[1:] for before, token in pairwise(tokens) if before.upper() == "IN"}
    return {
        name: each if len(each) > 1 or name in listed else each[0] for name, each in values.items()
    }


def version_of(text: str, flag: str | None = None) -> Version:
    try:
        return read_version(text)
    except QueryError as error:
        raise BadParameter(str(error), param_hint=flag) from None


def duration_of(flag: str, text: str, bare_seconds: bool = False) -> timedelta:
    """Read `7d`, `1h30m` or `0`. Other numbers need a unit, unless `bare_seconds`."""
    part = r"([0-9]{1,8}(?:\.[0-9]*)?|\.[0-9]+)([smhdw])"
    spelled = text.strip().lower()
    if spelled == "0" or (bare_seconds and spelled[-1:].isdigit()):
        spelled += "s"
    if not re.fullmatch(f"(?:{part}){{1,5}}", spelled):
        raise BadParameter(
            f"expected a time such as 7d, 12h, 30m, 10s or 0, not {text!r}", param_hint=flag
        )
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, spelled))
    return timedelta(days=min(seconds / _SECONDS["d"], timedelta.max.days))


def seconds_of(timeout: str) -> float:
    return duration_of("--timeout", timeout, True).total_seconds()


def format_of(given: Format | None, output: str | None, vertical: bool = False) -> Format:
    extension = Path(output or "").suffix.lower()
    if given is None and extension not in _EXTENSIONS:
        raise BadParameter(f"{extension!r} names no format. Add --format", param_hint="--output")
    format = given or _EXTENSIONS[extension]
    if vertical and format is not Format.TABLE:
        raise BadParameter(f"it lays out a table, not {format}", param_hint="--vertical")
    return format


StorePath = Annotated[str, Argument(metavar="STORE", help="A folder, or s3://bucket/prefix.")]
TableName = Annotated[str, Argument(metavar="TABLE", help="The table's name.")]
Where = Annotated[
    str | None,
    Argument(metavar="[WHERE]", parser=filter_of, help="A SQL condition. Default: every row."),
]
Parameters = Annotated[
    list[str] | None,
    Option("--param", metavar="NAME=VALUE", help="The value of :NAME. Repeat a name for a list."),
]
AsOf = Annotated[
    Version | None,
    Option("--as-of", metavar="V", parser=version_of, help=f"Read at {VERSION_HELP}."),
]
Columns = Annotated[
    list[str] | None, Option("--columns", metavar="A,B", help="Only these columns or paths.")
]
FormatFlag = Annotated[
    Format | None,
    Option("--format", help="Default: by FILE's extension, else table."),
]
OutputFile = Annotated[
    str | None, Option("--output", "-o", metavar="FILE", help="Write here, whole or not at all.")
]
Unguarded = Annotated[
    bool,
    Option("--no-formula-guard", help="In CSV, put no ' before text that looks like a formula."),
]
Vertical = Annotated[bool, Option("--vertical", help="Show each row whole, a column to a line.")]
Timeout = Annotated[
    float | None, Option("--timeout", metavar="S", parser=seconds_of, help="Stop after S seconds.")
]
AsJson = Annotated[bool, Option("--json", help="Report as JSON.")]
