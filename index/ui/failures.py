"""How each failure is reported: its HTTP status, and the kind by which the page shows it."""

import msgspec
import pyarrow as pa

from index import QueryError, ScanCancelledError
from index.render.sinks import OutputError
from persist import CorruptionError, ExpiredError, NotFoundError, PersistError, RejectedError


class TokenError(Exception):
    """The request lacks this run's token."""


class ReplacedError(Exception):
    """The page shows a version of a store that another has since replaced."""


class StalledError(Exception):
    """The storage has not answered yet, though it has not failed either."""


_KINDS: dict[type[Exception], tuple[int, str]] = {
    TokenError: (403, "token"),
    QueryError: (400, "mistake"),
    RejectedError: (400, "mistake"),
    OutputError: (400, "mistake"),
    msgspec.MsgspecError: (400, "mistake"),
    UnicodeError: (400, "mistake"),
    pa.ArrowException: (400, "mistake"),
    NotFoundError: (404, "missing"),
    ExpiredError: (410, "expired"),
    ReplacedError: (410, "replaced"),
    CorruptionError: (500, "damaged"),
    PersistError: (503, "storage"),
    StalledError: (503, "stalled"),
    ScanCancelledError: (504, "slow"),
}
EXPECTED = tuple(_KINDS)


def report_of(error: Exception) -> tuple[int, dict[str, str]]:
    """Return the status and the body of the answer. Any error that is not expected is a bug."""
    known = (_KINDS[each] for each in type(error).__mro__ if each in _KINDS)
    status, kind = next(known, (500, "fault"))
    return status, {"kind": kind, "message": str(error)}
