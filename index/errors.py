"""The caller's two kinds of mistake. The scan's own errors are in `index.scan`."""


class QueryError(ValueError):
    """A key, term, query, filter or cursor is not valid."""

    # For a mistake at one place in a filter's text, how many characters come before it.
    position: int | None = None


class InputError(ValueError):
    """The data cannot be stored as given. Nothing of it was committed."""


class FailedFilesError(InputError):
    """Nothing of some files of a feed was committed, and the others were. Each arg is one line."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class DuplicateKeyError(InputError):
    """A row's key is in the table already, or is in the data twice.

    Attributes:
        key: The key's value.
    """

    def __init__(self, message: str, key: object = None) -> None:
        super().__init__(message)
        self.key = key
