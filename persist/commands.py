"""The commands that `persist.apply` takes. Each is also what a log entry stores."""

from persist.state.commands import (
    Advance,
    AllowCompaction,
    Claim,
    Command,
    Compact,
    Destroy,
    Pin,
    RaiseFloor,
    Register,
    Rename,
    Restore,
    Seal,
    Spill,
    Unlink,
    Unpin,
    Write,
)
from persist.state.meta import Part

__all__ = [
    "Advance",
    "AllowCompaction",
    "Claim",
    "Command",
    "Compact",
    "Destroy",
    "Part",
    "Pin",
    "RaiseFloor",
    "Register",
    "Rename",
    "Restore",
    "Seal",
    "Spill",
    "Unlink",
    "Unpin",
    "Write",
]
