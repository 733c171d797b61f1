"""The first pass over text: which readings every value of each column allows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.input.columns import check_width
from index.input.inference import mixed
from index.input.inference.bad_rows import read_cells
from index.input.inference.candidates import NUMBERS, WantedType, readings_for, target_of
from index.input.inference.reading import Rank, Reading, without_nulls
from index.input.inference.signs import DistinctValues, Signs, Spot
from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import reopen
from index.input.origins.listing import Document, changed
from index.input.text.cells import Cells, Style
from index.input.text.json_values import as_cells, first_other, kinds_of
from index.input.time_zones import has_other_zoning
from index.values import is_number
from index.values.buffers import valid
from index.values.parsing.checks import all_match, any_match
from index.values.parsing.dates import may_be_date
from index.values.types import is_moment


@dataclass
class Evidence:
    """What a survey has learnt of one column."""

    target: WantedType
    style: Style
    readings: list[Reading]  # Those that every value so far fits, best first.
    misfits: dict[Reading, Spot] = field(default_factory=dict)  # What ruled out each other one.
    two_ways: Spot | None = None  # An ambiguous value, such as 03/04/2025 or 1,234.
    filled: bool = False  # Some cell is not null.
    worded: bool = False  # Some cell is not blank either.
    valued: bool = False  # Some cell is not even a word for null.
    has_digit: bool = False
    # What JSON says that the values are. Other cells count as floats or strings: see `mixed`.
    kinds: set[type] = field(default_factory=set)
    decimal_comma: bool = False
    signs: Signs = field(default_factory=Signs)
    other_zoning: bool = False  # Some time has a zone and the table's column none, or the reverse.
    may_be_code: bool = False  # Its name or its quotes suggest that 3.10 is not 3.1.

    @property
    def standing(self) -> list[Reading]:
        """The readings of the best rank that are still possible."""
        best = min((reading.rank for reading in self.readings), default=Rank.USUAL)
        return [reading for reading in self.readings if reading.rank == best]

    def observe(self, column: pa.DictionaryArray, first_row: int, nulls: tuple[str, ...]) -> None:
        if not self.style.json:
            values = self._values(column.dictionary, nulls)
        elif self._needs_json_values(column, first_row):
            column = column.dictionary_decode().dictionary_encode()
            values = without_nulls(as_cells(column.dictionary, self.target.type), nulls, text=False)
        else:
            return
        if values is None or values.null_count == len(values):
            return
        guessing = self.target.type is None
        block = DistinctValues(column, values, first_row)
        self.valued = True
        # The commonest kind of column needs only this one check.
        counts = bool(self.readings) and all_match(block.values, r"^(0|[1-9]\d{0,14})$")
        if self.readings:
            self.has_digit = self.has_digit or counts or not all_match(block.values, r"^\D*$")
            self._try_readings(block, counts)
        if counts and not self.style.json:
            self.kinds.add(float)
        elif not self.style.json and not self.target.fixed:
            self._observe_kinds(block.values)
        kinds = {reading.type for reading in self.readings}
        if counts:
            self.signs.numbers += len(column) - column.null_count
        elif (guessing and self._is_open) or any(map(is_moment, kinds)):
            self.signs.observe(block, kinds, guessing)
            if self.may_be_code and pa.float64() in kinds:
                self.signs.observe_fractions(block)

    @property
    def _is_open(self) -> bool:
        """Whether more values could change the column's type, or what is said about it."""
        only_times = self.style.json and float not in self.kinds
        watching = self.target.type is None and self.signs.is_watching(only_times)
        return not self.valued or bool(self.readings) or watching

    def _values(self, cells: pa.Array, nulls: tuple[str, ...]) -> pa.Array | None:
        """The cells that are left to examine, with null in place of each word for it."""
        if not self.worded:
            written = without_nulls(cells, nulls, text=True)
            self.filled |= written.null_count < len(cells)
            self.worded = any_match(written, r"\S")
        commas = self.style.delimiter in (None, ",") or self.decimal_comma
        if not self._is_open and (self.target.fixed or (self.kinds == {float, str} and commas)):
            return None
        return without_nulls(cells, nulls, text=False)

    def _needs_json_values(self, column: pa.DictionaryArray, first_row: int) -> bool:
        """Take in the kinds of some JSON values, which mostly settle the matter.

        Unless a type was named, a string is never a number, nor a null among numbers.
        """
        self.kinds |= kinds_of(texts := column.dictionary)
        self.filled = bool(self.kinds)
        if not self.target.fixed and self.kinds:
            self.valued = True
            for kind in {_json_kind(reading.type) for reading in self.readings}:
                if self.kinds != {kind}:
                    spot = DistinctValues(column, texts, first_row).spot(first_other(texts, kind))
                    if not spot.value[1:2].isdigit():  # Only its quotes make "85" no number.
                        spot = spot._replace(value=spot.value.strip('"'))
                    self.misfits |= {r: spot for r in self.readings if _json_kind(r.type) is kind}
            self.readings = [reading for reading in self.readings if reading not in self.misfits]
            if dict in self.kinds or list in self.kinds:
                return False
        return self._is_open

    def _observe_kinds(self, cells: pa.Array) -> None:
        if not self.decimal_comma and self.style.delimiter not in (None, ","):
            self.decimal_comma = mixed.has_decimal_commas(cells)
        if float not in self.kinds and (self.decimal_comma or mixed.has_numbers(cells)):
            self.kinds.add(float)
        if str not in self.kinds and mixed.has_words(cells):
            self.kinds.add(str)

    def _try_readings(self, block: DistinctValues, counts: bool) -> None:
        first = pc.utf8_slice_codeunits(block.values[:1], 0, 200)[0].as_py()
        respelled: dict[object, pa.Array] = {}
        verdicts: dict[object, int | None] = {}
        for reading in self.readings:
            if counts and reading.type in NUMBERS and reading.within is None:
                continue
            if self.target.type is None and not _may_fit(first, reading):
                self.misfits[reading] = block.spot(0)
                continue
            if reading.spelling not in respelled:
                # Dates that one order leaves untouched are ISO 8601, and need no order.
                iso = reading.convention == "mdy" and respelled.get(("dmy", reading.spelling[1]))
                text = block.values if iso is block.values else reading.respell(block.values)
                # Conventions mostly give the same text, and then one verdict serves them all.
                same = (
                    other for other in respelled.values() if other is text or other.equals(text)
                )
                respelled[reading.spelling] = next(same, text)
            text = respelled[reading.spelling]
            key = reading.type, reading.trust, reading.rank == Rank.LAST_RESORT, id(text)
            if key not in verdicts:
                verdicts[key] = reading.first_misfit(text)
                if self.target.stored and reading.type == self.target.type:
                    self.other_zoning |= has_other_zoning(text, reading.type)
            if (at := verdicts[key]) is not None:
                self.misfits[reading] = block.spot(at)
        self.readings = [reading for reading in self.readings if reading not in self.misfits]
        rivals = {
            r.convention: respelled.get(r.spelling) for r in self.readings if r.rank == Rank.USUAL
        }
        rivals.pop("", None)
        if self.two_ways is None and len(rivals) == 2 and not counts:
            differ = pc.not_equal(*rivals.values())
            if differ.true_count:
                self.two_ways = block.spot(pc.indices_nonzero(differ)[0].as_py())


