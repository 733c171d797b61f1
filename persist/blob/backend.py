"""`Backend`, the storage interface inside `persist`, and the wrapper that makes any Blob one."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from persist.blob.deadline import DEFAULT_TIMEOUT, shared_deadline
from persist.blob.protocol import Blob
from persist.blob.wave import Check, wave
from persist.errors import PersistError, StorageError


class NotDurableError(StorageError):
    """The write could not be synced. It can be read back now, but a power cut may undo it."""


class Span(NamedTuple):
    """The bytes `[start, stop)` of an object."""

    key: str
    start: int
    stop: int


class Backend(Blob):
    """A `Blob` that has both optional members, and whose `str()` names its location.

    A `Backend` also promises that all its failures are `PersistError`s. Having the right methods
    does not show that, so a class counts as one only if it inherits from this class.
    """

    concurrency: int = 1
    timeout: float = DEFAULT_TIMEOUT

    def deadline(self) -> AbstractContextManager[None]:
        """Return a `with` block whose calls share one `timeout`. Only S3 requests heed it."""
        return shared_deadline(self.timeout)

    def get_many(self, spans: Sequence[Span], check: Check) -> Sequence[bytes | None]:
        """Do `get` for each span, in one round trip as far as `concurrency` allows.

        Args:
            spans: The arguments of each `get`.
            check: Is called before each request, on any thread, and during a wait for a reply.

        Returns:
            What each `get` gave, in order.
        """
        if self.concurrency > 1:
            return wave(lambda span: self.get(*span), spans, self.concurrency, check)
        found = []
        for span in spans:
            check()
            found.append(self.get(*span))
        return found

    def probe(self) -> None:
        """Raise `StorageError` if the storage cannot hold a store."""

    def keeps_deleted(self) -> bool:
        """Say whether replies so far have shown that `delete` only hides an object."""
        return False

    def __reduce__(self) -> tuple[Any, ...]:
        raise StorageError(
            f"{self} cannot be sent to another process. Use a folder, or an s3:// location "
            "opened without a client of your own"
        )


class GuardedBlob(Backend):
    """A user's own `Blob`, with its exceptions turned into `StorageError`."""

    def __init__(self, inner: Blob) -> None:
        self.inner = inner
        self.concurrency = getattr(inner, "concurrency", 1)
        if not isinstance(self.concurrency, int) or self.concurrency < 1:
            raise StorageError(
                f"the concurrency of {self} must be an int of 1 or more, not {self.concurrency!r}"
            )

    def __str__(self) -> str:
        kind = type(self.inner)
        return kind.__name__ if kind.__str__ is object.__str__ else str(self.inner)

    def probe(self) -> None:
        if probe := getattr(self.inner, "probe", None):
            with self._guard("pass its probe"):
                probe()

    def get(self, key: str, start: int = 0, stop: int | None = None) -> bytes | None:
        with self._guard(f"read {key}"):
            return self.inner.get(key, start, stop)

    def put_if_absent(self, key: str, data: bytes) -> bool:
        with self._guard(f"create {key}"):
            return _verdict("put_if_absent", self.inner.put_if_absent(key, data))

    def compare_and_swap(self, key: str, expected: bytes, data: bytes) -> bool:
        with self._guard(f"replace {key}"):
            return _verdict("compare_and_swap", self.inner.compare_and_swap(key, expected, data))

    def list(self, prefix: str = "", after: str = "") -> Iterator[tuple[str, int]]:
        with self._guard(f"list {prefix!r}"):
            yield from self.inner.list(prefix, after)

    def delete(self, keys: Sequence[str]) -> dict[str, str]:
        with self._guard(f"delete {len(keys)} objects"):
            return self.inner.delete(keys)

    @contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        try:
            yield
        except PersistError:
            raise
        except Exception as error:
            raise StorageError(
                f"{self} failed to {action}: {type(error).__name__}: {error}"
            ) from error


def _verdict(method: str, result: bool | None) -> bool:
    # A forgotten `return` would otherwise read as a lost race, and be tried again for ever.
    if result is None:
        raise TypeError(f"{method} must return True or False, not None")
    return result
