"""The formats of text files: how each is recognised, and how it is read into cells.

catalog                            the table of formats
recognition, table_or_log          choose one for a document
declaration                        what every format declares
lines, envelopes, tables           the three ways in which a file holds events
aws, clouds, system, web, zeek     the declarations, with their parsers
plain, line_times                  logs of no particular format, and their times
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from msgspec.structs import replace

from index.input.formats.catalog import FORMATS
from index.input.formats.declaration import Sample
from index.input.formats.lines import LineFormat
from index.input.formats.recognition import format_of, is_json
from index.input.formats.table_or_log import DELIMITED
from index.input.notes import Notes
from index.input.options import Options, Settings
from index.input.origins.contents import Content, open_contents
from index.input.origins.listing import FileRef, InputFile
from index.input.text.decoding import decoded_end

__all__ = [
    "DELIMITED",
    "FORMATS",
    "NAMES",
    "format_of",
    "format_of_text",
    "has_directives",
    "is_json",
    "last_record",
    "whole_rows",
]

# Each name that `--format` takes, and the format that it stands for.
NAMES = {name: name for name in sorted([*FORMATS, "parquet"]) if name != "pattern"}
NAMES |= {"jsonl": "json", "ndjson": "json"}


def format_of_text(text: bytes, options: Options) -> str:
    """The format that some first lines show, whatever table they are for."""
    with _document(text, options) as (content, settings):
        return format_of(content, settings, Notes())


def whole_rows(lines: bytes, options: Options) -> bytes:
    """The first lines of a delimited table, without a last row that ends inside quotes."""
    # Only the quotes matter here, so the header is not judged.
    options = replace(options, header_line=options.header_line or 0)
    with _document(lines, options) as (content, settings):
        # One more line is a record of its own, unless an open quote takes it in.
        return lines[: last_record("csv", content, lines + b"x\n", settings, whole=True)]


def has_directives(format: str) -> bool:
    """Whether lines that start with "#" say how to read those after them, anywhere in a file."""
    declared = FORMATS[format]
    return isinstance(declared, LineFormat) and declared.header


@contextmanager
def _document(text: bytes, options: Options) -> Iterator[tuple[Content, Settings]]:
    settings = Settings(options)
    entry = InputFile(
        "the text", FileRef("the text", len(text), ""), modified=time.time(), data=text
    )
    with closing(open_contents([entry], settings.limits, Notes())) as contents:
        yield next(contents), settings


def last_record(format: str, content: Content, tail: bytes, settings: Settings, whole: bool) -> int:
    """Where a document's last record begins in `tail`, which is its last bytes.

    `whole` says that `tail` starts at the start of a record. If it does not, and the record may
    begin before it, the answer is -1. It is `len(tail)` if the record cannot be read by itself.
    """
    text, size_of = decoded_end(content, tail, settings)
    lines = text if whole else text.partition("\n")[2]
    at = FORMATS[format].last_record(Sample(content, settings), lines) if lines else 0
    if at == 0:
        return 0 if whole else -1
    return len(tail) - size_of(lines[at:])
