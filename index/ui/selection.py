"""Finds a page's matches once, for its count, its histogram and all its facets.

A filter that has to read rows can take seconds, and a page would run it about seven times. If
finding the matches took longer than reading a list of their ids does, the others ask by id.
"""

import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from index import Table
from index.ui.questions import Matches

_KEPT = 8
_MOST_IDS = 2_000_000
_QUICK_SECONDS = 0.1  # A busy machine can make any filter take this long.
_SECONDS_PER_ID = 4e-6


class Selection(NamedTuple):
    """A filter that selects the same rows as the page's, and how many those are."""

    where: str | None
    params: dict[str, Any]
    matches: int


class Selections:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[tuple[object, ...], Future[Selection]] = {}

    def of(self, table: Table, asked: Matches, timeout: float) -> Selection:
        """The first request of a page does the work, and the others wait for it."""
        key = asked.table, asked.commit, asked.where
        own: Future[Selection] = Future()
        with self._lock:
            shared = self._known.setdefault(key, own)
            if len(self._known) > _KEPT:
                del self._known[next(iter(self._known))]
        if shared is own:
            try:
                own.set_result(_select(table, asked.where, timeout))
            except Exception as error:
                with self._lock:
                    self._known.pop(key, None)
                own.set_exception(error)
        return shared.result()


def _select(table: Table, where: str | None, timeout: float) -> Selection:
    if where is None or "_id" in table.schema.names:
        return Selection(where, {}, table.count(where, timeout=timeout))
    began = time.monotonic()
    ids = table.ids(where, timeout=timeout)
    is_quick = time.monotonic() - began < _QUICK_SECONDS + _SECONDS_PER_ID * len(ids)
    if is_quick or len(ids) > _MOST_IDS:
        return Selection(where, {}, len(ids))
    return Selection("_id IN :ids", {"ids": np.array(ids.to_array())}, len(ids))
