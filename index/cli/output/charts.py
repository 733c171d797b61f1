"""Counts drawn as bars, for a terminal."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Protocol

import pyarrow as pa

from index.cli.output.grid import GAP, Grid, cells_of, widest
from index.query.plan.bins import UNIT_SECONDS, read_zone
from index.render.sinks import Sink
from index.values import is_number
from index.values.buffers import text_array, whole
from index.values.domain import NANOSECONDS, SECOND

_BAR_WIDTHS = (10, 50)
_MOST_EMPTY_LINES = 12  # A longer gap is drawn as one line.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def draw_bars(
    sink: Sink, names: Sequence[str], labels: Sequence[pa.Array], counts: list[int], right: bool
) -> None:
    """Write the columns `labels`, then each count and its bar. `right` aligns the first column."""
    columns, names = [*labels, text_array(map(str, counts))], [*names, "count"]
    widths = (max(widest(cells_of(c)), len(n)) for c, n in zip(columns, names, strict=True))
    taken = sum(width + len(GAP) for width in widths)
    room = min(max((sink.width or 0) - taken, _BAR_WIDTHS[0]), _BAR_WIDTHS[1])
    block = "\N{FULL BLOCK}" if sink.encoding.lower().startswith("utf") else "#"
    most = max(counts, default=1)
    bars = text_array(block * math.ceil(room * count / most) for count in counts)
    sides = [right, *[False] * (len(labels) - 1), True, False]
    Grid(sink, [*names, ""], sides).write([*columns, bars])


def draw_histogram(sink: Sink, found: pa.Table, tz: str) -> None:
    """Draw the result of `Table.histogram`, with the bins that it leaves out for being empty."""
    starts, *by, counts = map(whole, found.columns)
    every, numeric = found.schema.metadata[b"every"].decode(), is_number(starts.type)
    splits = cells_of(by[0]).to_pylist() if by else [""] * len(found)
    lines: list[tuple[str, str, int]] = []
    try:
        axis: _Axis = _Numbers(starts, every) if numeric else _Times(starts, every, tz)
        for at, count in enumerate(counts.to_pylist()):
            missing = axis.bins_between(axis.starts[at - 1], axis.starts[at]) - 1 if at else 0
            if missing > _MOST_EMPTY_LINES:
                lines.append((f"({missing:,} empty bins)", "", 0))
            else:
                empty = (axis.after(axis.starts[at - 1], n + 1) for n in range(missing))
                lines += [(axis.label(start), "", 0) for start in empty]
            lines.append((axis.label(axis.starts[at]), splits[at], count))
    except OverflowError:  # Python's dates end with the year 9999.
        lines = list(zip(cells_of(starts).to_pylist(), splits, counts.to_pylist(), strict=True))
    labels = [text_array(str(line[at]) for line in lines) for at in range(1 + len(by))]
    names = [f"start (every {every})", *found.column_names[1:-1]]
    draw_bars(sink, names, labels, [line[2] for line in lines], numeric)


class _Axis(Protocol):
    starts: list[Any]

    def bins_between(self, low: Any, high: Any) -> int: ...
    def after(self, start: Any, bins: int) -> Any: ...
    def label(self, start: Any) -> str: ...


class _Numbers:
    def __init__(self, starts: pa.Array, every: str) -> None:
        self.starts = [Decimal(str(start)) for start in starts.to_pylist()]
        self._width = Decimal(every)

    def bins_between(self, low: Decimal, high: Decimal) -> int:
        return round((high - low) / self._width) if low.is_finite() and high.is_finite() else 0

    def after(self, start: Decimal, bins: int) -> Decimal:
        return start + bins * self._width

    def label(self, start: Decimal) -> str:
        plain = start.is_finite() and abs(start.adjusted()) < 20
        return f"{start:.{max(0, -int(self._width.as_tuple().exponent))}f}" if plain else str(start)


class _Times:
    def __init__(self, starts: pa.Array, every: str, tz: str) -> None:
        kind = starts.type
        count, self._unit = re.findall(r"([0-9]+)\s*([a-z]+)", every)[0]
        self._count, self._zoned = int(count), bool(getattr(kind, "tz", None))
        self._zone = (read_zone(tz) if self._zoned else None) or UTC
        stamps = starts if pa.types.is_timestamp(kind) else starts.cast(pa.timestamp("s"))
        ticks = stamps.view(pa.int64()).to_pylist()
        per_second = SECOND // NANOSECONDS[stamps.type.unit]
        self.starts = [_EPOCH + timedelta(seconds=tick // per_second) for tick in ticks]

    def bins_between(self, low: datetime, high: datetime) -> int:
        # Rounding evens out the lengths of months, and of days on which the clocks change.
        return round((high - low).total_seconds() / (self._count * UNIT_SECONDS[self._unit]))

    def after(self, start: datetime, bins: int) -> datetime:
        steps, local = bins * self._count, start.astimezone(self._zone)
        if self._unit == "mo":
            years, month = divmod(local.month - 1 + steps, 12)
            return local.replace(year=local.year + years, month=month + 1)
        # Days and weeks follow the zone's clock, and shorter widths do not.
        base = local if self._unit in ("d", "w") else start
        return base + timedelta(seconds=steps * UNIT_SECONDS[self._unit])

    def label(self, start: datetime) -> str:
        local = start.astimezone(self._zone)
        if self._unit in ("d", "w", "mo"):
            return local.date().isoformat()
        text = local.isoformat()
        return text.replace("+00:00", "Z" if self._zoned else "")
