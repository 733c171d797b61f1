"""A store's objects under a prefix of an S3 bucket, written with conditional requests."""

import base64
import io
import logging
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from persist.blob.backend import Backend, Span
from persist.blob.bucket import PROGRESS_BYTES, Bucket
from persist.blob.deadline import Attempt
from persist.blob.s3_client import adds_checksums, content_md5
from persist.blob.s3_failures import Failure
from persist.blob.wave import Check, wave
from persist.errors import PersistError, StorageError

_DELETES_PER_REQUEST = 1000
# A burst reads its replies in turn, so each must fit in its socket's buffer while it waits.
_BURST_BYTES = 128 * 1024
_BURST_SHARE_OF_TIMEOUT = 1 / 20
_log = logging.getLogger("persist.blob")


class S3Blob(Backend):
    """A `Blob` on S3 or a compatible server."""

    def __init__(self, bucket: Bucket, prefix: str = "") -> None:
        prefix = prefix.strip("/")
        self.bucket = bucket
        self.prefix = prefix + "/" if prefix else ""
        self.timeout, self.concurrency = bucket.sender.timeout, bucket.sender.concurrency
        self._sender = bucket.sender
        self._quotes_etags = True  # Whether If-Match takes an ETag in quotes, as HTTP says.

    def __str__(self) -> str:
        return f"{self.bucket}/{self.prefix}".rstrip("/")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.bucket, self.prefix)

    def probe(self) -> None:
        """Refuse a server that accepts the conditional headers and does not enforce them."""
        key = f"probe/{os.urandom(16).hex()}"
        self.put_if_absent(key, b"first")
        try:
            if self.put_if_absent(key, b"second"):
                raise self._unsafe("ignores If-None-Match")
            if not self.compare_and_swap(key, b"first", b"third"):
                raise self._unsafe("refuses an If-Match that holds")
            # This comes last, because the swap above finds out whether If-Match needs quotes.
            if self._replace(key, b"fourth", f'"{"0" * 32}"', self._quotes_etags) is None:
                raise self._unsafe("ignores If-Match")
        finally:
            # A writer need not be allowed to delete, and a failure here must not hide the verdict.
            with suppress(PersistError):
                self.delete([key])

    def keeps_deleted(self) -> bool:
        return self.bucket.is_versioned

    def get(self, key: str, start: int = 0, stop: int | None = None) -> bytes | None:
        found = self.bucket.find(self.prefix + key, start, stop)
        return None if found is None else found[0]

    def get_many(self, spans: Sequence[Span], check: Check) -> Sequence[bytes | None]:
        small = [span for span in spans if 0 < span.stop - span.start <= _BURST_BYTES]
        if len(small) < 2 or (bursts := self._sender.bursts()) is None:
            return super().get_many(spans, check)

        def in_a_burst() -> dict[Span, bytes | None]:
            own = {span._replace(key=self.prefix + span.key): span for span in small}
            patience = self.timeout * _BURST_SHARE_OF_TIMEOUT
            got = bursts.get(self.bucket.name, [*own], patience, check)
            return {own[span]: data for span, data in got.items()}

        def alone(span: Span) -> dict[Span, bytes | None]:
            return {span: self.get(*span)}

        found: dict[Span, bytes | None] = {}
        calls: list[Callable[[], dict[Span, bytes | None]]]
        calls = [in_a_burst, *(partial(alone, span) for span in set(spans).difference(small))]
        while calls:
            for some in wave(lambda call: call(), calls, self.concurrency, check):
                found |= some
            calls = [partial(alone, span) for span in small if span not in found]
        return [found[span] for span in spans]

    def put_if_absent(self, key: str, data: bytes) -> bool:
        return self._put(key, data, IfNoneMatch="*") is None

    def compare_and_swap(self, key: str, expected: bytes, data: bytes) -> bool:
        with self.deadline():
            found = self.bucket.find(self.prefix + key)
            if found is None or found[0] != expected:
                return False
            in_doubt = False
            try:
                for quoted in (self._quotes_etags, not self._quotes_etags):
                    refusal = self._replace(key, data, found[1], quoted)
                    if refusal is None:
                        self._quotes_etags = quoted
                        return True
                    in_doubt |= refusal.may_have_landed
                    now = self.bucket.find(self.prefix + key)
                    if now != found:
                        # A retry may have been refused because an earlier attempt landed.
                        return in_doubt and now is not None and now[0] == data
                    # The object is unchanged, so the server did not accept the ETag as it was
                    # written. Ceph RGW and DigitalOcean Spaces match one only without its quotes.
                    _log.debug("%s refused an If-Match that holds (quoted: %s)", self, quoted)
            except StorageError as error:
                error.unapplied &= not in_doubt
                raise
            return False

    def list(self, prefix: str = "", after: str = "") -> Iterator[tuple[str, int]]:
        for key, size, _ in self.bucket.list(self.prefix + prefix, after and self.prefix + after):
            yield key[len(self.prefix) :], size

    def delete(self, keys: Sequence[str]) -> dict[str, str]:
        failures = {}
        for first in range(0, len(keys), _DELETES_PER_REQUEST):
            request = partial(self._delete_objects, keys[first : first + _DELETES_PER_REQUEST])
            reply = self._sender.call("delete from", self.prefix, request, writes=True)
            if any(deleted.get("DeleteMarker") for deleted in reply.get("Deleted", ())):
                self.bucket.is_versioned = True
            for error in reply.get("Errors", ()):
                if error.get("Code") != "NoSuchKey":
                    reason = f"{error.get('Code')}: {error.get('Message')}"
                    failures[error["Key"][len(self.prefix) :]] = reason
        return failures

    def _delete_objects(self, keys: Sequence[str], client: Any, _: Attempt) -> Any:
        doomed = {"Objects": [{"Key": self.prefix + key} for key in keys], "Quiet": False}
        return client.delete_objects(**self._sender.address, Delete=doomed)

    def _replace(self, key: str, data: bytes, etag: str, quoted: bool) -> Failure | None:
        return self._put(key, data, IfMatch=etag if quoted else etag.strip('"'))

    def _put(self, key: str, data: bytes, **condition: str) -> Failure | None:
        """Return None if the object was written, or the refusal if the condition did not hold."""
        body, name = bytes(data), self.prefix + key

        def write(client: Any, attempt: Attempt) -> None:
            parameters = self._sender.address | condition | self._checksum(client, body)
            client.put_object(Key=name, Body=_Upload(body, attempt), **parameters)

        answers = (412, "NoSuchKey") if "IfMatch" in condition else (412,)
        return self._sender.ask("write", name, write, answers=answers, writes=True)

    def _checksum(self, client: Any, body: bytes) -> dict[str, str]:
        """Return the checksum of an upload. A bucket with Object Lock refuses one that has none."""
        if adds_checksums(client):
            return {}
        if self.bucket.is_directory_bucket:  # These take no Content-MD5.
            return {"ChecksumCRC32": base64.b64encode(zlib.crc32(body).to_bytes(4)).decode()}
        return {"ContentMD5": content_md5(body)}

    def _unsafe(self, fault: str) -> StorageError:
        return StorageError(
            f"{self} cannot hold a store: the server {fault}, so writers could lose each other's "
            "commits. Use one that enforces conditional writes, such as AWS S3 or MinIO",
            unapplied=True,
        )


class _Upload(io.BytesIO):
    """A request's body, which tells its attempt when a large upload is moving."""

    def __init__(self, body: bytes, attempt: Attempt) -> None:
        super().__init__(body)
        self._attempt = attempt

    def read(self, size: int | None = -1) -> bytes:
        if self.tell() >= PROGRESS_BYTES:
            self._attempt.made_progress()
        return super().read(size)
