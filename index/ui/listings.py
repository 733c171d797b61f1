"""Answers about the store as a whole: its tables, its versions, and what is new in it."""

import shlex
from contextlib import suppress

from index.ui.questions import Answer, Listing, Matches, News
from index.ui.store import Store
from persist import ExpiredError, NotFoundError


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


def indexes(store: Store, asked: Matches) -> Answer:
    return {
        "indexes": [
            {"column": each.column, "kind": each.kind, "bytes": each.bytes, "covered": each.covered}
            for each in store.table(asked).indexes()
        ]
    }
