"""What a format declares, and what it is shown of a file in order to recognise it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import dropwhile

import pyarrow as pa

from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import Content
from index.input.text.cells import Cells, Style
from index.input.text.decoding import sample_text

TIME, TEXT, INTEGER, FLOAT = pa.timestamp("us", "UTC"), pa.string(), pa.int64(), pa.float64()


def typed(kind: pa.DataType, names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names.split(), kind)


@dataclass
class Sample:
    """The start of one document, and what is needed to read the rest."""

    content: Content
    settings: Settings
    notes: Notes = field(default_factory=Notes)
    # A header may declare types beside those of the format.
    types: dict[str, pa.DataType] = field(default_factory=dict)

    @cached_property
    def text(self) -> str:
        return sample_text(self.content, self.settings)

    @cached_property
    def lines(self) -> list[str]:
        """The first whole lines, from the first that is not blank."""
        lines = re.split(r"\r*\n", self.text, maxsplit=200)
        return list(dropwhile(lambda line: not line.strip(), lines[:-1] or lines))

    def wants_text(self, column: str) -> bool:
        """Whether the table or an option keeps a column as it is written."""
        return self.settings.type_of(column) in (pa.string(), pa.large_string())


@dataclass(frozen=True, kw_only=True)
class Format(ABC):
    """One format of text. Each subclass is one way in which a file holds its events."""

    types: Mapping[str, pa.DataType] = field(default_factory=dict)  # The others are inferred.
    time: str | None = None  # The column that says when the event was.

    def style(self, json: bool) -> Style:
        return Style(json=json, types=dict(self.types), time=self.time)

    @abstractmethod
    def recognises(self, sample: Sample) -> bool:
        """Whether a document plainly has this format."""

    @abstractmethod
    def read(
        self, contents: Iterable[Content], name: str, settings: Settings, notes: Notes
    ) -> Iterator[Cells]:
        """The cells of some documents. `name` is the format's own."""

    def last_record(self, sample: Sample, tail: str) -> int:
        """Where the last record begins in some last lines. By default it is the last line."""
        return tail.rfind("\n", 0, -1) + 1
