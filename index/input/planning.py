"""Plans a load of files: surveys them, decides the types, and cuts the work into pieces."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from index.errors import InputError
from index.input.columns import ByName, check_width
from index.input.constants import file_columns
from index.input.formats import DELIMITED, format_of
from index.input.inference.bad_rows import read_cells
from index.input.inference.decision import Readings, StoredTexts, decide
from index.input.inference.survey import Survey
from index.input.notes import Notes
from index.input.options import InputLimits, Settings
from index.input.origins.contents import Content, open_contents
from index.input.origins.listing import Document, InputFile
from index.input.parquet import Groups, split_parquet
from index.input.pieces import Piece
from index.input.second_pass import ParquetPiece, TextPiece
from index.input.spool import Keeper, Kept, Packed, Spool
from index.input.text.cells import Cells
from index.input.time_zones import ZoneWatch, with_other_zoning

_MOST_BUNDLED = 1000


@dataclass
class Part:
    """What the first pass found in some documents. It becomes one piece."""

    found: Survey | Groups
    documents: list[Document]
    rows: list[int]  # Of each document.
    kept: Kept = field(default_factory=list)


@dataclass
class Findings:
    """What the first pass found in some files, in their order."""

    parts: list[Part] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)

    def spooled(self, spool: Spool) -> "Findings":
        """Move what a worker has kept out of memory, or else let go of it."""
        for part in self.parts:
            if not all(run.move_to(spool) for run in part.kept if isinstance(run, Packed)):
                part.kept = []
        return self


def bundles(entries: Iterable[InputFile], limits: InputLimits) -> Iterator[list[InputFile]]:
    """Group the files so that each group is large enough to be one task for a worker."""
    bundle: list[InputFile] = []
    size = 0
    for entry in entries:
        if bundle and (size + entry.ref.size > limits.bundle_bytes or len(bundle) == _MOST_BUNDLED):
            yield bundle
            bundle, size = [], 0
        bundle.append(entry)
        size += entry.ref.size
    if bundle:
        yield bundle


def survey_files(
    settings: Settings,
    entries: Sequence[InputFile],
    keeper: Keeper,
    report: Callable[[int], None] | None = None,
) -> Findings:
    """The first pass. `report` gets the bytes read."""
    return _Surveyor(settings, keeper, report).run(entries)


class _Surveyor:
    def __init__(
        self, settings: Settings, keeper: Keeper, report: Callable[[int], None] | None
    ) -> None:
        self._settings, self._keeper, self._report = settings, keeper, report
        self._findings = Findings()
        self._bytes_before = 0
        self._current: Content | None = None

    def run(self, entries: Sequence[InputFile]) -> Findings:
        settings, found = self._settings, self._findings
        contents = open_contents(entries, settings.limits, found.notes)
        for (format, _), group in groupby(enumerate(contents), self._kind):
            together = (content for _, content in group)
            if format == "parquet":
                self._parquet(next(together))
            else:
                self._text(format, together)
        return found

    def _kind(self, numbered: tuple[int, Content]) -> tuple[str, int | None]:
        """Consecutive documents of one kind share a survey. Each delimited one has its own."""
        number, content = numbered
        if self._current and self._current.document.entry is not content.document.entry:
            self._bytes_before += self._current.document.entry.ref.size
        self._current = content
        format = format_of(content, self._settings, self._findings.notes)
        return format, number if format in ("parquet", *DELIMITED) else None

    def _parquet(self, content: Content) -> None:
        document = content.document
        parts = split_parquet(document, content.is_packed, self._settings.limits)
        self._keeper.room -= len(document.entry.data or b"")
        kept = document if self._keeper.room >= 0 else _without_copy(document)
        self._findings.parts += [Part(groups, [kept], [groups.rows]) for groups in parts]

    def _text(self, format: str, contents: Iterable[Content]) -> None:
        survey, found = Survey(format), self._findings
        parsed: Kept = []
        rows = Counter[int]()

        def listed() -> Iterator[Content]:
            for content in contents:
                survey.documents.append(_without_copy(content.document))
                yield content

        for cells in read_cells(listed(), format, self._settings, found.notes):
            survey.observe(cells, self._settings)
            rows.update(_rows_by_document(cells))
            if self._report and self._current:
                self._report(self._bytes_before + self._current.position())
            if (kept := self._keeper.keep(cells)) is None:
                parsed.clear()  # The keeper takes nothing more, so the documents are read again.
            else:
                parsed.append(kept)
        counts = [rows[at] for at in range(len(survey.documents))]
        found.parts.append(Part(survey, survey.documents, counts, parsed))


def _rows_by_document(cells: Cells) -> dict[int, int]:
    if cells.origins is None:
        return {0: cells.rows}
    origins, rows = np.unique(cells.origins, return_counts=True)
    return dict(zip(origins.tolist(), rows.tolist(), strict=True))


def _without_copy(document: Document) -> Document:
    """Let go of the bytes of an S3 object, which can be fetched again."""
    entry = document.entry
    return (
        document if entry.bucket is None else Document(entry._replace(data=None), document.member)
    )


def plan(
    parts: Sequence[Part], settings: Settings, notes: Notes, stored: StoredTexts | None
) -> list[Piece]:
    """A piece for each part."""
    surveys = [part.found for part in parts if isinstance(part.found, Survey)]
    decided = iter(decide(surveys, settings, notes, stored))
    constants = file_columns([each for part in parts for each in part.documents], settings)
    pieces: list[Piece] = []
    names, start, zones = dict.fromkeys(constants), 0, ZoneWatch(settings, notes)
    for part in parts:
        found, documents = part.found, part.documents
        readings = next(decided) if isinstance(found, Survey) else {}
        types = _types_as_written(found, readings)
        for name, kind in types.items():
            zones.see(name, kind)
        # A slice would be pickled with the whole of its array, so each is copied.
        values = {
            name: pa.concat_arrays([constants[name][start : start + len(documents)]])
            for name in _added(list(constants), ByName(types), documents, settings)
        }
        if isinstance(found, Groups):
            pieces.append(ParquetPiece(found.rows, settings, values, documents, found))
        else:
            # The evidence is large, and the second pass has no use for it.
            survey, rows = replace(found, columns={}), found.rows if readings else 0
            pieces.append(TextPiece(rows, settings, values, documents, survey, readings, part.kept))
        names |= dict.fromkeys(types)
        start += len(documents)
    check_width(names, settings.limits.columns, "the input")
    _note_unused_options(list(names), settings, notes)
    return pieces


def _types_as_written(found: Survey | Groups, readings: Readings) -> dict[str, pa.DataType]:
    """Text is read as the table's type, which hides whether its times had a zone."""
    if isinstance(found, Groups):
        return dict(zip(found.schema.names, found.schema.types, strict=True))
    types = {}
    for name, reading in readings.items():
        # A log format says for itself in which zone its times are.
        differs = found.columns[name].other_zoning and name not in found.style.types
        types[name] = with_other_zoning(reading.type) if differs else reading.type
    return types


def _added(
    names: list[str], own: ByName[pa.DataType], documents: list[Document], settings: Settings
) -> list[str]:
    """The file name and partition columns to add: those that the documents do not have."""
    if settings.filename and own.spelling(settings.filename):
        raise InputError(
            f"{documents[0].name} has a column {settings.filename!r} of its own. "
            "Give --filename another name"
        )
    return [name for name in names if own.spelling(name) is None]


def _note_unused_options(names: list[str], settings: Settings, notes: Notes) -> None:
    if not names:
        return
    present = {name.casefold() for name in (*names, *settings.known.entries)}
    parents = {name[:at] for name in present for at, mark in enumerate(name) if mark == "."}
    given = settings.given
    options = {
        "--type": given.types,
        "--time-format": given.time_format,
        "--flatten": given.flatten,
    }
    for flag, columns in options.items():
        for column in columns:
            folded = column.casefold()
            inside = flag != "--flatten" and folded.partition(".")[0] in present & settings.flatten
            if (
                folded not in present
                and not inside
                and not (flag == "--flatten" and folded in parents)
            ):
                text = f"{flag} names {column!r}, which is not a column of the input or the table"
                notes.add(text, text)
