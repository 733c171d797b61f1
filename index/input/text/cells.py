"""What every reader of text produces: a run of rows whose values are still text."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from index.values.buffers import bitmap

# In CSV and logs, these stand for null in any column but one of text.
NULL_WORDS = frozenset(
    {"", "-", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "NULL", "Null", "null", "None", "\\N"}
)


@dataclass(frozen=True)
class Style:
    """What a file's format says about its values, beyond their text."""

    delimiter: str | None = None  # None if the file is not delimited.
    json: bool = False
    unnamed: frozenset[str] = frozenset()  # The columns that the header leaves blank.
    quoted: frozenset[str] = frozenset()  # The columns whose numbers are in quotes.
    all_quoted: bool = False
    types: dict[str, pa.DataType] = field(default_factory=dict)  # Those that the format fixes.
    time: str | None = None  # The column that holds the event's time, if the format says.


@dataclass
class Cells:
    """Rows of one or several documents. Columns that none of these rows has may be left out."""

    rows: int
    # Dictionary-encoded, so that each distinct value is examined and converted once. Those of JSON
    # are JSON text, with their quotes.
    columns: dict[str, pa.DictionaryArray]
    style: Style
    place: Callable[[int], str]  # Gives a row's file and line. It is slow, and is for messages.
    origins: NDArray[np.int32] | None = None  # Each row's document, counted from 0. None for 0.

    def kept(self) -> "Cells":
        """These cells for the second pass. `place` would keep the rows' text in memory."""
        return replace(self, place=str)

    def filter(self, keep: NDArray[np.bool_]) -> "Cells":
        """These cells without some rows, and without the values that only those rows had."""
        mask = pa.Array.from_buffers(pa.bool_(), self.rows, [None, bitmap(keep)])
        kept, place = np.flatnonzero(keep), self.place
        return replace(
            self,
            rows=len(kept),
            columns={
                name: column.filter(mask).dictionary_decode().dictionary_encode()
                for name, column in self.columns.items()
            },
            place=lambda row: place(int(kept[row])),
            origins=None if self.origins is None else self.origins[kept],
        )
