"""Refuses the files of Delta, Iceberg and Hudi tables, which still hold rows that were deleted."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from index.errors import InputError
from persist import StorageError

# What each kind of table keeps beside its data, and how its own library reads it.
_KINDS = {
    "_delta_log/": ("a Delta", "deltalake.DeltaTable(path).to_pyarrow_dataset()"),
    ".hoodie/": ("a Hudi", "hudi.HudiTable(path).read_snapshot()"),
    "metadata/": ("an Iceberg", "PyIceberg's table.scan().to_arrow_batch_reader()"),
}
_MARKER = re.compile(
    r"/(_delta_log/|\.hoodie/|metadata/(?=v?\d[^/]*\.metadata\.json|snap-[^/]*\.avro))"
)


def refuse_tables(files: Iterable[str], markers: Iterable[str]) -> None:
    """Refuse these files if one lies in the folder that a marker shows to be a table."""
    found = filter(None, map(_MARKER.search, markers))
    tables = {each.string[: each.start() + 1]: each[1] for each in found}
    for name in files if tables else ():
        for folder in _folders_above([name]) & tables.keys():
            if not name.startswith(folder + tables[folder]):
                kind, call = _KINDS[tables[folder]]
                raise InputError(
                    f"{folder} is {kind} table, whose files still hold rows that it has deleted. "
                    f"In Python, pass the table's Arrow dataset or batches to db.load: {call}"
                )


def local_markers(files: Iterable[str]) -> Iterator[str]:
    """Look for markers in every folder above these files."""
    for folder in _folders_above(files):
        for kind in _KINDS:
            if os.path.isdir(folder + kind):
                yield folder + kind
                yield from glob.iglob(glob.escape(folder + kind) + "*.metadata.json*")


def remote_markers(bucket: Any, prefixes: Iterable[str]) -> Iterator[str]:
    """Look for markers at and above the prefixes that were listed, where that is permitted."""
    for folder in _folders_above(f"/{prefix}" for prefix in prefixes):
        for kind in _KINDS if "=" not in os.path.basename(folder[:-1]) else ():
            with suppress(StorageError):
                found = islice(bucket.list(folder[1:] + kind), 1000)
                yield from (f"{bucket}/{key}" for key, _, _ in found)


def _folders_above(names: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for name in names:
        while (end := name.rfind("/")) >= 0 and name[: end + 1] not in folders:
            folders.add(name[: end + 1])
            name = name[:end]
    return folders
