"""Chooses the time, the columns and the facets with which a table first opens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from index.render.values import plain_columns
from index.ui.catalogue import Catalogue, Entry
from index.ui.cells import texts_of
from index.ui.questions import SECONDS

# What people ask of an event, and the usual names of the field that answers, the best first.
_ROLES = {
    "what": "eventname action operationname activityname operation event eventtype method",
    "who": "useridentityarn principalemail actoralternateid username user caller principal actor",
    "where": "sourceipaddress calleripaddress sourceip clientip srcaddr remoteaddr ipaddress ip",
    "outcome": "errorcode level severity resulttype outcome result statuscode status",
}
_SAMPLE_ROWS = 100  # From each end of the table.
_MOST_SAMPLED = 60
_FEW_COLUMNS = 8
_LINE_CHARACTERS = 115
_MESSAGE_CHARACTERS = 45
_MOST_FACETS = 4
_FEW_VALUES = 60


class PageLayout(NamedTuple):
    time: str | None
    columns: list[str]
    facets: list[str]


class _Sample(NamedTuple):
    name: str
    column: str
    is_text: bool
    distinct: int
    repeats: bool
    width: float
    has_words: bool

    @property
    def is_message(self) -> bool:
        is_agent = "agent" in self.name.lower()
        return self.has_words and self.width > 25 and self.distinct > 20 and not is_agent

    @property
    def is_uninformative(self) -> bool:
        """Long text takes much room, and the version of a log's format says nothing of an event."""
        return self.width > 25 or self.name.lower().endswith("version")

    @property
    def is_identifier(self) -> bool:
        return self.is_text and not (self.repeats or self.has_words) and self.width > 15

    @property
    def room(self) -> float:
        return max(self.width, len(self.name)) + 3


def choose_layout(opened: Catalogue) -> PageLayout:
    entries, own = opened.recent(), opened.table.time
    times = (each.field.name for each in entries if each.field.kind in ("time", "date"))
    time = next(times, None) if own is None else opened.fields.named(own).name
    plain = [each for each in entries if _is_plain(each)]
    most = max((each.rows for each in entries), default=0)
    usual = [each for each in plain if each.rows > most / 2 and len(each.field.parts) < 4]
    for_roles = list(dict.fromkeys(_fields_for_roles(plain, {each.field.name for each in usual})))
    sampled = [each for each in plain if each.field.name in for_roles]
    samples = _sampled(opened, sampled + [e for e in usual[:_MOST_SAMPLED] if e not in sampled])
    essential = [samples[name] for name in for_roles]
    others = [s for s in samples.values() if s.name not in for_roles and s.distinct > 1]
    others.sort(key=lambda each: (each.is_uninformative, not each.is_text))
    columns = opened.table.schema.names
    if len(columns) > _FEW_COLUMNS:
        columns = _columns(essential, others) or columns[:_FEW_COLUMNS]
    facets = essential + [each for each in others if each.repeats and each.distinct <= _FEW_VALUES]
    columns = list(dict.fromkeys(columns if time is None else [time, *columns]))
    return PageLayout(time, columns, [each.name for each in facets[:_MOST_FACETS]])


def _is_plain(entry: Entry) -> bool:
    is_single = entry.field.kind not in ("time", "list", "object")
    return is_single and bool(entry.kinds) and set(entry.kinds) <= {"text", "number", "boolean"}


def _fields_for_roles(entries: list[Entry], usual: set[str]) -> Iterator[str]:
    """Yield the field for each role that has one. The end of a path counts if most rows have it."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name).lower()

    fields = [each.field for each in entries]
    named = {plain(f.parts[-1].split(".")[-1]): f.name for f in fields[::-1] if f.name in usual}
    named |= {plain(field.name): field.name for field in fields}
    for names in _ROLES.values():
        yield from [named[name] for name in names.split() if name in named][:1]


def _sampled(opened: Catalogue, entries: list[Entry]) -> dict[str, _Sample]:
    """Look at each field's values in the table's first rows and in its last."""
    names = [each.field.name for each in entries]
    ends = [
        opened.table.page(
            None, _SAMPLE_ROWS, descending, columns=names, as_json=True, timeout=SECONDS
        ).rows
        for descending in ((False, True) if names else ())
    ]
    columns = list(map(plain_columns, ends))
    samples = {}
    for at, entry in enumerate(entries):
        texts = [text for end in columns for text in texts_of(end[at]) if text is not None]
        distinct, count = len(set(texts)), max(len(texts), 1)
        samples[entry.field.name] = _Sample(
            entry.field.name,
            entry.field.parts[0],
            is_text=entry.kind == "text",
            distinct=distinct,
            repeats=distinct < 0.45 * count,  # In a small table, the two ends overlap.
            width=sum(map(len, texts)) / count,
            has_words=sum(" " in text for text in texts) > count / 2,
        )
    return samples


def _columns(essential: list[_Sample], others: list[_Sample]) -> list[str]:
    """Fill about one line of the screen. Short text is preferred, and a message goes last."""
    message = max((s for s in others if s.is_message), key=lambda s: s.distinct, default=None)
    room = _LINE_CHARACTERS - _MESSAGE_CHARACTERS * bool(message) - sum(s.room for s in essential)
    chosen = {each.column: each for each in essential}  # At most one more field of each object.
    for each in sorted(others, key=lambda s: (s.is_uninformative, not s.is_text, s.width)):
        if not (each is message or each.is_identifier or each.column in chosen or each.room > room):
            chosen[each.column], room = each, room - each.room
    added = [each for each in others if chosen.get(each.column) is each]
    return [each.name for each in [*essential, *added, *filter(None, [message])]]
