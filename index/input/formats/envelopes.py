"""Formats of JSON, in which one object may hold many events."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from operator import contains

import msgspec

from index.errors import InputError
from index.input.formats.declaration import Format, Sample
from index.input.formats.lines import Row
from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import Content
from index.input.text import documents, records
from index.input.text.cells import Cells
from index.input.text.records import Records
from index.input.text.repeats import note_repeats

_BEFORE_KEY = r'[\s[\x1e]*\{(?:[^{}"]++|"(?:[^"\\]++|\\.)*+")*?'
_LIST_OF_OBJECTS = re.compile(rb"(?s)\[\s*\{.*?\}\s*,\s*\{")


@dataclass(frozen=True, kw_only=True)
class JsonFormat(Format):
    keys: tuple[str, ...]  # An object that has one of these is opened. Any other is a row.
    events: Callable[[str, Row], list[Row]]  # Opens an object by its key. Values stay encoded.
    sign: str = ""  # A pattern that the start of a file must have too, to be recognised.
    streamed: str = "Records"  # A list of plain events that may be longer than the longest row.

    def recognises(self, sample: Sample) -> bool:
        first = rf'{_BEFORE_KEY}"(?:{"|".join(self.keys)})"\s*:'
        return bool(re.match(first, sample.text) and re.search(self.sign, sample.text))

    def read(
        self, contents: Iterable[Content], name: str, settings: Settings, notes: Notes
    ) -> Iterator[Cells]:
        opened = (self._records(content, settings, notes) for content in contents)
        return records.read_cells(opened, self.style(json=True), settings)

    def _records(self, content: Content, settings: Settings, notes: Notes) -> Iterator[Records]:
        count, unopened = 0, None
        for objects in documents.read_records(content, settings, notes, self.streamed):
            count += len(objects.rows)
            if any(any(map(contains, objects.rows, repeat(key))) for key in self.keys):
                objects = self._opened(objects, notes)
            elif objects.rows:
                unopened = objects
            yield objects
        if count == 1 and unopened:
            _note_wrapper(unopened, notes)

    def _opened(self, objects: Records, notes: Notes) -> Records:
        rows: list[Row] = []
        origins: list[int] = []
        for at, row in enumerate(objects.rows):
            key = next((key for key in self.keys if key in row), None)
            try:
                events = [row] if key is None else self.events(key, row)
            except (msgspec.MsgspecError, RecursionError):
                events = [row]  # It has another shape, and is kept as it is.
            except InputError as error:
                raise InputError(f"{_place(objects, at, 0)}: {key!r} {error}") from None
            if key == self.streamed:
                note_repeats(row[key], events, partial(_place, objects, at), notes)
            rows += events
            origins += [at] * len(events)
        return Records(objects.name, rows, lambda row: objects.line_of(origins[row]), objects.size)


def events_in(key: str, envelope: Row) -> list[Row]:
    """The objects in one of an envelope's lists, each with the envelope's other fields."""
    if (events := documents.inner_rows(envelope[key])) is None:
        return [envelope]
    own = {name: value for name, value in envelope.items() if name != key}
    if not own:
        return events
    return [
        event | {f"envelope_{name}" if name in event else name: own[name] for name in own}
        for event in events
    ]


def _place(objects: Records, row: int, lines_on: int) -> str:
    return f"{objects.name}, line {objects.line_of(row) + lines_on}"


def _note_wrapper(objects: Records, notes: Notes) -> None:
    """Notice a file that is one object around a list of rows, as many web services answer."""
    for name, value in objects.rows[0].items():
        if len(value) * 10 > objects.size * 7 and _LIST_OF_OBJECTS.match(value):
            text = f"is one row, with a list of objects in column {name!r}. To load those as rows"
            notes.add("wrapper", f"{objects.name} {text}, take them out first, as with jq")


# Any JSON. The audit logs and notifications of AWS are {"Records": [...]}.
JSON = JsonFormat(
    keys=("Records",), events=lambda key, row: events_in(key, row) if len(row) == 1 else [row]
)
