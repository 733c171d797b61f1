"""`prepare` turns whatever a load was given into a `Source`, which is all that a table sees.

The readers are imported where they are used, since a command that only queries needs none.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa

from index.errors import InputError
from index.input.columns import check_width
from index.input.files import Files, check_options, find_entries, is_piped
from index.input.memory import is_repeatable, is_tabular, peek, read_memory
from index.input.notes import Notes
from index.input.options import InputLimits, Known, Options, Settings, merged
from index.input.origins.fetching import spooled
from index.input.origins.listing import InputFile, Listing
from index.input.origins.names import named_format
from index.input.pieces import Piece, read_pieces
from index.input.time_zones import ZoneWatch
from index.notes import note
from index.values import LOOSE

if TYPE_CHECKING:
    from index.input.planning import Findings

_SURVEY_SHARE = 0.3  # Of the progress over files.

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Source:
    """The data of one load. Every fault of the data is an `InputError`."""

    options: dict[str, Any]  # What the table should remember once this load is committed.
    _settings: Settings
    _data: object = None
    _entries: Sequence[InputFile] | None = None  # None for data that is not in files.
    listing: Listing = field(default_factory=Listing)
    new_only: bool = False
    stored_texts: Callable[[str], pa.Array] | None = None  # Gives some values of a text column.
    mixed: frozenset[str] = frozenset()  # Columns to read as `LOOSE`, whatever their type is.
    quiet: bool = False  # It writes no notes.
    # Once the files have been surveyed: the real name of each, in order, with its number of rows.
    counts: list[tuple[str, int]] = field(default_factory=list)

    @property
    def limits(self) -> InputLimits:
        return self._settings.limits

    @property
    def entries(self) -> Sequence[InputFile]:
        return self._entries or ()

    @property
    def files(self) -> list[InputFile]:
        """The files, as they were when they were listed. Pipes are not among them."""
        return [entry for entry in self.entries if entry.is_file]

    @property
    def repeatable(self) -> bool:
        """Whether the data can be read a second time."""
        if self._entries is None:
            return isinstance(self._data, pa.Schema) or is_repeatable(self._data)
        return all(entry.stream is None for entry in self._entries)

    @contextmanager
    def with_pipes_copied(self) -> Iterator["Source"]:
        """The same load, which can read its pipes and file objects again until the block ends."""
        with ExitStack() as cleanup:
            copies = [spooled(entry, self.limits, cleanup) for entry in self.entries]
            yield self if self._entries is None else replace(self, _entries=copies)

    def only(self, entries: Sequence[InputFile]) -> "Source":
        """The same load, of just these entries."""
        return replace(self, _entries=entries, counts=[])

    def with_settings(self, **changes: Any) -> "Source":
        return replace(self, _settings=replace(self._settings, **changes))

    def may_mix(self, column: str) -> bool:
        """Whether the data could be read again with this column among the `mixed`."""
        is_named = self._settings.is_named(column)
        return bool(self._entries) and column not in self.mixed and not is_named

    def listed_again(self) -> "Source":
        """The same load, of the files as they are now. A load with a pipe stays as it is."""
        if not isinstance(self._data, Files) or is_piped(self._data):
            return self
        listing = find_entries(self._data)
        return replace(self, _entries=listing.entries, listing=listing)

    def batches(self, known: Known, progress: Progress | None = None) -> Iterator[pa.RecordBatch]:
        """Stream the rows. Each batch may hold any of the columns.

        Untyped values take their column's type in `known` if that loses nothing. `progress` is
        called with the fraction done.
        """
        settings, report = self.settings(known), progress or (lambda fraction: None)
        if self._entries is None:
            yield from self._from_memory(settings, report)
        else:
            with self.with_pipes_copied() as own:
                yield from self._from_files(list(own.entries), settings, report)
        report(1.0)

    def pieces(
        self, known: Known, map: Callable[..., Iterable[Any]], nearby: bool = False
    ) -> list[Piece]:
        """Pieces that give, in order, what `batches` gives. `map` runs the first pass.

        Workers that are `nearby`, on this machine, send back what they parse if there is room.
        """
        if self._entries is None:
            kind = type(self._data).__name__
            raise InputError(f"only files can be loaded on other processes, not a {kind}")
        if not self.repeatable:
            raise InputError(
                "standard input, pipes and file objects cannot be loaded on other processes. "
                "Save the data to a file"
            )
        from index.input.planning import bundles, survey_files
        from index.input.shares import share_size, shares
        from index.input.spool import Keeper, Spool

        settings = self.settings(known)
        work = list(bundles(shares(self._entries), self.limits))
        sizes = [sum(share_size(entry) for entry in bundle) for bundle in work]
        room, total, spool = self.limits.spool_bytes * nearby, sum(sizes) or 1, Spool()
        keepers = [Keeper(0, room * size // total, None) for size in sizes]
        findings = map(partial(survey_files, settings), work, keepers)
        return self._planned((found.spooled(spool) for found in findings), settings)

    def settings(self, known: Known) -> Settings:
        return replace(self._settings, types={**known, **dict.fromkeys(self.mixed, LOOSE)})

    def _planned(self, findings: Iterable["Findings"], settings: Settings) -> list[Piece]:
        from index.input.planning import plan

        notes, parts = Notes(), []
        for name, reason in self.listing.passed_over:
            notes.add(reason, f"{name} was passed over, since {reason}")
        for found in findings:
            parts += found.parts
            notes.merge(found.notes)
        pieces = plan(parts, settings, notes, self.stored_texts)
        self.counts[:] = [
            (document.entry.ref.name, rows)
            for part, piece in zip(parts, pieces, strict=True)
            if piece.rows
            for document, rows in zip(part.documents, part.rows, strict=True)
        ]
        if not self.quiet:
            notes.write()
        return pieces

    def _from_memory(self, settings: Settings, report: Progress) -> Iterator[pa.RecordBatch]:
        done, total = 0, len(self._data) if isinstance(self._data, list | pa.Table) else 0
        names: set[str] = set()
        zones = ZoneWatch(settings, notes := Notes())
        for batch in read_memory(self._data, settings):
            for column in batch.schema:
                zones.see(column.name, column.type)
            names.update(batch.schema.names)
            check_width(names, self.limits.columns, "the data")
            yield batch
            done += batch.num_rows
            if done < total:
                report(done / total)
        notes.write()

    def _from_files(
        self, entries: list[InputFile], settings: Settings, report: Progress
    ) -> Iterator[pa.RecordBatch]:
        from index.input.planning import survey_files
        from index.input.spool import Keeper, Spool

        size, start = sum(entry.ref.size for entry in entries) or 1, 0.0

        def surveyed(read: int) -> None:
            nonlocal start
            start = max(start, _SURVEY_SHARE * min(read / size, 1.0))
            report(start)

        keeper = Keeper(self.limits.keep_bytes, self.limits.spool_bytes, Spool())
        found = survey_files(settings, entries, keeper, surveyed)
        pieces = self._planned([found], settings)
        done, rows = 0, sum(piece.rows for piece in pieces) or 1
        batches = read_pieces(pieces)
        del found, pieces  # They hold what the first pass kept.
        for batch in batches:
            yield batch
            done += batch.num_rows
            report(min(1.0, start + (1 - start) * done / rows))


def prepare(
    data: object,
    remembered: Mapping[str, Any],
    limits: InputLimits | None = None,
    strict: bool = False,
) -> Source:
    """Check the options and list the files, without reading any data.

    `remembered` holds the options of the table's earlier loads. `strict` says that the table's
    types cannot change.
    """
    earlier = msgspec.convert(dict(remembered), Options, builtin_types=[bytes])
    settings = Settings(earlier=earlier, limits=limits or InputLimits(), strict=strict)
    if isinstance(data, Iterator) and not is_tabular(data) and not hasattr(data, "read"):
        first, data = peek(data)
        data = list(data) if _is_place(first) else data
    if _is_place(data) or (isinstance(data, list | tuple) and data and _is_place(data[0])):
        data = Files(data)  # type: ignore[arg-type]
    if not isinstance(data, Files):
        return Source(dict(remembered), settings, data)
    given = check_options(data)
    listing = find_entries(data)
    entries = listing.entries
    for problem in listing.unmatched:
        note(problem)
    if given.format:
        named = named_format(entries[0].name) if entries else earlier.named_as
        named = named if named not in ("log", given.format) else None
        given = msgspec.structs.replace(given, named_as=named)
    settings = replace(settings, given=given, skip_bad_rows=bool(data.skip_bad_rows))
    return Source(merged(remembered, given), settings, data, entries, listing, data.new_only)


def _is_place(data: object) -> bool:
    if isinstance(data, str | os.PathLike):
        return True
    # A row may well have a field named "read".
    return not is_tabular(data) and callable(getattr(data, "read", None))
