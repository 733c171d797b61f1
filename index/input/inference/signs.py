"""Signs, gathered during the survey, that the type chosen for a column may not be the one meant."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from index.values.buffers import raw_values, true, valid
from index.values.parsing import dates
from index.values.parsing.checks import all_match, any_match
from index.values.types import is_moment

_NUMBER = r"^[-+]?(\d+|\d{1,3}(,\d{3})+|\d*[.,]\d+)([eE][-+]?\d+)?$"
_CODE = r"^(0\d+|\+?\d{7,}|\d+[eE]\d+)$"  # Digits that are not meant as a quantity.
_AMOUNT = r"^[-+(]?([$€£¥] ?-?\d[\d.,]*|\d[\d.,]*[ \x{a0}]?[%€£])\)?$"
_MONTH = "(" + "|".join(dates.MONTHS) + r")\.?"
_TIME = (
    rf"(?i)^\[?([a-z]{{3,9}},? )?(\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?/\d\d?/\d\d(\d\d)?|"
    rf"\d\d?[-.]\d\d?[-.]\d{{4}}|\d\d?[-/ ]{_MONTH}[-/ ]\d\d(\d\d)?|{_MONTH} +\d\d?(,? \d{{4}})?)"
    r"(([T :]|, )\d\d?[:.]\d\d[\d:.,]*( ?[ap]m)?( ?[a-z]{1,5})?( ?[-+][\d:]+)?( \d{4})?)?\]?$"
)
_SHORT_YEAR = r"^\d\d/\d\d?/\d\d($|\D)"
_LOST_ZERO = r"\.\d+0$"
_ENOUGH_STRAYS = 200


class Spot(NamedTuple):
    """A value to quote in a message: its first characters, and the first row that has it."""

    value: str
    row: int


class DistinctValues:
    """The distinct values, other than null, that a column has in one run of rows."""

    def __init__(self, column: pa.DictionaryArray, values: pa.Array, first_row: int) -> None:
        self._column, self._first_row = column, first_row
        self._codes = np.flatnonzero(valid(values))
        self._spots: dict[int, Spot] = {}
        self.values = values.drop_null() if values.null_count else values

    def spot(self, at: int) -> Spot:
        if at not in self._spots:
            found = (raw_values(self._column.indices, "i4") == self._codes[at]) & valid(
                self._column
            )
            start = pc.utf8_slice_codeunits(self.values[at : at + 1], 0, 80)[0].as_py()
            self._spots[at] = Spot(start, self._first_row + int(found.argmax()))
        return self._spots[at]

    def matching(self, pattern: str) -> np.ndarray:
        return true(pc.match_substring_regex(self.values, pattern))

    def first(self, mask: np.ndarray) -> Spot | None:
        return self.spot(int(mask.argmax())) if mask.any() else None

    def rows_of_each(self) -> np.ndarray:
        codes = raw_values(self._column.indices, "i4")[valid(self._column)]
        return np.bincount(codes, minlength=len(self._column.dictionary))[self._codes]


@dataclass
class Signs:
    numbers: int = 0  # How many rows look like numbers.
    times: int = 0  # How many look like times.
    strays: int = 0  # How many look like neither.
    coded: bool = False  # Some value is digits that are not a quantity, such as 0870.
    amount: Spot | None = None  # The first of a run of values that are all like $5 or 5%.
    first: Spot | None = None  # The first time that is not written as ISO 8601.
    no_time: Spot | None = None  # A placeholder such as 0000-00-00.
    short_year: Spot | None = None  # A date that might start with its year.
    year_last: bool = False  # Some date cannot start with its year.
    lost_zero: Spot | None = None  # A number such as 3.10, whose last zero a float drops.
    fractions: set[int] = field(default_factory=set)  # The lengths of the numbers' fractions.

    def is_watching(self, only_times: bool) -> bool:
        """Whether the column may still turn out to be mostly numbers or times."""
        numbers, strays = (
            (0, self.strays + self.numbers) if only_times else (self.numbers, self.strays)
        )
        return strays < max(_ENOUGH_STRAYS, numbers + self.times)

    def observe(
        self, block: DistinctValues, kinds: Collection[pa.DataType], guessing: bool
    ) -> None:
        """`kinds` are the types that the column may still have."""
        rows = block.rows_of_each()
        if any(map(is_moment, kinds)):
            self.times += int(rows.sum())
            self._observe_times(block)
        elif kinds:
            self.numbers += int(rows.sum()) if pa.bool_() not in kinds else 0
        elif guessing:
            numbers = block.matching(_NUMBER)
            # The long pattern for times is slow to compile, and most text has nothing like one.
            dated = any_match(block.values, r"\d[-/. :]\d.*\d|\d[-/ ][a-zA-Z]{3}|[a-z] \d+, \d")
            times = block.matching(_TIME) & ~numbers if dated else np.zeros_like(numbers)
            self.coded = self.coded or (bool(numbers.any()) and any_match(block.values, _CODE))
            if not self.strays and not numbers.any() and all_match(block.values, _AMOUNT):
                self.amount = block.spot(0)
            self.numbers += int(rows[numbers].sum())
            self.times += int(rows[times].sum())
            self.strays += int(rows[~numbers & ~times].sum())

    def observe_fractions(self, block: DistinctValues) -> None:
        self.lost_zero = self.lost_zero or block.first(block.matching(_LOST_ZERO))
        fractions = pc.replace_substring_regex(block.values, r"^[^.]*\.?", "")
        self.fractions |= set(pc.binary_length(fractions).unique().to_pylist()) - {0}

    def _observe_times(self, block: DistinctValues) -> None:
        if all_match(block.values, r"^[1-9]\d{3}-"):
            return
        self.first = self.first or block.spot(0)
        self.no_time = self.no_time or block.first(block.matching(dates.NO_TIME))
        if self.year_last or not (short := block.matching(_SHORT_YEAR)).any():
            return
        self.short_year = self.short_year or block.first(short)
        possible = r"^\d\d/(0?[1-9]|1[012])/(0[1-9]|[12]\d|3[01])($|\D)"
        self.year_last = not block.matching(f"{possible}|{dates.NO_TIME}").all()
