"""Answers the page's questions. Values go out as text, which JavaScript cannot round."""

import os
import shlex
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from index import Database, QueryError, Table
from index.filters import literal
from index.render.values import json_objects
from index.render.versions import read_version
from index.ui import conditions, questions
from index.ui.command import query_command
from index.ui.download import Download
from index.ui.fields import Fields, ShownField
from index.ui.layout import PageLayout, choose_layout
from index.ui.questions import EXPORT_SECONDS, SECONDS
from index.ui.records import tree_of
from index.ui.selection import Selections
from index.ui.summaries import Summaries, texts_of
from persist import NotFoundError

Answer = dict[str, Any]

_MOST_FIELDS = 5000
_CELL_CHARACTERS = 400
_KEPT_TABLES = 8


class Explorer:
    def __init__(self, database: Database, location: str) -> None:
        self._database = database
        self._location = location if "://" in location else os.path.abspath(location)
        self._table_at = lru_cache(_KEPT_TABLES)(database.table)
        self._selections = Selections()
        self._layouts: dict[str, tuple[pa.Schema, PageLayout]] = {}

    def store(self) -> Answer:
        load = f"bitstrata load {shlex.quote(self._location)} events events.csv"
        tables = self._database.tables()
        version = self._database.store.meta.seqno
        return {"location": self._location, "tables": tables, "version": version, "load": load}

    def view(self, asked: questions.Asked) -> Answer:
        """Fix the version, fill in what the user has not chosen, and check the filter."""
        as_of = None if asked.as_of is None else read_version(asked.as_of)
        version = self._database.table(asked.table, as_of).version
        table = self._table_at(asked.table, version)
        fields = Fields(table.schema)
        listed = list(islice(fields, _MOST_FIELDS))
        layout = self._layout(table, listed)
        time_name = layout.time if asked.time is None else asked.time
        clock = None if time_name is None else _time_field(fields, time_name)
        shown = {field.name: field for field in map(fields.named, asked.columns or layout.columns)}
        order = clock if asked.order_by is None else fields.named(asked.order_by)
        order_by = None if order is None else order.name
        where = _within(asked, clock)
        return {
            "version": version,
            "fields": list(islice(_described(table, listed, layout), _MOST_FIELDS)),
            "key": table.key,
            "time": clock and clock.described(),
            "columns": [field.described() for field in shown.values()],
            "facets": layout.facets,
            "order_by": order_by,
            "where": where,
            "mistake": _mistake_in(table, asked.where),
            "command": query_command(
                self._location,
                asked.table,
                where,
                columns=list(shown),
                order_by=order_by,
                descending=asked.descending,
                as_of=asked.as_of,
            ),
        }

    def count(self, asked: questions.Matches) -> Answer:
        table = self._table(asked)
        matches = self._selections.of(table, asked, SECONDS).matches
        return {"matches": matches, "total": table.count(timeout=SECONDS)}

    def rows(self, asked: questions.Rows) -> Answer:
        page = self._table(asked).page(
            asked.where,
            asked.limit,
            asked.descending,
            asked.cursor,
            asked.columns,
            order_by=asked.order_by,
            timeout=SECONDS,
        )
        columns = [list(map(_shortened, texts_of(column))) for column in page.rows.columns]
        return {"ids": list(map(str, page.ids)), "columns": columns, "cursor": page.cursor}

    def row(self, asked: questions.RowRequest) -> Answer:
        table = self._table(asked)
        row = table.take([int(asked.id)], timeout=SECONDS)
        if not len(row):
            raise NotFoundError(f"version {asked.version} has no row with the id {asked.id}")
        whole = json_objects(row.column_names, [each.combine_chunks() for each in row.columns], 1)
        return {"nodes": tree_of(row, Fields(table.schema)), "json": whole[0].as_py()}

    def facet(self, asked: questions.Facet) -> Answer:
        values = self._summaries(asked, asked.seconds).commonest(asked.column, asked.limit + 1)
        shown = [value | {"text": _shortened(value["text"])} for value in values[: asked.limit]]
        return {"values": shown, "more": len(values) > asked.limit}

    def histogram(self, asked: questions.Histogram) -> Answer:
        found = self._summaries(asked, SECONDS).histogram(asked)
        for each in found["series"]:
            each["text"] = _shortened(each["text"])
        return found

    def indexes(self, asked: questions.Matches) -> list[Answer]:
        return [
            {"column": each.column, "kind": each.kind, "bytes": each.bytes, "covered": each.covered}
            for each in self._table(asked).indexes()
        ]

    def versions(self, asked: questions.Versions) -> Answer:
        pins = self._database.store.refresh().pins
        commits = [
            {
                "version": each.version,
                "time": f"{each.time:%FT%TZ}",
                "action": each.action,
                "added": each.added,
                "deleted": each.deleted,
            }
            for each in self._database.table(asked.table).history()
        ]
        return {"pins": [{"name": name, "version": at} for name, at in pins], "commits": commits}

    def export(self, asked: questions.Export) -> Download:
        rows = self._table(asked).scan(
            asked.where,
            asked.columns,
            order_by=asked.order_by,
            descending=asked.descending,
            timeout=EXPORT_SECONDS,
        )
        return Download(rows, asked.table, asked.format)

    def _table(self, asked: questions.Matches) -> Table:
        return self._table_at(asked.table, asked.version)

    def _summaries(self, asked: questions.Matches, seconds: float) -> Summaries:
        table, deadline = self._table(asked), time.monotonic() + seconds
        return Summaries(table, self._selections.of(table, asked, seconds), deadline)

    def _layout(self, table: Table, fields: list[ShownField]) -> PageLayout:
        """Keep a table's layout while its schema lasts, so that new rows move no columns."""
        schema, known = table.schema, self._layouts.get(table.name)
        if known is not None and known[0] == schema:
            return known[1]
        layout = choose_layout(table, fields)
        if table.count(timeout=SECONDS):
            self._layouts[table.name] = schema, layout
        return layout


