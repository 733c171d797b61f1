"""The two kinds of piece: surveyed text, and Parquet row groups."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from index.input.columns import from_keys
from index.input.inference.decision import Readings
from index.input.inference.mixed import as_loose
from index.input.inference.reading import Reading, takes_text, without_nulls
from index.input.inference.survey import Survey
from index.input.origins.listing import Document, changed
from index.input.parquet import Groups
from index.input.pieces import Piece
from index.input.spool import Kept, Packed
from index.input.text.cells import Cells
from index.input.text.json_values import as_cells, compacted
from index.input.typed import adjusted
from index.values import LOOSE, convert, type_for
from index.values.buffers import from_numpy, valid
from index.values.parsing.checks import MisfitError


@dataclass(frozen=True)
class TextPiece(Piece):
    survey: Survey
    readings: Readings
    kept: Kept  # What the survey parsed, if there was room to keep it.

    @property
    def lone_document(self) -> Document | None:
        return None if self.kept else super().lone_document

    def _batches(self) -> Iterator[pa.RecordBatch]:
        if self.readings:
            survey = replace(self.survey, documents=self.documents)
            for run in self.kept or survey.read_again(self.settings):
                yield self._batch(run.cells() if isinstance(run, Packed) else run)

    @cached_property
    def _twins(self) -> list[str]:
        """Names that differ only in case. Each batch needs them all, or a table merges them."""
        return [name for name in self.readings if name.casefold() in self.survey.twins]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """The column of each name. Other names that differ only in case share the first."""
        first: dict[str, str] = {}
        shared = {name: first.setdefault(name.casefold(), name) for name in self.readings}
        return shared | {name: name for name in self._twins}

    def _batch(self, cells: Cells) -> pa.RecordBatch:
        arrays: dict[str, pa.Array] = {}
        for spelling, column in cells.columns.items():
            if spelling in self.readings:
                name, values = self._spellings[spelling], self._column(column, spelling)
                arrays[name] = _either(arrays[name], values) if name in arrays else values
            elif spelling not in cells.style.unnamed:
                raise changed(self.documents)
        # A batch of empty objects needs a column to have rows.
        for name in self._twins or ([] if arrays else list(self.readings)[:1]):
            arrays.setdefault(name, pa.nulls(cells.rows, self.readings[name].type))
        batch = pa.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays))
        if cells.style.time in arrays:
            batch = batch.replace_schema_metadata({"time": cells.style.time})
        return self._with_constants(from_keys(batch) if cells.style.json else batch, cells.origins)

    def _column(self, column: pa.DictionaryArray, name: str) -> pa.Array:
        try:
            values = self._values(column.dictionary, self.readings[name])
        except MisfitError:
            raise changed(self.documents) from None
        in_order = self.survey.style.json and len(values) == len(column)
        return values if in_order else values.take(column.indices)

    def _values(self, texts: pa.Array, reading: Reading) -> pa.Array:
        kind = reading.type
        if self.survey.style.json:
            if kind == LOOSE:
                return pa.ExtensionArray.from_storage(LOOSE, compacted(texts))
            texts = as_cells(texts, kind)
        texts = without_nulls(texts, self.settings.nulls, takes_text(kind))
        if kind == LOOSE:
            return as_loose(texts, reading.convention)
        return reading.convert_surveyed(texts)


def _either(one: pa.Array, other: pa.Array) -> pa.Array:
    """One column from two spellings of its name, of which no row has both."""
    kind = type_for(one.type, other)
    both = pa.concat_arrays([convert(one, kind), convert(other, kind)])
    return both.take(from_numpy(np.arange(len(one)) + len(one) * valid(other), pa.int64()))


@dataclass(frozen=True)
class ParquetPiece(Piece):
    groups: Groups

    def _batches(self) -> Iterator[pa.RecordBatch]:
        (document,) = self.documents
        for batch in self.groups.read(document, self.settings.limits):
            for part in adjusted(batch, self.settings, f"{document.name}: "):
                yield self._with_constants(part, None)
