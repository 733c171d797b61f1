"""Rows as CSV, which no spreadsheet runs and no reader splits in the wrong place."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from index.render.escapes import ACTIVE, visible
from index.render.sinks import Sink
from index.render.text_arrays import as_lines, changed, filled, joined, matching, rewritten
from index.render.values import plain_columns, text_of
from index.values import is_number
from index.values.buffers import text_array

_FORMULA = r"^(\s*[-=+@]|[\t\r])"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"
# Other delimiters too, so that no reader that guesses the delimiter splits a field.
_NEEDS_QUOTES = r'[",;|\t\r\n]|^$|^[ #]| $'


def guard_note(guarded: int) -> str:
    """Tell the user that a CSV file does not hold the values as they are stored."""
    values = "1 value" if guarded == 1 else f"{guarded:,} values"
    return (
        f"{values} got a ' in front, so that a spreadsheet runs no formula. "
        "JSON Lines and Parquet keep every value as it is"
    )


class CsvWriter:
    """Writes a header with the first batch. `guard` puts a ' before what looks like a formula."""

    def __init__(self, sink: Sink, guard: bool) -> None:
        self._sink, self._guard = sink, guard
        self._begun = False

    def write(self, batch: pa.RecordBatch) -> int:
        """Return how many values were guarded."""
        if not batch.num_columns:
            return 0
        guarded = 0
        if not self._begun:
            self._begun = True
            guarded = self._write([text_array([name]) for name in batch.schema.names])
        return guarded + self._write(plain_columns(batch))

    def _write(self, columns: Sequence[pa.Array]) -> int:
        # Readers skip a blank line, so a null that is alone in its row needs the quotes.
        null = '""' if len(columns) == 1 else ""
        texts, guarded = zip(*map(self._fields, columns), strict=True)
        fields = [filled(each, null) for each in texts]
        self._sink.write_text(as_lines(joined(*fields, between=",")))
        return sum(guarded)

    def _fields(self, values: pa.Array) -> tuple[pa.Array, int]:
        texts, guarded = text_of(values), 0
        if is_number(values.type) or pa.types.is_primitive(values.type):
            return texts, guarded
        if self._guard and (risky := matching(texts, _FORMULA)).true_count:
            risky = pc.and_not(risky, matching(texts, _NEGATIVE_NUMBER))
            texts, guarded = changed(texts, risky, lambda some: joined("'", some)), risky.true_count
        if self._sink.is_terminal:
            texts = rewritten(texts, ACTIVE, visible)
        return changed(texts, matching(texts, _NEEDS_QUOTES), _quoted), guarded


def _quoted(texts: pa.Array) -> pa.Array:
    return joined('"', pc.replace_substring(texts, '"', '""'), '"')
