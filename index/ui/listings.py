"""Answers that list things: the tables, the versions, the fields and the schema."""

import shlex
from contextlib import suppress
from itertools import islice

from index.ui.questions import Answer, AtVersion, FieldSearch, Listing, News
from index.ui.store import Store
from index.values import show_type
from persist import ExpiredError, NotFoundError

_MOST_FIELDS = 5000


def tables(location: str, store: Store, asked: Listing) -> Answer:
    version = store.state_at(asked.as_of).seqno
    load = f"bitstrata load {shlex.quote(location)} events events.csv"
    names = store.tables_at(version)
    return {"location": location, "tables": names, "version": version, "load": load}


def news(store: Store, asked: News) -> Answer:
    """Return the newest version, or fail if the page's own is gone."""
    if asked.version is None:
        store.database.store.refresh()
    else:
        store.check(asked.version, asked.commit)
    return {"newest": store.database.store.meta.seqno}


def versions(store: Store, asked: Listing) -> Answer:
    """List the pins, and the table's changes: up to the page's version, if it has since gone."""
    pins = [{"name": name, "version": at} for name, at in store.database.store.refresh().pins]
    for as_of in (None, asked.as_of):
        with suppress(NotFoundError, ExpiredError):
            table = store.database.table(asked.table or "", store.state_at(as_of).seqno)
            commits = [
                {
                    "version": each.version,
                    "time": f"{each.time:%FT%T.%fZ}",
                    "action": each.action,
                    "added": each.added,
                    "deleted": each.deleted,
                }
                for each in table.history()
            ]
            return {"pins": pins, "commits": commits}
    return {"pins": pins, "commits": []}


def fields(store: Store, asked: FieldSearch) -> Answer:
    """List the fields whose names have every word of a search: the commonest, if they are many."""
    words = asked.search.casefold().split()
    found = [
        each
        for each in store.open(asked).whole()
        if all(
            word in f"{each.field.name} {'.'.join(each.field.parts)}".casefold() for word in words
        )
    ]
    ranked = sorted(found, key=lambda each: -each.rows)
    listed = {each.field.name for each in ranked[:_MOST_FIELDS]}
    described = [each.described() for each in found if each.field.name in listed]
    return {"fields": described, "others": len(found) - len(described)}


def schema(store: Store, asked: AtVersion) -> Answer:
    opened = store.open(asked)
    return {
        "key": opened.table.key,
        "fields": [
            field.described() | {"type": show_type(field.type)}
            for field in islice(opened.fields, _MOST_FIELDS)
        ],
        "indexes": [
            {"column": each.column, "kind": each.kind, "bytes": each.bytes, "covered": each.covered}
            for each in opened.table.indexes()
        ],
    }
