"""Tells which format a document is in."""

import re

from index.errors import InputError
from index.input.formats.catalog import FORMATS
from index.input.formats.declaration import TEXT, Sample
from index.input.formats.envelopes import JsonFormat
from index.input.formats.lines import LineFormat
from index.input.formats.table_or_log import DELIMITED, is_table
from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import Content
from index.input.origins.names import named_format

_PARQUET = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")
_JSON = re.compile(r'[\s\x1e]*(\[\s*)?\{\s*("[^"]*"\s*:|\})|\s*\[\s*\]\s*$')
_OBJECT = re.compile(r'\{\s*"[^"]*"\s*:')
_RAW = ("log", "lines")
_OF_JSON = [name for name, format in FORMATS.items() if isinstance(format, JsonFormat)]
_OF_LOGS = [name for name in FORMATS if name not in (*_OF_JSON, *DELIMITED, *_RAW)]


def format_of(content: Content, settings: Settings, notes: Notes) -> str:
    """The name of a document's format in `FORMATS`, or "parquet"."""
    given, earlier = settings.given, settings.earlier
    named, sample = named_format(content.name), Sample(content, settings)
    if given.format in (*DELIMITED, *_OF_JSON):
        _refuse_binary(sample)
    if given.format:
        return given.format
    if _PARQUET.match(content.head):
        return "parquet"
    if named == "parquet" and not _JSON.match(sample.text):
        return named
    _refuse_binary(sample)
    if earlier.format and _is_in_earlier_format(sample, earlier.format):
        return earlier.format
    if _JSON.match(sample.text) or named == "json":
        return _json_format(sample)
    table = "tsv" if named == "tsv" or earlier.format == "tsv" else "csv"
    if given.delimiter or given.header_line is not None or given.quote is not None:
        return table
    if named not in DELIMITED and not _began_as_lines(settings) and _is_json_later(sample):
        return _json_format(sample)
    if not sample.lines:
        return table
    logs = [] if _began_as_lines(settings) else _OF_LOGS
    log = next((name for name in logs if FORMATS[name].recognises(sample)), None)
    # A table of one column may well hold the lines of a log, under a header.
    if log and (named not in DELIMITED or _starts_in(sample, log)):
        return log
    usual = _format_of_table(settings) if logs else _raw_format_of_table(settings)
    if earlier.header_line is not None or is_table(sample, notes, after_logs=usual is not None):
        return table
    return log or usual or _raw_format(sample, notes)


def is_json(format: str) -> bool:
    return format in _OF_JSON


def _refuse_binary(sample: Sample) -> None:
    name, head = sample.content.name, sample.content.head
    if head[257:262] == b"ustar" and b"\0" in head[:4096]:
        raise InputError(f"{name} is a tar archive. Unpack it first")
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is a spreadsheet or a document. Save it as CSV")
    start = sample.text[:1024].partition("\n")[0]
    unreadable = "\0" in start or (b"\0" in head[:4] and "\ufffd" in start)
    if unreadable and not sample.settings.given.encoding:
        raise InputError(
            f"{name} is not CSV, TSV, JSON, Parquet or a log: it holds zero bytes. "
            "If it is text, give its --encoding"
        )


def _is_in_earlier_format(sample: Sample, name: str) -> bool:
    """Whether the log format that the table remembers is this document's too."""
    settings = sample.settings
    if name not in (*_OF_LOGS, *_RAW) or settings.given.delimiter:
        return False
    if named_format(sample.content.name) not in (None, "log", settings.earlier.named_as):
        return False
    return not _JSON.match(sample.text) or _starts_in(sample, name)


def _starts_in(sample: Sample, name: str) -> bool:
    """Whether the first line is in a format. A format that has a header was recognised by it."""
    format = FORMATS[name]
    if not isinstance(format, LineFormat):
        return format.recognises(sample)
    return format.parser(sample)("".join(sample.lines[:1])) is not None


def _json_format(sample: Sample) -> str:
    if (earlier := sample.settings.earlier.format) in _OF_JSON:
        return earlier
    return next((name for name in _OF_JSON if FORMATS[name].recognises(sample)), "json")


def _is_json_later(sample: Sample) -> bool:
    """Whether this is JSON Lines with a broken first line, which must not pass for a header."""
    lines = [line for line in sample.text.split("\n", 50)[:50] if line.strip()]
    objects = sum(bool(_OBJECT.match(line)) for line in lines[1:])
    return objects > 0 and objects * 3 >= (len(lines) - 1) * 2


def _began_as_lines(settings: Settings) -> bool:
    """Whether the table's first rows were whole lines, with or without their times."""
    first = list(settings.known.entries)[:2]
    return (first[:1] == ["line"] or first == ["time", "line"]) and settings.type_of("line") == TEXT


def _format_of_table(settings: Settings) -> str | None:
    """The log format whose columns the table has, for a file that shows none of its own."""
    for name in _OF_LOGS:
        format = FORMATS[name]
        known = sum(map(bool, map(settings.known.spelling, format.types)))
        most = max(len(format.types) // 2, 2)
        if isinstance(format, LineFormat) and not format.header and known > most:
            return name
    return None


def _raw_format_of_table(settings: Settings) -> str:
    return "log" if next(iter(settings.known.entries)) == "time" else "lines"


def _raw_format(sample: Sample, notes: Notes) -> str:
    if FORMATS["log"].recognises(sample):
        return "log"
    if sample.settings.known.get("line") != TEXT:
        notes.add(
            "lines",
            f"{sample.content.name} has no header on line 1, so each line was loaded whole into "
            "the column 'line'. Give --pattern to split the lines, or --header-line for a table",
        )
    return "lines"
