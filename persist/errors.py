"""The errors of `persist`. There is one for each thing that a caller would do differently."""


class PersistError(Exception):
    """The base of every error that `persist` raises."""


class RejectedError(PersistError):
    """The request was refused. It took no seqno and changed nothing."""


class ConflictError(RejectedError):
    """What a transaction read has changed, or a seal was not the expected one but `seal`."""

    def __init__(self, message: str, seal: int = 0) -> None:
        super().__init__(message)
        self.seal = seal


class NotFoundError(PersistError):
    """The store, stream, table, pin or version does not exist."""


class InvalidMetaError(PersistError):
    """A `BlobMeta` breaks one of its rules."""


class CorruptionError(PersistError):
    """A stored object is damaged or missing. The message names it."""


class ExpiredError(PersistError):
    """`gc` has passed the version that was being read, or the data that was being staged."""


class CommitUnknownError(PersistError):
    """The commit is either wholly there or wholly absent, and this process cannot tell which."""


class StorageError(PersistError):
    """The storage failed, or cannot hold a store.

    A `Blob` sets `unapplied` when it is certain that the failed write did not and will not land.
    `refused` means that the storage works, and will not serve this one request.
    """

    def __init__(self, message: str, unapplied: bool = False, *, refused: bool = False) -> None:
        super().__init__(message)
        self.unapplied, self.refused = unapplied, refused


class DestroyedError(RejectedError, NotFoundError):
    """A handle outlived its stream: a read finds nothing, and a write is refused."""


class CommitInterruptedError(CommitUnknownError, StorageError):
    """The storage failed in the middle of a commit, and kept failing."""