def _described(table: Table, fields: list[ShownField], layout: PageLayout) -> Iterator[Answer]:
    """Yield each field of the schema, and after it the keys that were seen inside it."""
    indexed, searched = set(table.indexed), set(table.searched)
    for field in fields:
        for each in (field, *layout.keys.get(field.name, ())):
            yield each.described() | {
                "in_schema": each is field,
                "indexed": each.path.name in indexed,
                "searched": each.path.name in searched,
            }


def _time_field(fields: Fields, name: str) -> ShownField:
    if (field := fields.named(name)).kind not in ("time", "date"):
        raise QueryError(f"{field.spelled} holds neither timestamps nor dates")
    return field


def _within(asked: questions.Asked, clock: ShownField | None) -> str | None:
    """Return the user's filter together with the time range."""
    bounds = []
    for operator, instant in ((">=", asked.start), ("<", asked.end)):
        if clock is not None and instant is not None:
            try:
                moment = np.datetime64(instant.removesuffix("Z"))
            except ValueError:
                moment = None
            # With nine decimals, NumPy wraps round outside the years 1678 to 2262.
            if moment is None or str(moment)[:19] != instant[:19]:
                raise QueryError(f"{instant} is not a time that a range can have")
            bounds.append(f"{clock.spelled} {operator} {literal(moment)}")
    where = asked.where.strip() or None
    return conditions.narrowed(where, " AND ".join(bounds)) if bounds else where


def _mistake_in(table: Table, where: str) -> Answer | None:
    """Check the filter by itself, so that the place of a mistake is a place in the user's text."""
    try:
        table.explain(where if where.strip() else None, timeout=SECONDS)
    except QueryError as error:
        return {"message": str(error).partition("\n")[0], "position": error.position}
    return None


def _shortened(text: str | None) -> str | None:
    if text is None or len(text) <= _CELL_CHARACTERS:
        return text
    return text[:_CELL_CHARACTERS] + "\N{HORIZONTAL ELLIPSIS}"
