"""What a load reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class LoadReport:
    """What one load did.

    Attributes:
        version: Its commit. For a repeat, that of the first load, and otherwise the newest version.
        outcome: `committed`; `repeated` if its idempotency key had been used; or `unchanged` if
            it had no new file or row. The last two change no row, and add nothing to the history.
        added: How many rows it added.
        deleted: How many rows it deleted.
    """

    version: int
    outcome: Literal["committed", "repeated", "unchanged"]
    added: int = 0
    deleted: int = 0
