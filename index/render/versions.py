"""A version of a store, as people type it."""

import re
from datetime import datetime

from index.errors import QueryError
from persist.bulk import Version

# No pin has such a name, so it is a version or a time that is misspelt.
_NUMBER_OR_DATE = re.compile(r"[+-]?\d*\.?\d+|\d{4}-\d\d?|\d{1,4}([-/.]\d{1,4}){2}([T ].*)?")


def read_version(text: str) -> Version:
    """Return the number, the time or the name of a pin that the text gives."""
    if re.fullmatch(r"-?[0-9]{1,30}", text):
        return int(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    if _NUMBER_OR_DATE.fullmatch(text.strip()):
        raise QueryError(
            f"{text!r} is not a pin, a version number, or a time such as 2025-03-14T09:30"
        )
    return text
