"""Values as the text of the page's tables and lists."""

import pyarrow as pa

from index.render.values import text_of
from index.ui.fields import ShownField
from index.values.buffers import whole
from index.values.readings import as_times

_MOST_CHARACTERS = 400
_LAST_CHARACTERS = 60


def texts_of(values: pa.Array | pa.ChunkedArray) -> list[str | None]:
    texts: list[str | None] = text_of(whole(values)).to_pylist()
    return texts


def texts_in(field: ShownField, values: pa.Array) -> list[str | None]:
    """The table's time is shown as one, also where it is a number or text."""
    if field.kind != "time":
        return texts_of(values)
    spelled = zip(texts_of(as_times(values)), texts_of(values), strict=True)
    return [time or text for time, text in spelled]


def shortened(text: str | None) -> str | None:
    """Cut a long text in its middle, since long names often differ only at their ends."""
    if text is None or len(text) <= _MOST_CHARACTERS:
        return text
    start = text[: _MOST_CHARACTERS - _LAST_CHARACTERS]
    return f"{start}\N{HORIZONTAL ELLIPSIS}{text[-_LAST_CHARACTERS:]}"
