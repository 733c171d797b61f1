"""A cursor: where a page ended, as a short string that any process can resume from."""

import base64
import zlib
from typing import Annotated

import msgspec

from index.errors import QueryError

_MAX_LENGTH = 200
_Natural = Annotated[int, msgspec.Meta(ge=0)]


class Cursor(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """By id, `position` is a watermark: go on at it when ascending, and below it when descending.

    By a column, it is the id of the last row so far, whose value says where to go on.
    """

    store: bytes
    table: _Natural
    version: _Natural
    filter: bytes
    descending: bool
    position: _Natural
    order: bytes = b""  # Names the column of an ordered page.
    now: int | None = None  # What `now()` was for the first page, if the filter asks.

    def encode(self) -> str:
        """The first byte is msgpack's array tag, so the text never starts like a flag."""
        items = msgspec.structs.astuple(self)
        # A cursor that needs neither of the last two items is the same as release 1 made it.
        body = msgspec.msgpack.encode(items if self.order or self.now is not None else items[:-2])
        text = base64.urlsafe_b64encode(body + zlib.crc32(body).to_bytes(4)).decode()
        return text.rstrip("=")

    @classmethod
    def decode(cls, text: object) -> "Cursor":
        if isinstance(text, str) and len(text) <= _MAX_LENGTH:
            try:
                cursor = msgspec.msgpack.decode(
                    base64.urlsafe_b64decode(text + "==")[:-4], type=cls
                )
            except (ValueError, msgspec.MsgspecError):
                pass
            else:
                if cursor.encode() == text:
                    return cursor
        raise QueryError(
            f"the cursor {text!r:.100} is damaged, or is not a cursor. Pass it as a page gave it"
        )
