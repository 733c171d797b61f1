"""Values as the text of the page's tables and lists."""

import pyarrow as pa

from index.render.values import text_of

_MOST_CHARACTERS = 400
_LAST_CHARACTERS = 60


def texts_of(values: pa.ChunkedArray) -> list[str | None]:
    return [text for chunk in values.chunks for text in text_of(chunk).to_pylist()]


def shortened(text: str | None) -> str | None:
    """Cut a long text in its middle, since long names often differ only at their ends."""
    if text is None or len(text) <= _MOST_CHARACTERS:
        return text
    start = text[: _MOST_CHARACTERS - _LAST_CHARACTERS]
    return f"{start}\N{HORIZONTAL ELLIPSIS}{text[-_LAST_CHARACTERS:]}"