def _json_kind(kind: pa.DataType) -> type | None:
    """The kind of JSON value that a type reads. Objects and lists are kept as they are."""
    if is_number(kind) or pa.types.is_duration(kind):
        return float
    return bool if pa.types.is_boolean(kind) else None if pa.types.is_nested(kind) else str


def _may_fit(value: str, reading: Reading) -> bool:
    """A test of one value that saves trying most wrong types on the whole column."""
    kind = reading.type
    if is_moment(kind):
        return may_be_date(value, *reading.spelling)
    if is_number(kind):
        return not value[0].isalpha() or value.lower() in ("nan", "inf", "infinity")
    return value.lower() in ("true", "false")


@dataclass
class Survey:
    """What the first pass found in one delimited file, or in a run of other documents."""

    format: str
    documents: list[Document] = field(default_factory=list)
    rows: int = 0
    style: Style = field(default_factory=Style)
    columns: dict[str, Evidence] = field(default_factory=dict)
    # The case-folded names that stand for several columns, since some row has several spellings.
    twins: set[str] = field(default_factory=set)

    def observe(self, cells: Cells, settings: Settings) -> None:
        self.style = style = cells.style
        for name, values in cells.columns.items():
            if name not in self.columns:
                target = target_of(name, style, settings)
                readings = readings_for(name, target, style, settings)
                may_be_code = name in style.quoted or (mixed.is_version(name) and not style.json)
                self.columns[name] = Evidence(target, style, readings, may_be_code=may_be_code)
            self.columns[name].observe(values, self.rows, settings.nulls)
        self.twins |= _twins(cells)
        self.rows += cells.rows
        check_width(self.columns, settings.limits.columns, self.documents[-1].name)

    def read_again(self, settings: Settings) -> Iterator[Cells]:
        """Read the cells again, without repeating the notes of the first pass."""
        contents = reopen(self.documents, settings.limits)
        return read_cells(contents, self.format, settings, Notes(are_read=False))

    def places(self, rows: Iterable[int], settings: Settings) -> dict[int, str]:
        """The file and line of some rows. Reading again keeps line numbers off the fast path."""
        wanted, found, start = sorted(set(rows), reverse=True), {}, 0
        for cells in self.read_again(settings):
            while wanted and wanted[-1] < start + cells.rows:
                found[wanted[-1]] = cells.place(wanted[-1] - start)
                wanted.pop()
            if not wanted:
                return found
            start += cells.rows
        raise changed(self.documents)


def _twins(cells: Cells) -> set[str]:
    """The case-folded names that a header, or else some one row, has in several spellings."""
    spellings: dict[str, list[pa.Array]] = {}
    for name, column in cells.columns.items():
        spellings.setdefault(name.casefold(), []).append(column)
    return {
        folded
        for folded, columns in spellings.items()
        if len(columns) > 1
        and (cells.style.delimiter or (np.sum(list(map(valid, columns)), axis=0) > 1).any())
    }
