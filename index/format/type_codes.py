"""Arrow types as the few bytes that a manifest, a fragment or a lane stores for them."""

from functools import lru_cache

import pyarrow as pa

_NAMED = {
    name.encode(): getattr(pa, name)()
    for name in (
        *("null", "bool_", "string", "binary", "date32", "date64", "float16", "float32", "float64"),
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
}
_NAMES = {kind.id: name for name, kind in _NAMED.items()}


def code_of(kind: pa.DataType) -> bytes:
    """Return a common type's name, and for any other an IPC schema with one field of that type."""
    return _NAMES.get(kind.id) or pa.schema([("", kind)]).serialize().to_pybytes()


@lru_cache(maxsize=512)
def type_of(code: bytes) -> pa.DataType:
    named = _NAMED.get(code)
    return pa.ipc.read_schema(pa.py_buffer(code)).field(0).type if named is None else named
