"""`Files`: which files to load, and the options that settle how to read them."""

import codecs
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import IO, Any

import pyarrow as pa

from index.errors import InputError
from index.input.options import Options, spell_type
from index.input.origins.listing import Listing, is_pipe, list_entries
from index.values.parsing.formats import is_format

_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}

Place = str | os.PathLike[str] | IO[Any]


@dataclass(frozen=True)
class Files:
    """Input files and how to read them. An option left as None is detected.

    Each option is the `bitstrata load` flag of the same name. A table remembers the options of
    its loads, apart from `skip_bad_rows`, `new_only` and `client`.

    Args:
        paths: One or several files, folders, globs, `s3://` URLs or open file objects. "-" is
            standard input.
        format: "csv", "tsv", "json", "jsonl" or "parquet", or a log format such as "combined",
            "syslog" or "lines".
        types: A type name or an Arrow type for each column that is not to be inferred.
        null: One or several spellings of null, which then hold in text columns too.
        delimiter: The character between fields.
        encoding: The name of a Python codec.
        date_order: "dmy", "mdy" or "ymd", for dates such as 03/04/2025.
        decimal: "." or ",", the mark before the fraction of a number.
        header_line: The line that names the columns, counted from 1, or 0 if none does.
        flatten: One or several columns of objects whose fields become columns, as "actor.name".
        pattern: A regular expression for each line of a log. Its named groups are the columns.
        time_format: A `strptime` format for each column of times that is not recognised.
        quote: The character around fields, or "none" if quotes are plain text.
        escape: The character that makes a following quote or delimiter plain text, or "none".
        filename: The name of a column to add, which holds each row's file.
        skip_bad_rows: Leave out the rows that cannot be read, and say so in a note.
        new_only: Load only what the table does not have yet: new files, and the new lines of
            those that have grown. A file that fails is left out, and the others land.
        client: A boto3 S3 client for the `s3://` paths.
    """

    paths: Place | Iterable[Place]
    _: KW_ONLY
    format: str | None = None
    types: Mapping[str, str | pa.DataType] | None = None
    null: str | Iterable[str] | None = None
    delimiter: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    flatten: str | Iterable[str] | None = None
    pattern: str | None = None
    time_format: Mapping[str, str] | None = None
    quote: str | None = None
    escape: str | None = None
    filename: str | None = None
    skip_bad_rows: bool = False
    new_only: bool = False
    client: Any = None

    def __post_init__(self) -> None:
        # Copies, so that a generator can be given and later changes to a list do not show.
        object.__setattr__(self, "paths", _several(self.paths))
        for name in ("null", "flatten"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _several(getattr(self, name)))
        for name in ("types", "time_format"):
            if isinstance(getattr(self, name), Mapping):
                object.__setattr__(self, name, dict(getattr(self, name)))
        if isinstance(self.delimiter, str) and self.delimiter in _DELIMITERS:
            object.__setattr__(self, "delimiter", _DELIMITERS[self.delimiter])

    def check(self) -> None:
        """Check the options and look for the files, without reading any data.

        Raises:
            InputError: An option is wrong, a file is missing, or a glob matches nothing.
            StorageError: A bucket cannot be listed.
        """
        check_options(self)
        find_entries(self)


def _several(given: object) -> tuple[object, ...]:
    single = isinstance(given, str | bytes) or hasattr(given, "read")
    return tuple(given) if isinstance(given, Iterable) and not single else (given,)


def find_entries(files: Files) -> Listing:
    return list_entries(_several(files.paths), files.client, files.new_only)


def is_piped(files: Files) -> bool:
    """Whether some of the input can be read only once, and only by this process."""
    return any(map(is_pipe, _several(files.paths)))


def check_options(files: Files) -> Options:
    """The options in their stored form. A bad one is an `InputError`."""
    _check_choices(files)
    _check_marks(files)
    for name in ("types", "time_format"):
        if not isinstance(getattr(files, name), Mapping | None):
            raise InputError(f"{name} must be a dict with an entry for each column")
    for format in (files.time_format or {}).values():
        if not is_format(format):
            raise InputError(f"--time-format takes a format such as %d/%m/%Y %H:%M, not {format!r}")
    if files.filename is not None and not (isinstance(files.filename, str) and files.filename):
        raise InputError(f"--filename takes the name of a column, not {files.filename!r}")
    return Options(
        format="pattern"
        if files.pattern is not None
        else files.format and _formats()[files.format],
        pattern=None if files.pattern is None else _checked_pattern(files),
        types={str(name): spell_type(kind) for name, kind in (files.types or {}).items()},
        time_format={str(name): format for name, format in (files.time_format or {}).items()},
        null=[str(spelling) for spelling in files.null or ()],
        flatten=[str(name) for name in files.flatten or ()],
        delimiter=files.delimiter,
        encoding=files.encoding,
        date_order=files.date_order,
        decimal=files.decimal,
        header_line=files.header_line,
        quote="" if files.quote == "none" else files.quote,
        escape="" if files.escape == "none" else files.escape,
        filename=files.filename,
    )


def _formats() -> Mapping[str, str]:
    from index.input.formats import NAMES  # A command that only queries needs no reader.

    return NAMES


def _check_choices(files: Files) -> None:
    for flag, value, choices in (
        ("--format", files.format, tuple(_formats()) if files.format is not None else ()),
        ("--date-order", files.date_order, ("dmy", "mdy", "ymd")),
        ("--decimal", files.decimal, (".", ",")),
    ):
        if value is not None and value not in choices:
            raise InputError(f"{flag} takes {' or '.join(map(repr, choices))}, not {value!r}")
    line = files.header_line
    if line is not None and (type(line) is not int or line < 0):
        raise InputError(f"--header-line takes a line number, or 0 for no header, not {line!r}")
    if files.encoding is not None:
        try:
            "".encode(codecs.lookup(files.encoding).name)
        except (LookupError, TypeError):
            raise InputError(
                f"--encoding: {files.encoding!r} is unknown. Examples: utf-8, cp1251, shift_jis"
            ) from None


def _check_marks(files: Files) -> None:
    def is_mark(mark: object) -> bool:
        return isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in "\r\n\0"

    mark = files.delimiter
    if mark is not None and (not is_mark(mark) or mark == '"'):
        raise InputError(f"--delimiter takes one ASCII character or 'tab', not {mark!r}")
    for flag, mark in (("--quote", files.quote), ("--escape", files.escape)):
        if mark not in (None, "", "none") and (not is_mark(mark) or mark == files.delimiter):
            raise InputError(
                f"{flag} takes 'none' or one ASCII character other than the delimiter, not {mark!r}"
            )


def _checked_pattern(files: Files) -> str:
    if files.format not in (None, "lines"):
        raise InputError(f"give either --pattern or --format {files.format}")
    try:
        # Most other languages write a named group without the P.
        pattern = re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", files.pattern or "")
        named = re.compile(pattern).groupindex
    except (re.error, TypeError, RecursionError, OverflowError) as error:
        raise InputError(f"--pattern is not a regular expression: {error}") from None
    if not named:
        raise InputError("--pattern needs a named group for each column, such as (?P<level>\\w+)")
    return pattern
