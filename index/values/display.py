"""Single values and column names written as SQL, for people to read."""

import re
from decimal import Decimal

import numpy as np

from index.values.domain import DAY, SECOND, Domain

_LONGEST = 60


def show_name(column: str) -> str:
    return column if re.fullmatch(r"[^\W\d]\w*", column) else '"' + column.replace('"', '""') + '"'


def show_text(text: str) -> str:
    """A quoted string, shortened, with nothing in it that a terminal would act on."""
    shown = printable(text[:_LONGEST]).replace("'", "''")
    return f"'{shown}...'" if len(text) > _LONGEST else f"'{shown}'"


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show_bytes(domain: Domain, value: bytes) -> str:
    if domain.kind == "text":
        return show_text(value.decode(errors="backslashreplace"))
    return "x" + show_text(value.hex())


def show_rank(domain: Domain, rank: int) -> str:
    match domain.kind:
        case "boolean":
            return "TRUE" if rank else "FALSE"
        case "integer":
            return str(rank)
        case "float":
            return str(np.dtype(f"f{domain.width}").type(domain.float_at(rank)))
        case "decimal" if domain.unit < 1:
            return f"{Decimal(f'{rank}e-{len(str(domain.unit.denominator)) - 1}'):f}"
        case "decimal":
            return str(rank * domain.unit)
    nanoseconds = int(rank * domain.unit)
    if domain.kind in ("time", "duration"):
        return f"'{'-' if nanoseconds < 0 else ''}{show_clock(abs(nanoseconds))}'"
    days, rest = divmod(nanoseconds, DAY)
    date = np.datetime64(days, "D")
    return f"'{date} {show_clock(rest)}'" if rest else f"'{date}'"


def show_clock(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, SECOND)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:09}".rstrip("0") if fraction else clock
