"""Chooses the time column, the columns, the facets and the keys with which a table first opens."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from index import Table
from index.render.values import text_of
from index.ui.fields import Fields, ShownField
from index.ui.keys import keys_in
from index.ui.questions import SECONDS

_USUAL_TIMES = ("ts", "time", "timestamp", "@timestamp", "eventtime", "event_time", "created_at")
_SAMPLE_ROWS = 100  # From each end of the table.
_MOST_SAMPLED_FIELDS = 150
_FEW_COLUMNS = 8
_LINE_CHARACTERS = 115
_MESSAGE_CHARACTERS = 45
_MOST_FACETS = 4


class PageLayout(NamedTuple):
    time: str | None
    columns: list[str]
    facets: list[str]
    keys: dict[str, list[ShownField]]  # By the name of the field in which they were seen.


class _Sample(NamedTuple):
    field: ShownField
    filled: float  # The share of the rows that have a value.
    distinct: int
    repeats: bool
    width: float
    has_words: bool

    @property
    def is_message(self) -> bool:
        return self.has_words and self.width > 25 and self.distinct > 20

    @property
    def is_dull(self) -> bool:
        """Long text takes much room, and the version of a log's format says nothing of an event."""
        return self.width > 25 or self.field.name.lower().endswith("version")

    @property
    def is_identifier(self) -> bool:
        return (
            self.field.kind == "text" and not (self.repeats or self.has_words) and self.width > 15
        )


def choose_layout(table: Table, fields: Sequence[ShownField]) -> PageLayout:
    times = [field for field in fields if field.kind in ("time", "date")]
    time = min(times, key=_time_rank).name if times else None
    plain = [f for f in fields if f.kind in ("text", "number", "boolean") and len(f.path.steps) < 2]
    plain = plain[:_MOST_SAMPLED_FIELDS]
    holders = [field for field in fields if field.can_have_keys][:_MOST_SAMPLED_FIELDS]
    ends, known = _ends(table, [*plain, *holders]), Fields(table.schema)
    keys = {field.name: keys_in(field, ends[field.name], known) for field in holders}
    samples = _sampled(plain, ends)
    telling = [each for each in samples if each.distinct > 1 and each.filled > 0.5]
    columns = [field.name for field in fields if not field.path.steps]
    if len(columns) > _FEW_COLUMNS:
        searched = set(table.searched)  # The words that a search finds should be in sight.
        last = [field.name for field in fields if field.path.name in searched][:2]
        columns = (_columns(telling, bool(last)) or columns[:_FEW_COLUMNS]) + last
    columns = list(dict.fromkeys(columns if time is None else [time, *columns]))
    indexed = set(table.indexed)  # A facet of any other column has to read rows.
    facets = [s for s in telling if s.repeats and s.distinct <= 60 and s.field.path.name in indexed]
    facets.sort(key=lambda each: (each.is_dull, each.field.kind != "text"))
    return PageLayout(time, columns, [each.field.name for each in facets[:_MOST_FACETS]], keys)


def _time_rank(field: ShownField) -> tuple[bool, bool, bool]:
    return bool(field.path.steps), field.kind == "date", field.name.lower() not in _USUAL_TIMES


def _ends(table: Table, fields: Sequence[ShownField]) -> dict[str, list[pa.Array]]:
    """Return each field's values in the first rows and in the last."""
    names = list(dict.fromkeys(field.name for field in fields))
    pages = [
        table.page(None, _SAMPLE_ROWS, descending, columns=names, timeout=SECONDS).rows
        for descending in ((False, True) if names else ())
    ]
    return {name: [rows[n].combine_chunks() for rows in pages] for n, name in enumerate(names)}


def _sampled(fields: Sequence[ShownField], ends: dict[str, list[pa.Array]]) -> list[_Sample]:
    samples = []
    for field in fields:
        texts = [text for end in ends[field.name] for text in text_of(end).to_pylist()]
        if present := [text for text in texts if text is not None]:
            distinct = len(set(present))
            sample = _Sample(
                field,
                filled=len(present) / len(texts),
                distinct=distinct,
                repeats=distinct < 0.45 * len(present),  # In a small table, the two ends overlap.
                width=sum(map(len, present)) / len(present),
                has_words=sum(" " in text for text in present) > len(present) / 2,
            )
            samples.append(sample)
    return samples


def _columns(samples: list[_Sample], has_search: bool) -> list[str]:
    """Fill about one line of the screen. Short text is preferred, and a message goes last."""
    message = max((s for s in samples if s.is_message), key=lambda s: s.distinct, default=None)
    room: float = _LINE_CHARACTERS - (_MESSAGE_CHARACTERS if message or has_search else 0)
    chosen: dict[str, _Sample] = {}  # At most one field of each struct.
    for each in sorted(samples, key=lambda s: (s.is_dull, s.field.kind != "text", s.width)):
        width = max(each.width, len(each.field.name)) + 3
        column = each.field.path.column
        if not (each is message or each.is_identifier or column in chosen or width > room):
            chosen[column], room = each, room - width
    ordered = [each for each in samples if chosen.get(each.field.path.column) is each]
    return [each.field.name for each in [*ordered, *filter(None, [message])]]
