"""Parts of a load of files that can be read on their own, in any process."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from index.input.options import Settings
from index.input.origins.fetching import fetched
from index.input.origins.listing import Document, changed


@dataclass(frozen=True)
class Piece(ABC):
    """A picklable part of a load, of exactly `rows` rows."""

    rows: int
    settings: Settings
    constants: dict[str, pa.Array]  # The columns that hold one value for each document.
    documents: list[Document]  # Those that its rows come from.

    @abstractmethod
    def _batches(self) -> Iterator[pa.RecordBatch]: ...

    @property
    def lone_document(self) -> Document | None:
        """The document that `read` will open, if there is exactly one."""
        return self.documents[0] if len(self.documents) == 1 else None

    def read(self) -> Iterator[pa.RecordBatch]:
        rows = 0
        for batch in self._batches():
            rows += batch.num_rows
            if rows > self.rows:
                raise changed(self.documents)
            yield batch
        if rows != self.rows:
            raise changed(self.documents)

    def _with_constants(self, batch: pa.RecordBatch, origins: np.ndarray | None) -> pa.RecordBatch:
        if self.constants:
            codes = np.zeros(len(batch), np.int32) if origins is None else origins
            indices = pa.Array.from_buffers(pa.int32(), len(batch), [None, pa.py_buffer(codes)])
            for name, values in self.constants.items():
                batch = batch.append_column(name, values.take(indices))
        return batch


def read_pieces(pieces: Iterable[Piece]) -> Iterator[pa.RecordBatch]:
    """Read pieces in order, fetching small S3 objects ahead. Each is let go once it is read."""
    waiting = deque(pieces)
    if not waiting:
        return
    documents = [piece.lone_document for piece in waiting]
    entries = fetched([each.entry for each in documents if each], waiting[0].settings.limits)
    del pieces
    for document in documents:
        piece = waiting.popleft()
        if document:
            piece = replace(piece, documents=[Document(next(entries), document.member)])
        yield from piece.read()
