"""Listing and reading any objects of an S3 bucket: users' source files, and a store's own."""

import io
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from persist.blob.deadline import Attempt, choose_timeout
from persist.errors import NotFoundError, StorageError

if TYPE_CHECKING:
    from persist.blob.s3_requests import Backoff

PROGRESS_BYTES = 1 << 20  # A transfer reports progress after each stretch of this many bytes.
_FAR = 2**62  # Past the end of any object, yet within what servers can parse.


class Bucket:
    """A bucket on S3 or a compatible server. It can be pickled unless it has a caller's client.

    Args:
        name: The bucket's name.
        client: A boto3 S3 client. By default, one is made from boto3's usual sources.
        timeout: Seconds for which a request waits for a server that fails or hangs. By default
            `$BITSTRATA_STORAGE_TIMEOUT`, or else 60.
        backoff: The pauses between retries, for tests.

    Raises:
        StorageError: The name is empty, or the timeout is not a positive number.
    """

    def __init__(
        self,
        name: str,
        client: Any = None,
        *,
        timeout: float | None = None,
        backoff: "Backoff | None" = None,
    ) -> None:
        from persist.blob.s3_requests import Sender  # Importing boto3 takes longer than a query.

        if not name:
            raise StorageError("the location names no bucket. Write s3://bucket/prefix")
        self.name = name
        self.is_directory_bucket = name.endswith(("--x-s3", "--xa-s3"))  # AWS reserves these.
        self.is_versioned = False  # Until a reply shows it.
        self.sender = Sender(name, client, choose_timeout(timeout), backoff)

    def __str__(self) -> str:
        return f"s3://{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        sender = self.sender
        if sender.has_callers_client:
            raise StorageError(
                f"{self} cannot be sent to another process, because it was opened with a client "
                "of your own. Configure it through the environment instead"
            )
        return partial(Bucket, timeout=sender.timeout, backoff=sender.backoff), (self.name,)

    def list(self, prefix: str = "", after: str = "") -> Iterator[tuple[str, int, str]]:
        """List objects, leaving out the empty ones that consoles and Hadoop make for folders.

        Args:
            prefix: Any start of a key.
            after: Only keys that sort past this one are listed.

        Returns:
            `(key, size, etag)` for each object. Directory buckets give them in no fixed order.

        Raises:
            NotFoundError: The bucket does not exist.
            StorageError: The server refused, or kept failing.
        """
        return (found[:3] for found in self.objects(prefix, after))

    def objects(self, prefix: str = "", after: str = "") -> Iterator[tuple[str, int, str, float]]:
        """Do as `list` does, and also give each object's time of change, in seconds since 1970.

        Args:
            prefix: Any start of a key.
            after: Only keys that sort past this one are listed.
        """
        where = {**self.sender.address, "Prefix": prefix}
        position = {"StartAfter": after} if after else {}
        if self.is_directory_bucket:
            # Directory buckets take no StartAfter, and only a prefix that ends in a slash.
            where["Prefix"], position = prefix[: prefix.rfind("/") + 1], {}
        while True:
            page = self.sender.call("list", prefix, partial(_list_page, where | position))
            for item in page.get("Contents", ()):
                key = item["Key"]
                if key.startswith(prefix) and key > after and not key.endswith(("/", "_$folder$")):
                    changed = item["LastModified"].timestamp() if "LastModified" in item else 0.0
                    yield key, item["Size"], _bare(item.get("ETag", "")), changed
            if not page.get("IsTruncated"):
                return
            if not page.get("NextContinuationToken"):
                raise StorageError(f"cannot list {self}: the server does not page ListObjectsV2")
            position = {"ContinuationToken": page["NextContinuationToken"]}

    def get(
        self, key: str, start: int = 0, stop: int | None = None, etag: str | None = None
    ) -> bytes:
        """Read part or all of an object that must exist.

        Args:
            key: The object's key.
            start: The offset of the first byte.
            stop: The offset after the last byte, or None for the object's end.
            etag: What `list` gave for the object, to make sure that it is still the same.

        Returns:
            `object[start:stop]`, which is short or empty past the object's end.

        Raises:
            NotFoundError: The object or the bucket does not exist.
            StorageError: The object has changed, or the server refused or kept failing.
        """
        found = self.find(key, start, stop)
        if found is None:
            raise NotFoundError(f"{self}/{key} {'was deleted' if etag else 'does not exist'}")
        data, current = found
        if etag and not current:  # The reply to a range past the end carries no ETag.
            where = {**self.sender.address, "Key": key}
            reply = self.sender.call("read", key, lambda client, _: client.head_object(**where))
            current = reply.get("ETag", "")
        # Comparing here works on every server, whereas they disagree on how to spell If-Match.
        if etag and _bare(current) != _bare(etag):
            raise StorageError(
                f"{self}/{key} changed while it was being read. Try again once it is complete",
                refused=True,
            )
        return data

    def find(self, key: str, start: int = 0, stop: int | None = None) -> tuple[bytes, str] | None:
        """Return `object[start:stop]` and the ETag as the server wrote it, or None if absent."""
        where = {**self.sender.address, "Key": key}
        if start or stop is not None:
            first = min(start, _FAR)
            # HTTP has no empty range, so an empty read asks for one byte and drops it.
            last = "" if stop is None or stop > _FAR else max(stop - 1, first)
            where["Range"] = f"bytes={first}-{last}"

        def read(client: Any, attempt: Attempt) -> tuple[bytes, str]:
            reply = client.get_object(**where)
            body = _download(reply, attempt)
            if reply.get("VersionId", "null") != "null":
                self.is_versioned = True
            # A server may ignore the range and send everything.
            skip = 0 if reply.get("ContentRange") else start
            end = None if stop is None else skip + max(stop - start, 0)
            return body[skip:end], reply.get("ETag", "")

        result = self.sender.ask("read", key, read, answers=("NoSuchKey", 416))
        if isinstance(result, tuple):
            return result
        return (b"", "") if result.status == 416 else None


def _list_page(where: dict[str, str], client: Any, _: Attempt) -> Any:
    return client.list_objects_v2(**where)


def _download(reply: Any, attempt: Attempt) -> bytes:
    if reply.get("ContentLength", _FAR) <= PROGRESS_BYTES:
        return bytes(reply["Body"].read())
    body = io.BytesIO()
    while chunk := reply["Body"].read(PROGRESS_BYTES):
        body.write(chunk)
        attempt.made_progress()
    return body.getvalue()


def _bare(etag: str) -> str:
    return etag.removeprefix("W/").strip('"')
