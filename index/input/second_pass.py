"""The two kinds of piece: surveyed text, and Parquet row groups."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from index.errors import InputError
from index.input.inference.decision import Readings
from index.input.inference.reading import Reading, takes_text, without_nulls
from index.input.inference.survey import Survey
from index.input.origins.listing import Document
from index.input.parquet import Groups
from index.input.pieces import Piece
from index.input.text.cells import Cells
from index.input.typed import adjusted
from index.values.parsing.checks import MisfitError


@dataclass(frozen=True)
class TextPiece(Piece):
    survey: Survey
    readings: Readings
    kept: list[Cells] | None = None  # What the survey parsed, if there was room to keep it.

    @property
    def lone_document(self) -> Document | None:
        documents = self.survey.documents
        return documents[0] if len(documents) == 1 and not self.kept else None

    def with_document(self, document: Document) -> Piece:
        return replace(self, survey=replace(self.survey, documents=[document]))

    def _changed(self) -> InputError:
        return self.survey.changed()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        if self.readings:
            runs: Iterable[Cells] = self.kept or self.survey.read_again(self.settings)
            yield from map(self._batch, runs)

    @cached_property
    def _twins(self) -> list[str]:
        """Names that differ only in case. Each batch needs them all, or a table merges them."""
        counts = Counter(name.casefold() for name in self.readings)
        return [name for name in self.readings if counts[name.casefold()] > 1]

    def _batch(self, cells: Cells) -> pa.RecordBatch:
        arrays = {
            name: self._column(column, self.readings[name])
            for name, column in cells.columns.items()
            if name in self.readings
        }
        if len(arrays) < len(cells.columns.keys() - cells.style.unnamed):
            raise self._changed()
        # A batch of empty objects needs a column to have rows.
        for name in self._twins or ([] if arrays else list(self.readings)[:1]):
            arrays.setdefault(name, pa.nulls(cells.rows, self.readings[name].type))
        batch = pa.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays))
        if cells.style.time in arrays:
            batch = batch.replace_schema_metadata({"time": cells.style.time})
        return self._with_constants(batch, cells.origins)

    def _column(self, column: pa.DictionaryArray, reading: Reading) -> pa.Array:
        values = without_nulls(column.dictionary, self.settings.nulls, takes_text(reading.type))
        try:
            return reading.convert_surveyed(values).take(column.indices)
        except MisfitError:
            raise self._changed() from None


@dataclass(frozen=True)
class ParquetPiece(Piece):
    groups: Groups

    @property
    def lone_document(self) -> Document:
        return self.groups.document

    def with_document(self, document: Document) -> Piece:
        return replace(self, groups=replace(self.groups, document=document))

    def _changed(self) -> InputError:
        name = self.groups.document.name
        return InputError(f"{name} changed while it was being read. Load it again")

    def _batches(self) -> Iterator[pa.RecordBatch]:
        place = f"{self.groups.document.name}: "
        for batch in self.groups.read(self.settings.limits):
            for part in adjusted(batch, self.settings, place):
                yield self._with_constants(part, None)
