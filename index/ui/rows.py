"""Answers with rows. Values go out as text, which JavaScript cannot round."""

from collections.abc import Sequence

import pyarrow as pa

from index import Table
from index.render.values import json_objects
from index.ui.cells import shortened, texts_of
from index.ui.fields import Fields
from index.ui.questions import SECONDS, Answer, Cells, Row, Rows
from index.ui.records import tree_of
from index.ui.store import Store
from persist import NotFoundError


def page(store: Store, asked: Rows) -> Answer:
    table = store.table(asked)
    found = table.page(
        asked.where,
        asked.limit,
        asked.descending,
        asked.cursor,
        asked.columns,
        order_by=asked.order_by,
        timeout=SECONDS,
    )
    return _listed(table, asked.columns, found.ids, found.rows) | {"cursor": found.cursor}


def cells(store: Store, asked: Cells) -> Answer:
    table, ids = store.table(asked), list(map(int, asked.ids))
    return _listed(table, asked.columns, ids, table.take(ids, asked.columns, timeout=SECONDS))


def row(store: Store, asked: Row) -> Answer:
    table = store.table(asked)
    found = table.take([int(asked.id)], timeout=SECONDS)
    if not len(found):
        raise NotFoundError(
            f"version {asked.version} has no row {asked.id}. It may have been deleted or updated"
        )
    whole = json_objects(found.column_names, [each.combine_chunks() for each in found.columns], 1)
    return {"nodes": tree_of(found, Fields(table.schema)), "json": whole[0].as_py()}


def _listed(table: Table, names: list[str], ids: Sequence[int], rows: pa.Table) -> Answer:
    fields = Fields(table.schema)
    return {
        "ids": list(map(str, ids)),
        "fields": [fields.named(name).described() for name in names],
        "columns": [list(map(shortened, texts_of(column))) for column in rows.columns],
    }
