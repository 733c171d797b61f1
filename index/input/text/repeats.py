"""Notices a key that a JSON object has twice. Parsers keep its last value without a word."""

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from index.input.notes import Notes
from index.input.text.decoding import count_of

_OBJECT = re.compile(r"\{")


class _RepeatError(Exception):
    """Its argument is the key."""


def note_repeats(text: Any, rows: list[Any], place: Callable[[int], str], notes: Notes) -> None:
    """Note the first repeated key in the bytes that `rows` were parsed from.

    `place` names the line that is so many lines into `text`.
    """
    if not notes.are_read or notes.has("repeat"):
        return
    # A key that was dropped took its quotes with it, and counting them is far quicker than parsing.
    if count_of('"', text) <= count_of('"', msgspec.json.encode(rows)):
        return
    whole, at = bytes(text).decode(), 0
    decode = json.JSONDecoder(strict=False, object_pairs_hook=_check).raw_decode
    while found := _OBJECT.search(whole, at):
        try:
            at = decode(whole, found.start())[1]
        except _RepeatError as repeat:
            line = place(whole.count("\n", 0, found.start()))
            key = repeat.args[0][:80]
            notes.add("repeat", f"{line}: an object has the key {key!r} twice. The last was kept")
            return
        except (ValueError, RecursionError):  # This row was skipped.
            at = whole.find("\n", found.start()) % (len(whole) + 1)


def _check(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise _RepeatError(Counter(key for key, _ in pairs).most_common(1)[0][0])
