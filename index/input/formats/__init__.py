"""The formats of text files: how each is recognised, and how it is read into cells.

catalog                            the table of formats
recognition, table_or_log          choose one for a document
declaration                        what every format declares
lines, envelopes, tables           the three ways in which a file holds events
aws, clouds, system, web, zeek     the declarations, with their parsers
plain, line_times                  logs of no particular format, and their times
"""

import time
from contextlib import closing

from index.input.formats.catalog import FORMATS
from index.input.formats.declaration import Sample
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
    "is_json",
    "last_record",
]

# Each name that `--format` takes, and the format that it stands for.
NAMES = {name: name for name in sorted([*FORMATS, "parquet"]) if name != "pattern"}
NAMES |= {"jsonl": "json", "ndjson": "json"}


def format_of_text(text: bytes, options: Options) -> str:
    """The format that some first lines show, whatever table they are for."""
    settings, notes = Settings(options), Notes()
    entry = InputFile(
        "the text", FileRef("the text", len(text), ""), modified=time.time(), data=text
    )
    with closing(open_contents([entry], settings.limits, notes)) as contents:
        return format_of(next(contents), settings, notes)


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
