"""The bytes of a fragment. Each names its own columns, and compresses them in a few *column sets*.

A wide column has a set to itself. A query thus decompresses only what it needs, and a new column
changes no stored row.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import msgspec
import numpy as np
import pyarrow as pa

from index.bitmap.keys import big_endian
from index.errors import InputError
from index.format.ids import STRIPE_BITS
from index.format.manifest import Field
from index.format.rows.fragment import (
    HEADER,
    MALFORMED,
    Fragment,
    Layout,
    StoredColumn,
    read_header,
    unreadable,
)
from index.values.buffers import whole
from persist.bulk import MAX_ROW_BYTES, Columns, Ints, binary_array, pack, unpack

NO_LAYOUT_ID = bytes(8)  # Tells these fragments from those of format 1.

_FRAGMENT_BYTES = 512 * 1024  # Wide rows are cut to about this, short of a whole stripe.
_SLICE_BYTES = 4 * 1024 * 1024
_WIDE_VALUE_BYTES = 24
_LEAST_COLUMN_SET_BYTES = 4096  # A smaller column set would compress badly.
_SIZE = struct.Struct("<I")
_decode_column_sets = msgspec.msgpack.Decoder(list[list[StoredColumn]]).decode


@lru_cache(maxsize=128)
def _layout(description: bytes) -> Layout:
    return Layout(_decode_column_sets(unpack(description)), compressed=True)


def decode_fragment(key: bytes, data: memoryview, layouts: Mapping[bytes, Layout]) -> Fragment:
    """`layouts` has those that the fragments of format 1 name in place of describing them."""
    if 2 * len(data) < len(data.obj):  # type: ignore[arg-type]
        data = memoryview(bytes(data))  # It must not keep its neighbours' bytes in memory.
    try:
        layout_id, span, offsets, at = read_header(data)
        if layout_id == NO_LAYOUT_ID:
            layout, column_sets = _read_body(data, at)
        else:
            layout, column_sets = layouts[layout_id], [data[at:]]
    except MALFORMED as error:
        raise unreadable(error) from error
    return Fragment(int.from_bytes(key), span, offsets, layout, column_sets)


def _read_body(data: memoryview, at: int) -> tuple[Layout, list[memoryview]]:
    """Return the layout and the column sets that follow a fragment's header."""
    (size,) = _SIZE.unpack_from(data, at)
    at += _SIZE.size
    layout = _layout(bytes(data[at : at + size]))
    count = len(layout.packers)
    sizes = struct.unpack_from(f"<{count}I", data, at + size)
    edges = list(accumulate(sizes, initial=at + size + 4 * count))
    if edges[-1] != len(data):
        raise ValueError("its column sets do not add up")
    return layout, [data[start:stop] for start, stop in pairwise(edges)]


def fresh_fragment(fields: Sequence[Field], rows: pa.Table) -> bytes:
    """Return all the rows as one fragment, which can then be stored under any first id."""
    arrays = [whole(column) for column in rows.columns]
    (body,) = _bodies(fields, arrays, [0, len(rows)])
    return HEADER.pack(NO_LAYOUT_ID, len(rows), len(rows)) + body


def write_fragments(fields: Sequence[Field], rows: pa.Table, ids: Ints) -> Iterator[Columns]:
    """Yield rows as sorted fragments, none of which reaches from one stripe into another."""
    bits, row_bytes = STRIPE_BITS, max(1, rows.nbytes // len(ids))
    while bits and row_bytes << bits > _FRAGMENT_BYTES:
        bits -= 1
    groups = ids >> bits
    cuts = np.flatnonzero(groups[1:] != groups[:-1]) + 1
    edges = np.r_[0, cuts, len(ids)]
    per_slice = max(1, _SLICE_BYTES // (row_bytes << bits))
    for at in range(0, len(edges) - 1, per_slice):
        own = edges[at : at + per_slice + 1]
        arrays = [whole(column.slice(own[0], own[-1] - own[0])) for column in rows.columns]
        bodies = _bodies(fields, arrays, (own - own[0]).tolist())
        headers = (_header(ids[start:stop]) for start, stop in pairwise(own.tolist()))
        values = [header + body for header, body in zip(headers, bodies, strict=True)]
        yield Columns.of(big_endian(ids[own[:-1]]), binary_array(values))


def _header(ids: Ints) -> bytes:
    span = int(ids[-1] - ids[0]) + 1
    header: bytes = HEADER.pack(NO_LAYOUT_ID, span, len(ids))
    if span == len(ids):
        return header
    offsets = (ids - ids[0]).astype("<u2").tobytes()
    return b"".join([header, offsets, bytes(-2 * len(ids) % 8)])


def _bodies(fields: Sequence[Field], arrays: list[pa.Array], edges: list[int]) -> Iterator[bytes]:
    """Yield what follows the header, for the rows between each edge and the next."""
    column_sets = _column_sets(arrays, edges)
    described = [
        [(fields[at].id, len(fields[at].casts), fields[at].code) for at in column_set]
        for column_set in column_sets
    ]
    description = pack(msgspec.msgpack.encode(described))
    start = _SIZE.pack(len(description)) + description
    packed = [
        packer.pack(pa.record_batch([arrays[at] for at in column_set], schema=packer.schema), edges)
        for packer, column_set in zip(_layout(description).packers, column_sets, strict=True)
    ]
    for _ in edges[1:]:
        raws = [b"".join(next(each)) for each in packed]
        if sum(map(len, raws)) > MAX_ROW_BYTES // 2:
            raise InputError("a few neighbouring rows take over 512 MiB, which is too large")
        chunks = [pack(raw, tightly=True) for raw in raws]
        yield b"".join([start, struct.pack(f"<{len(chunks)}I", *map(len, chunks)), *chunks])


def _column_sets(arrays: list[pa.Array], edges: list[int]) -> list[list[int]]:
    """Group the columns that have any value into column sets.

    A wide column gets its own. So do the numbers, and the nested columns, where they fill one:
    bytes compress better among their like. The rest share the first.
    """
    rows, fragments = edges[-1], len(edges) - 1
    least = _LEAST_COLUMN_SET_BYTES * fragments
    groups: list[list[int]] = [[], [], [], []]
    rest, numbers, nested, wide = groups
    for at, array in enumerate(arrays):
        if array.null_count == rows:
            continue
        if pa.types.is_primitive(array.type) or pa.types.is_decimal(array.type):
            numbers.append(at)
        elif array.nbytes >= max(_WIDE_VALUE_BYTES * rows, least):
            wide.append(at)
        else:
            (nested if pa.types.is_nested(array.type) else rest).append(at)
    column_sets = [rest]
    for group in (numbers, nested):
        if sum(arrays[at].nbytes for at in group) >= least:
            column_sets.append(group)
        else:
            rest += group
    return [sorted(column_set) for column_set in column_sets if column_set] + [[at] for at in wide]
