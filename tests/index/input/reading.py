"""Reads input as a table would, without a store."""

import json
from dataclasses import replace

import pyarrow as pa

from index.input import InputLimits, prepare
from index.values import LOOSE, convert, type_for

# With these, a few kilobytes behave as a large file does: many blocks, and parsed twice.
SMALL = InputLimits(block_bytes=256, keep_bytes=0, spool_bytes=0)


def read(
    data, known=None, progress=None, remembered=None, limits=None, stored_texts=None, **settings
):
    source = prepare(data, remembered or {}, limits).with_settings(**settings)
    return replace(source, stored_texts=stored_texts).batches(known or {}, progress)


def joined(batches):
    """One table of batches that may differ in their columns and types."""
    batches, types = list(batches), {}
    for batch in batches:
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            types[name] = type_for(types.get(name), values)

    def column(name, kind):
        parts = (b[name] if name in b.schema.names else pa.nulls(len(b)) for b in batches)
        return pa.chunked_array([convert(part, kind) for part in parts], kind)

    return pa.table({name: column(name, kind) for name, kind in types.items()})


def loose(*texts):
    return pa.ExtensionArray.from_storage(LOOSE, pa.array(texts, pa.string()))


def values(column):
    """The values of a column, with those of a `LOOSE` one parsed."""
    listed = column.to_pylist()
    return [text and json.loads(text) for text in listed] if column.type == LOOSE else listed


def columns(table):
    return {name: values(table[name]) for name in table.column_names}


def rows(table):
    return [
        dict(zip(table.column_names, row, strict=True))
        for row in zip(*columns(table).values(), strict=True)
    ]


def table(data, known=None, **how):
    return joined(read(data, known, **how))
