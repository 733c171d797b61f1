"""Idempotency keys, by which a table knows a load that has landed before."""

import hashlib

from index.errors import InputError
from index.format.version import TableVersion


def receipt_of(key: object) -> bytes | None:
    if key is None:
        return None
    if not isinstance(key, str) or not key:
        raise InputError(f"an idempotency key must be text and not empty, not {key!r}")
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()


def receipt_version(version: TableVersion, receipt: bytes) -> int | None:
    """Return the version at which an idempotency key was used, if it was."""
    for _, values in version.reader("receipts").values(receipt, receipt + b"\0"):
        return int.from_bytes(values[0])
    return None
