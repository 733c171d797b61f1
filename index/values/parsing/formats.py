"""Times in a format that the user gives, with the directives of `strptime`."""

import re
import time
from datetime import UTC, datetime

import pyarrow as pa

from index.values.buffers import text_array
from index.values.parsing import dates

_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%e": "%d"}
_SHORTHANDS |= {"%c": "%a %b %d %H:%M:%S %Y", "%x": "%m/%d/%y", "%X": "%H:%M:%S"}
_DIRECTIVES = "aAbBdfGHIjmMpSuUVwWyYzZ%"


def _expanded(format: str) -> str:
    return re.sub("%.", lambda found: _SHORTHANDS.get(found[0], found[0]), format)


def _has(format: str, directives: str) -> bool:
    return not set(re.findall("%(.)", _expanded(format))).isdisjoint(directives)


def is_format(format: object) -> bool:
    if not isinstance(format, str):
        return False
    used = [each for each in re.findall("%(.?)", _expanded(format)) if each != "%"]
    known = all(each and each in _DIRECTIVES for each in used)
    return format == "%s" or (bool(used) and known and len(set(used)) == len(used))


def lacks_year(format: str) -> bool:
    return _has(format, "bBdjm") and not _has(format, "GyY")


def type_of(format: str) -> pa.DataType:
    """The type of the values that a format describes."""
    if not _has(format, "bBdGjmsyY"):
        return pa.time64("us")
    if not _has(format, "HIs"):
        return pa.date32()
    return pa.timestamp("us", "UTC" if _has(format, "szZ") else None)


def to_iso(values: pa.Array, format: str) -> pa.Array:
    """The values as ISO 8601. One that is not in the format comes out as something else."""
    kind, yearless, named_zone = type_of(format), lacks_year(format), _has(format, "Z")
    format = _expanded(format)
    if named_zone and not _has(format, "z"):
        format = format.replace("%Z", "%z")

    def iso(text: str) -> str:
        if named_zone and "%Z" not in format:
            text = re.sub(r"\b[A-Z]{1,4}\b", lambda z: dates.offset_of(z[0].lower()) or z[0], text)
        try:
            if yearless:
                moment = datetime.strptime(f"2000 {text}", f"%Y {format}")
                moment = moment.replace(dates.latest_year(moment.month, moment.day, time.time()))
            else:
                moment = datetime.strptime(text, format)
            if pa.types.is_timestamp(kind):
                return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
        except (ValueError, OverflowError):
            return dates.NOT_A_DATE
        return (moment.date() if pa.types.is_date(kind) else moment.time()).isoformat()

    return text_array([text and iso(text) for text in values.to_pylist()], pa.string())
