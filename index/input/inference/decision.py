"""Chooses one type for each column from the surveys of a load, or refuses the load."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, NoReturn

import pyarrow as pa

from index.errors import InputError
from index.input.inference import mixed
from index.input.inference.reading import Rank, Reading, takes_text
from index.input.inference.signs import Spot
from index.input.inference.survey import Evidence, Survey
from index.input.notes import Notes
from index.input.options import Settings
from index.values import LOOSE, NeedsText, is_number, is_text, show_type
from index.values.parsing import formats
from index.values.parsing.checks import Trust
from index.values.types import is_moment

Readings = dict[str, Reading]  # How to read each column of one survey's documents.
StoredTexts = Callable[[str], pa.Array]  # Gives some of the values that a column of text holds.


class _Part(NamedTuple):
    """One column of one survey."""

    survey: Survey
    name: str
    evidence: Evidence


class _Doubt(NamedTuple):
    """A note whose place has yet to be looked up."""

    part: _Part
    spot: Spot
    text: str


def decide(
    surveys: list[Survey], settings: Settings, notes: Notes, stored: StoredTexts | None
) -> list[Readings]:
    """The readings of each survey. This also gives each survey the `twins` of all."""
    known = Counter(name.casefold() for name in settings.known.entries)
    twins = {name for name, count in known.items() if count > 1}.union(*(s.twins for s in surveys))
    for survey in surveys:
        survey.twins = twins
    chosen: dict[int, Readings] = defaultdict(dict)
    doubts: dict[int, list[_Doubt]] = defaultdict(list)
    for parts in _same_columns(surveys, twins):
        decision = _Decision(parts, settings, stored)
        for part, reading in zip(parts, decision.readings(), strict=True):
            chosen[id(part.survey)][part.name] = reading
        for doubt in decision.doubts.values():
            doubts[id(doubt.part.survey)].append(doubt)
    for found in doubts.values():
        places = found[0].part.survey.places((doubt.spot.row for doubt in found), settings)
        for part, spot, text in found:
            message = f"{places[spot.row]}: {spot.value!r} in column {part.name!r} {text}"
            notes.add(message, message)
    return [
        {
            name: chosen[id(survey)][name]
            for name, evidence in survey.columns.items()
            if evidence.filled or name not in survey.style.unnamed
        }
        for survey in surveys
    ]


def _same_columns(surveys: list[Survey], twins: set[str]) -> Iterable[list[_Part]]:
    """Group by name in any letter case, except for names that some row has in two cases."""
    groups: dict[str, list[_Part]] = defaultdict(list)
    for survey in surveys:
        for name, evidence in survey.columns.items():
            folded = name.casefold()
            groups[name if folded in twins else folded].append(_Part(survey, name, evidence))
    return groups.values()


def _shown(columns: Iterable[Evidence], choices: set[str]) -> str | None:
    """The decimal mark or date order that these columns prove, if they do not disagree."""
    needed = set()
    for column in columns:
        standing = {reading.convention for reading in column.standing}
        if column.valued and len(standing) == 1:
            needed |= standing & choices
    return needed.pop() if len(needed) == 1 else None


class _Decision:
    """The type of one column, over all the files that have it."""

    def __init__(self, parts: list[_Part], settings: Settings, stored: StoredTexts | None) -> None:
        self._parts, self._settings, self._stored = parts, settings, stored
        self._valued = [part for part in parts if part.evidence.valued]
        self._target = parts[0].evidence.target
        self.doubts: dict[str, _Doubt] = {}

    def readings(self) -> list[Reading]:
        target, count = self._target, len(self._parts)
        named = target.type is not None and not target.stored
        if not named and not any(part.evidence.filled for part in self._parts):
            return [Reading(pa.null())] * count
        if target.type is not None and takes_text(target.type):
            return self._as_written()
        if not self._valued:
            # Words for null say nothing of the type. Blanks alone were put in quotes to be text.
            worded = any(part.evidence.worded for part in self._parts)
            guess = pa.null() if worded else pa.string()
            return [Reading(guess if target.type is None else target.type)] * count
        # Ambiguous dates and numbers matter only if some type other than text fits every file.
        if self._shared([part.evidence.readings for part in self._valued]) is not None:
            options = [self._options(part) for part in self._valued]
            if (kind := self._shared(options)) is not None and not self._is_code(kind):
                chosen = [next(r for r in readings if r.type == kind) for readings in options]
                for part, reading in zip(self._valued, chosen, strict=True):
                    self._doubt_times(part, reading)
                rest = iter(chosen)
                return [next(rest) if p.evidence.valued else Reading(kind) for p in self._parts]
        if target.fixed:
            self._refuse_misfit(target.type)
        return self._as_written()

    def _as_written(self) -> list[Reading]:
        """The readings of a column that no type but text holds, or that is text already."""
        kind = self._target.type
        if kind != LOOSE and (self._target.fixed or not self._is_mixed()):
            if kind is None:
                self._doubt_text("text")
            return [Reading(pa.string() if kind is None else kind)] * len(self._parts)
        if kind is None:
            self._doubt_text("mixed")
        elif kind != LOOSE and not is_text(kind) and not pa.types.is_nested(kind):
            self._doubt_drift(kind)
        return [Reading(LOOSE, convention=self._mark(part)) for part in self._parts]

    def _is_mixed(self) -> bool:
        """Whether the column has values of other kinds than text, among these or those stored."""
        kind, name = self._target.type, self._parts[0].name
        if kind is not None and not is_text(kind):
            return True
        kinds = set().union(*(part.evidence.kinds for part in self._parts))
        if dict in kinds or list in kinds:
            return True
        if self._settings.is_named(name):  # A key must have one type, even in its first load.
            return False
        if any(part.evidence.kinds - {str} for part in self._parts if part.survey.style.json):
            return True
        if float not in kinds or mixed.is_version(name):
            return False
        # Beside 0870, 1234 is another code. Beside a word, it is a number.
        if str in kinds or kind is None:
            return str in kinds
        stored = self._stored and self._stored(self._settings.known.spelling(name) or name)
        return stored is None or not mixed.are_codes(stored)

    def _mark(self, part: _Part) -> str:
        """The decimal mark of the numbers in a mixed column, or nothing if it has no numbers."""
        if mixed.is_version(part.name):
            return ""
        named = self._settings.given.decimal or self._settings.earlier.decimal
        return "," if part.evidence.decimal_comma else named or "."

    def _shared(self, options: list[list[Reading]]) -> pa.DataType | None:
        common = set.intersection(*({reading.type for reading in rs} for rs in options))
        if self._target.type is None and not any(p.evidence.has_digit for p in self._parts):
            common &= {pa.bool_()}  # Alone, "Nan", "Inf" and "Invalid Date" are words.
        return next((reading.type for reading in options[0] if reading.type in common), None)

    def _options(self, part: _Part) -> list[Reading]:
        """The readings of one part, once its decimal mark or date order has been chosen."""
        survey, name, column = part
        readings = column.standing
        standing = {reading.convention for reading in readings}
        chosen = "," in (self._settings.given.decimal, self._settings.earlier.decimal)
        if standing == {","} and survey.style.delimiter == "," and not chosen:
            # Between commas, "1,5" may as well be a list of two, and 1.234.567 a version.
            others = _shown((c for c in survey.columns.values() if c is not column), {".", ","})
            if self._target.type is None and others == ".":
                return []
            if self._target.type is None and others is None:
                spot = column.misfits[Reading(pa.float64(), convention=".")]
                fix = f"Give --decimal , if it is a number, or --type {name}=string"
                raise InputError(self._message(part, spot, f"may be a number or text. {fix}"))
        if len(standing) < 2 or column.two_ways is None:
            return readings
        convention = self._convention(part, column.two_ways, standing)
        return [reading for reading in readings if reading.convention == convention]

    def _convention(self, part: _Part, spot: Spot, standing: set[str]) -> str | None:
        delimiter, earlier = part.survey.style.delimiter, self._settings.earlier
        remembered = earlier.decimal if "." in standing else earlier.date_order
        dotted = "." in standing and "," not in spot.value
        if dotted and delimiter == "," and remembered != ",":
            return "."
        if shown := _shown(part.survey.columns.values(), standing):
            return shown
        if remembered in standing:
            if dotted and delimiter == ",":
                text = "was read with the table's remembered --decimal , . Give --decimal . if not"
                self.doubts.setdefault("decimal", _Doubt(part, spot, text))
            return remembered
        if dotted and delimiter != ";":
            return "."
        alike = [p.evidence for p in self._parts if p.survey.style.delimiter == delimiter]
        if shown := _shown(alike, standing):
            return shown
        if "." in standing:
            problem = "may have a fraction or a thousands mark. Give --decimal . or --decimal ,"
        else:
            problem = "may have its day or its month first. Give --date-order dmy or mdy"
        if part.survey.style.json and not self._target.fixed:
            # JSON says that these are strings, so text is not a wrong reading of them.
            self.doubts.setdefault("text", _Doubt(part, spot, f"was kept as text: it {problem}"))
            return None
        raise InputError(self._message(part, spot, f"is ambiguous: it {problem}"))

    def _is_code(self, kind: pa.DataType) -> bool:
        """Whether numbers such as 3.1 and 3.10 are versions, which differ, or quantities."""
        if kind != pa.float64() or self._target.type is not None:
            return False
        ragged = len(set().union(*(part.evidence.signs.fractions for part in self._parts))) > 1
        for part in self._valued:
            if (spot := part.evidence.signs.lost_zero) is None:
                continue
            if mixed.is_version(part.name) or (ragged and not part.survey.style.all_quoted):
                return True
            if ragged:
                text = f"was read as a number. Give --type {part.name}=string if its 0 matters"
                self.doubts.setdefault("zero", _Doubt(part, spot, text))
        return False

    def _doubt_times(self, part: _Part, reading: Reading) -> None:
        signs, settings = part.evidence.signs, self._settings
        if not is_moment(reading.type):
            return
        if signs.no_time:
            text = f"stands for no time, and became null. --type {part.name}=string keeps it"
            self.doubts.setdefault("no time", _Doubt(part, signs.no_time, text))
        named = reading.rank == Rank.NAMED or settings.earlier.date_order
        if signs.short_year and not signs.year_last and not named:
            text = f"was read as {reading.convention}. Give --date-order ymd if the year is first"
            self.doubts.setdefault("year", _Doubt(part, signs.short_year, text))
        if "%" in reading.convention and formats.lacks_year(reading.convention):
            text = "has no year in its --time-format, and was read as the latest such date"
            self.doubts.setdefault("no year", _Doubt(part, signs.first or Spot("", 0), text))

    def _doubt_drift(self, kind: pa.DataType) -> None:
        if found := self._last_misfit(lambda _: True):
            text = f"does not fit {show_type(kind)}, so the column now keeps values as they come"
            self.doubts.setdefault("text", _Doubt(*found, text))

    def _doubt_text(self, outcome: str) -> None:
        """Say why a column of mostly numbers or times has another type."""
        signs = [part.evidence.signs for part in self._parts]
        numbers, times = sum(s.numbers for s in signs), sum(s.times for s in signs)
        strays = sum(s.strays for s in signs)
        # A JSON string of digits was quoted on purpose, so it needs no note.
        chosen = all(p.survey.style.json and p.evidence.kinds == {str} for p in self._valued)
        if (part := self._valued[0]).evidence.signs.amount and not chosen:
            text = "has a unit, so the column is text, and does not compare as numbers do"
            self.doubts.setdefault("text", _Doubt(part, part.evidence.signs.amount, text))
        if numbers >= 2 * (times + strays) and not chosen and not any(s.coded for s in signs):
            is_kind, fix = is_number, "a number. If it stands for no value, give it to --null"
        elif times >= 2 * (numbers + strays):
            is_kind, fix = is_moment, "a time like the others. --time-format or --null may help"
        else:
            return
        if found := numbers + times and self._last_misfit(is_kind):
            text = f"made the column {outcome}, since it is not {fix}"
            self.doubts.setdefault("text", _Doubt(*found, text))

    def _last_misfit(self, is_kind: Callable[[pa.DataType], bool]) -> tuple[_Part, Spot] | None:
        """The value that no reading of some kind could take, in the first part that has one."""
        failed = [
            (any(is_kind(r.type) for r in part.evidence.readings), at, spots)
            for at, part in enumerate(self._valued)
            if (spots := [s for r, s in part.evidence.misfits.items() if is_kind(r.type)])
        ]
        if not failed or (min(failed)[0] and self._target.type is None):
            return None
        _, at, spots = min(failed)
        return self._valued[at], max(spots, key=lambda spot: spot.row)

    def _refuse_misfit(self, kind: pa.DataType) -> NoReturn:
        part, spot = self._last_misfit(lambda _: True) or (self._valued[0], Spot("", 0))
        target, given, name = self._target, self._settings.given, part.name
        whose = "given by --type" if target.trust == Trust.DECLARED else "of this format's column"
        whose = "of the table's column" if target.stored else whose
        problem = f"does not fit {show_type(kind)}, the type {whose}"
        if format := self._settings.given_times.get(name):
            problem = f"does not match --time-format {format!r}"
        fix = "Mend it, give it to --null if it stands for no value, or give --skip-bad-rows"
        if spot.value.lstrip("+-").replace(".", "", 1).isdigit() and target.trust == Trust.KNOWN:
            if is_number(kind):
                fix += f". --type {name}={kind} drops leading zeros and rounds"
            elif pa.types.is_timestamp(kind):
                fix += f". --type {name}=timestamp reads numbers as times since 1970"
        if is_moment(kind) and given.date_order:
            fix += f". Dates are read with --date-order {given.date_order}"
        message = self._message(part, spot, f"{problem}. {fix}")
        if target.stored and not pa.types.is_nested(kind):
            error = NeedsText(message)
            error.column = self._settings.known.spelling(name)
            raise error
        raise InputError(message)

    def _message(self, part: _Part, spot: Spot, problem: str) -> str:
        place = part.survey.places([spot.row], self._settings)[spot.row]
        return f"{place}: {spot.value!r} in column {part.name!r} {problem}"
