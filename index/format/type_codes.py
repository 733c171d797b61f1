"""Arrow types as the few bytes that a manifest, a fragment or a lane stores for them."""

from functools import lru_cache

import pyarrow as pa

from index.values.types import LIST, LOOSE, OBJECT

_NAMED = {
    name.encode(): getattr(pa, name)()
    for name in (
        *("null", "bool_", "string", "binary", "date32", "date64", "float16", "float32", "float64"),
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
}
_NAMED |= {b"loose": LOOSE, b"object": OBJECT, b"list": LIST}
_NAMED |= {f"timestamp[{u}]".encode(): pa.timestamp(u) for u in ("s", "ms", "us", "ns")}
_NAMED |= {f"utc[{u}]".encode(): pa.timestamp(u, "UTC") for u in ("s", "ms", "us", "ns")}
_BY_TYPE_ID: dict[int, list[tuple[bytes, pa.DataType]]] = {}
for _name, _kind in _NAMED.items():
    _BY_TYPE_ID.setdefault(_kind.id, []).append((_name, _kind))


def code_of(kind: pa.DataType) -> bytes:
    """Return a common type's name, and for any other an IPC schema with one field of that type."""
    names = (name for name, named in _BY_TYPE_ID.get(kind.id, ()) if named == kind)
    return next(names, b"") or pa.schema([("", kind)]).serialize().to_pybytes()


@lru_cache(maxsize=512)
def type_of(code: bytes) -> pa.DataType:
    named = _NAMED.get(code)
    return pa.ipc.read_schema(pa.py_buffer(code)).field(0).type if named is None else named
