"""Answers with rows. Values go out as text, which JavaScript cannot round."""

from collections.abc import Sequence

import pyarrow as pa

from index.render.values import json_rows, plain_columns
from index.ui.catalogue import Catalogue
from index.ui.cells import shortened, texts_in
from index.ui.found import holders_of
from index.ui.questions import SECONDS, Answer, Cells, Neighbours, Row, Rows, Shown
from index.ui.records import tree_of
from index.ui.store import Store
from persist import NotFoundError


def page(store: Store, asked: Rows) -> Answer:
    opened = store.open(asked)
    found = opened.table.page(
        asked.where,
        asked.limit,
        asked.descending,
        asked.cursor,
        asked.columns,
        order_by=asked.order_by,
        as_json=True,
        timeout=SECONDS,
    )
    return _listed(opened, asked, found.ids, found.rows) | {"cursor": found.cursor}


def cells(store: Store, asked: Cells) -> Answer:
    opened, ids = store.open(asked), list(map(int, asked.ids))
    found = opened.table.take(ids, asked.columns, as_json=True, timeout=SECONDS)
    return _listed(opened, asked, ids, found)


def neighbours(store: Store, asked: Neighbours) -> Answer:
    """Return the rows before and after one in time, whatever the filter, the latest first."""
    opened, side, by = store.open(asked), asked.each_side, [asked.by] if asked.by else None
    found = opened.table.context(
        int(asked.id), side, side, by, columns=asked.columns, as_json=True, timeout=SECONDS
    )
    ids = list(map(int, found.schema.metadata[b"ids"].split(b",")))
    return _listed(opened, asked, ids[::-1], found[::-1])


def row(store: Store, asked: Row) -> Answer:
    opened = store.open(asked)
    found = opened.table.take([int(asked.id)], as_json=True, timeout=SECONDS)
    if not len(found):
        raise NotFoundError(
            f"version {asked.version} has no row {asked.id}. It may have been deleted or updated"
        )
    return {"nodes": tree_of(found, opened.fields), "json": json_rows(found)[0].as_py()}


def _listed(opened: Catalogue, asked: Shown, ids: Sequence[int], rows: pa.Table) -> Answer:
    fields = list(map(opened.fields.named, asked.columns))
    columns = zip(fields, plain_columns(rows), strict=False)
    answer: Answer = {
        "ids": list(map(str, ids)),
        "fields": [field.described() for field in fields],
        "columns": [list(map(shortened, texts_in(*each))) for each in columns],
    }
    if asked.terms:
        whole = opened.table.take(ids, as_json=True, timeout=SECONDS)
        answer["found"] = holders_of(asked.terms, whole, opened.fields)
    return answer
