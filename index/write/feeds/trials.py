"""Finding the files that made a load fail, by reading ever smaller groups without storing them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from index.errors import InputError
from index.format.ids import add_ids, common, ids_of, spans_of
from index.format.manifest import Manifest
from index.format.version import NOT_CREATED, TableVersion
from index.input import InputFile, Source
from index.input.fingerprints import is_about_one_file
from index.input.planning import bundles
from index.values import NeedsText
from index.values.buffers import whole
from index.write.cutting import cut
from index.write.feeds.selection import Selection
from index.write.keys import LoadKeys, shown
from index.write.schema import Draft


class Trials:
    """Tries files in order. Each must fit the table as those that passed before it leave it."""

    def __init__(
        self, version: TableVersion, source: Source, selection: Selection, unique: bool
    ) -> None:
        self._version, self._selection, self._unique = version, selection, unique
        self._source, self._manifest = replace(source, quiet=True), version.manifest
        self._keys: set[object] = set()

    def failures(self) -> Iterator[tuple[str, Exception]]:
        """Yield the real name of each file that fails, and its error."""
        for bundle in bundles(self._selection.entries, self._source.limits):
            yield from self._among(bundle)

    def _among(self, entries: Sequence[InputFile]) -> Iterator[tuple[str, Exception]]:
        try:
            self._try(entries)
        except Exception as error:
            if not is_about_one_file(error):
                raise
            if len(entries) == 1:
                yield entries[0].ref.name, error
                return
        else:
            return
        yield from self._among(entries[: len(entries) // 2])
        yield from self._among(entries[len(entries) // 2 :])

    def _try(self, entries: Sequence[InputFile]) -> None:
        version, creating = self._version, self._version.streams.id == NOT_CREATED
        draft = Draft(version.name, self._manifest, version.tally, creating, 0, partial=True)
        keys: set[object] = set()
        try:
            batches = self._source.only(entries).batches(version.manifest.types)
            for manifest, fields, rows in cut(batches, draft, 0, version.limits):
                for own, column in zip(fields, rows.columns, strict=True):
                    if self._unique and own.id == manifest.key:
                        self._check_keys(manifest, whole(column), keys)
        except NeedsText as error:
            raise draft.explained(error, error.column or "") from None
        self._manifest = draft.manifest
        self._keys |= keys

    def _check_keys(self, manifest: Manifest, column: pa.Array, keys: set[object]) -> None:
        clashes = LoadKeys.of_column(column, False).in_table(self._version)
        theirs = add_ids({}, np.setdiff1d(clashes.theirs, list(self._selection.grown.values())))
        live = ids_of(common(theirs, self._version.live(spans_of(theirs))))
        taken = set(clashes.ours[np.isin(clashes.theirs, live)].tolist())
        for at, key in enumerate(column.to_pylist()):
            if key is not None and (at in taken or key in keys or key in self._keys):
                raise InputError(
                    f"the key {manifest.key_name} = {shown(column[at])} is taken. on_conflict="
                    "'ignore' (--on-conflict ignore) skips such rows, and an upsert replaces them"
                )
            keys.add(key)
