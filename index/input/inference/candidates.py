"""Which readings are worth trying on a column, given its options and its type in the table."""

from dataclasses import dataclass

import pyarrow as pa

from index.input.inference.reading import EPOCH, Rank, Reading, takes_text
from index.input.options import Settings, read_type
from index.input.text.cells import Style
from index.values import LOOSE, canonical, common_type, is_json, is_number
from index.values.json_text import has_json
from index.values.parsing import formats
from index.values.parsing.checks import Trust
from index.values.types import is_moment

# Each in order of preference.
NUMBERS = [pa.int64(), pa.uint64(), pa.float64()]
_MOMENTS = [pa.date32(), *(pa.timestamp(u, zone) for u in ("us", "ns") for zone in (None, "UTC"))]


@dataclass(frozen=True)
class WantedType:
    """The type that a column is meant to have, if any, and where that type comes from."""

    type: pa.DataType | None = None
    trust: Trust = Trust.GUESSED
    stored: bool = False  # It is the table's type, which may widen.
    epoch: str | None = None  # The convention for numbers, if they were named as timestamps.
    # The user, a log format or a strict table chose the type, so a value that does not fit makes a
    # bad row. A type that was only inferred from earlier files says nothing against a new value.
    fixed: bool = False


def target_of(name: str, style: Style, settings: Settings) -> WantedType:
    given, earlier = settings.given_types.get(name), settings.earlier_types.get(name)
    known = settings.known.get(name)
    format = settings.given_times.get(name) or settings.earlier_times.get(name)
    spelled = earlier if given is None else given
    named = None if spelled is None else canonical(read_type(spelled))
    epoch = EPOCH + "s" if format == "%s" else None
    if named is not None and pa.types.is_timestamp(named):
        epoch = EPOCH + ("" if isinstance(spelled, str) and "[" not in spelled else named.unit)
    elif pa.types.is_timestamp(style.types.get(name, pa.null())):
        epoch = epoch or EPOCH
    elif (
        isinstance(known, pa.TimestampType)
        and settings.known.spelling(name) in settings.once_numbers
    ):
        epoch = epoch or EPOCH + ("" if known.unit == "us" else known.unit)
    if given is None and known is not None and not pa.types.is_null(known):
        chosen = settings.is_named(name) or format is not None or name in style.types
        # A column can become mixed only if JSON can hold what it has stored.
        fixed = known != LOOSE and (
            chosen or settings.strict or is_json(known) or not has_json(known)
        )
        trust = Trust.DECLARED if named == known else Trust.KNOWN if fixed else Trust.INFERRED
        return WantedType(canonical(known), trust, True, epoch, fixed)
    if named is None and format is not None:
        named = formats.type_of(format)
    if named is not None and not pa.types.is_null(named):
        return WantedType(named, Trust.DECLARED, epoch=epoch, fixed=True)
    return (
        WantedType(style.types[name], Trust.KNOWN, epoch=epoch, fixed=True)
        if name in style.types
        else WantedType()
    )


def readings_for(name: str, target: WantedType, style: Style, settings: Settings) -> list[Reading]:
    readings = []
    for kind, trust in _types(target):
        # The table would refuse the same values, but could not say on which line they are.
        too_wide = target.type not in (None, kind) and is_number(kind)
        within = target.type if too_wide and common_type(target.type, kind) == target.type else None
        grows = target.stored and not settings.strict and pa.types.is_nested(kind)
        for convention, rank in _conventions(name, kind, target, style, settings):
            readings.append(Reading(kind, trust, convention, rank, within, grows))
    return readings


def _types(target: WantedType) -> list[tuple[pa.DataType, Trust]]:
    kind = target.type
    if kind is None:
        return [(each, Trust.GUESSED) for each in (pa.bool_(), *NUMBERS, *_MOMENTS)]
    if takes_text(kind):
        return []
    wider: list[tuple[pa.DataType, Trust]] = []
    trust = min(target.trust, Trust.KNOWN)
    if target.stored and is_number(kind):
        wider = [(each, trust) for each in NUMBERS]
    elif target.stored and pa.types.is_date(kind):
        wider = [(each, Trust.GUESSED) for each in _MOMENTS[1:]]
        wider.append((pa.timestamp("us"), trust))
    elif pa.types.is_timestamp(kind) and (target.stored or target.epoch in (None, EPOCH)):
        wider = [(pa.timestamp(unit, kind.tz), trust) for unit in ("us", "ns")]
    return [(kind, target.trust), *(pair for pair in wider if pair[0] != kind)]


def _conventions(
    name: str, kind: pa.DataType, target: WantedType, style: Style, settings: Settings
) -> list[tuple[str, Rank]]:
    given, earlier = settings.given, settings.earlier
    if is_number(kind):
        if style.delimiter is None and (style.json or not given.decimal):
            return [(".", Rank.USUAL)]
        return [(given.decimal, Rank.NAMED)] if given.decimal else [(m, Rank.USUAL) for m in ".,"]
    if not is_moment(kind) and not pa.types.is_time(kind):
        return [("", Rank.USUAL)]
    format = settings.given_times.get(name)
    if format not in (None, "%s"):
        return [(format, Rank.NAMED)]
    conventions = []
    if (format := format or settings.earlier_times.get(name)) not in (None, "%s"):
        conventions.append((format, Rank.NAMED))
    if pa.types.is_time(kind):
        return [*conventions, ("", Rank.USUAL)]
    if given.date_order:
        conventions.append((given.date_order, Rank.USUAL if conventions else Rank.NAMED))
    else:
        if earlier.date_order == "ymd" and not conventions:
            conventions.append(("ymd", Rank.NAMED))
        conventions += [("dmy", Rank.USUAL), ("mdy", Rank.USUAL)]
    if target.epoch and pa.types.is_timestamp(kind):
        conventions.append((target.epoch, Rank.LAST_RESORT))
    return conventions
