"""Turns what users have (files, logs, dicts, data frames) into a stream of Arrow record batches.

Nothing here knows of tables or bitmaps.

    source, files, options   the way in: `prepare`, and what a load is told
    origins/                 finds files on disk and on S3, fetches and unpacks them
    fingerprints, growth     hash what files hold, and find where a growing one goes on
    text/                    reads CSV, JSON and logs into cells of text
    inference/               surveys the cells, and decides each column's type
    planning                 runs the first pass over files, and cuts the load into pieces
    pieces, second_pass      read those pieces, in any process
    parquet, memory, typed   read data that comes with types
    time_zones               notes times with a zone that meet times without
    objects/                 turns Python values into Arrow arrays
"""

from index.input.files import Files, check_options, find_entries, is_piped
from index.input.options import InputLimits, after_rename
from index.input.origins.listing import FileRef, InputFile
from index.input.pieces import Piece, read_pieces
from index.input.source import Source, prepare

__all__ = [
    "FileRef",
    "Files",
    "InputFile",
    "InputLimits",
    "Piece",
    "Source",
    "after_rename",
    "check_options",
    "find_entries",
    "is_piped",
    "prepare",
    "read_pieces",
]
