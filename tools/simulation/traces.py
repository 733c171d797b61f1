"""Searching a store for bytes that should have been erased.

Every object is searched as it is, and with its compressed pieces unpacked. That would miss numbers
and short texts, whose bytes lie apart in planes. So the records of the tables are decoded too.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

import index
from index.columns import chunks
from index.columns.directory import CHUNK, DICTIONARY, HEADS, VALUES
from index.format.planes import from_planes
from index.format.rows.encoding import decode_fragment
from index.format.slabs import DIRECTORY, ID_BYTES, PATHS, ROWS, WORDS
from index.format.streams import LATEST, tables_in
from index.format.version import TableVersion
from index.indexes.postings import _decode_page
from persist import Blob
from persist.bulk import unpack

_ZSTD_FRAME = re.compile(re.escape(b"\x28\xb5\x2f\xfd"))
_STEM_BYTES = 9

Sighting = tuple[str, bytes]  # A kind of record, and some bytes that one holds.


def traces(blob: Blob, needles: Iterable[bytes]) -> set[bytes]:
    """Return those of the needles that the store holds, in any form."""
    return {needle for _, needle in sightings(blob, needles)}


def sightings(blob: Blob, needles: Iterable[bytes]) -> set[Sighting]:
    """Return each needle that the store holds with each kind of record that has it, or `object`."""
    wanted = list(needles)
    raw = (("object", data) for key, _ in blob.list() for data in _unpacked(blob.get(key) or b""))
    each = (pair for source in (raw, _in_tables(blob)) for pair in source) if wanted else ()
    return {(kind, needle) for kind, data in each for needle in wanted if needle in data}


def _unpacked(data: bytes) -> Iterator[bytes]:
    """Yield some bytes, and what each zstd frame in them holds, at any depth."""
    yield data
    for frame in _ZSTD_FRAME.finditer(data, 4):
        size = int.from_bytes(data[frame.start() - 4 : frame.start()], "little")
        stream = pa.CompressedInputStream(pa.BufferReader(data[frame.start() :]), "zstd")
        with suppress(OSError):  # The magic number may also stand there by chance.
            yield from _unpacked(stream.read(min(size, 2**26)))


def _in_tables(blob: Blob) -> Iterator[Sighting]:
    """Decode the parts of the newest version, the oldest and the pinned ones, each by itself."""
    with index.open(blob, read_only=True) as db:
        handle, done = db._handle, set()
        newest = handle.current()
        for seqno in {newest.seqno, newest.floor, *dict(newest.pins).values()}:
            meta = handle.at(seqno).current()
            for streams in tables_in(meta).values():
                version = TableVersion(handle, streams, meta)
                parts = ((role, part) for role in streams.by_role for part in version.parts(role))
                for role, part in (pair for pair in parts if pair[1].key not in done):
                    done.add(part.key)
                    if role in ("postings", "given", "zones"):  # These have another codec.
                        continue
                    for key, values in handle.reader_of([part], LATEST, seqno).values(b"", None):
                        for value in filter(len, values):
                            yield from _in_record(role, key, value)


def _in_record(role: str, key: bytes, value: memoryview) -> Iterator[Sighting]:
    name = key[ID_BYTES:] if role == "slabs" else b""
    kind, of_path = name[:1], name[_STEM_BYTES : _STEM_BYTES + 1] if name[:1] == PATHS else b""
    if role == "fresh" or kind == ROWS:
        fragment = decode_fragment(key[-8:], value, {})
        for number in range(len(fragment.layout.packers)):
            for column in fragment.column_set(number).columns:
                yield from (("rows", each.to_pybytes()) for each in column.buffers() if each)
    elif kind == WORDS or of_path == VALUES:
        yield "words" if kind == WORDS else "values", _joined(_decode_page(value)[0].terms)
    elif of_path == DICTIONARY:
        yield "dictionary", _joined(chunks.decode_dictionary(value)[0])
    elif of_path == CHUNK:
        chunk = chunks._decode(value)
        codes = from_planes(chunk.planes, chunk.count).astype(np.uint64)
        numbers = codes * np.uint64(chunk.step) + np.uint64(chunk.base)
        yield "lane", numbers.astype(">u8").tobytes()
    elif kind == DIRECTORY or of_path == HEADS:
        yield "directory" if kind == DIRECTORY else "heads", bytes(unpack(value))
    else:
        yield role, key + bytes(value)


def _joined(terms: pa.Array) -> bytes:
    return b"\n".join(terms.to_pylist())
