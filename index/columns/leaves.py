"""Leaves, the places at which they lie, and which places a path reaches."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from index.bitmap.posting import Positions

Place = tuple[str, ...]
"""The way from a column down to a value. Each step is a key after its mark, or another mark."""

KEY = "."  # Before a key that a path may spell in any letter case.
EXACT_KEY = "="  # Before a key of a map, or one whose object has another in a different case.
ELEMENT = "["  # Into a list.
QUOTED = "{"  # Into the JSON that a string holds.
POOLED = "*"  # Under any of the keys that were too many to get places of their own.
POOLED_KEYS = "#"  # Those keys themselves, as text.
SPELLED = "@"  # The times that the text at the place before spells.

_NO_KEYS = (ELEMENT, QUOTED, SPELLED)
_REMEMBERED = 4096  # A query asks the same of each slab.


class Leaves(NamedTuple):
    """The values of one type at one place, none of them null, and the row of each.

    The rows rise, and repeat where a list has several values. For an object, a list or a JSON null
    there is no value to give, and only the type of `values` counts.
    """

    place: Place
    rows: Positions
    values: pa.Array


@lru_cache(maxsize=_REMEMBERED)
def keys_in(place: Place) -> Place:
    """Return the steps of a place that go into objects."""
    return tuple([step for step in place if step not in _NO_KEYS])


def is_under(place: Place, steps: Sequence[str]) -> bool:
    """Say whether a place is one that a path reaches, or lies below one."""
    keys = keys_in(place)
    return len(keys) >= len(steps) and all(map(_means, steps, keys))


@lru_cache(maxsize=_REMEMBERED)
def is_at(place: Place, steps: tuple[str, ...], quoted: bool = False) -> bool:
    """Say whether a path reaches a place. With `quoted`, it reaches into a list in a string too."""
    if len(keys_in(place)) != len(steps) or not is_under(place, steps):
        return False
    last = next((step for step in reversed(place) if step != ELEMENT), "")
    return last != SPELLED and (quoted or last != QUOTED)


def _means(step: str, key: str) -> bool:
    if key[0] == KEY:
        return key[1:].lower() == step.lower()
    return key[0] == EXACT_KEY and key[1:] == step


def steps_of(place: Place) -> tuple[str, ...] | None:
    """Return the path to a place, or None if that lies under pooled keys."""
    keys = keys_in(place)
    return None if POOLED in keys or POOLED_KEYS in keys else tuple([key[1:] for key in keys])


@lru_cache(maxsize=_REMEMBERED)
def place_of(steps: tuple[str, ...]) -> Place:
    return tuple([KEY + step for step in steps])


@lru_cache(maxsize=_REMEMBERED)
def path_hash(field_id: bytes, place: Place) -> bytes:
    """Return 8 bytes that are the same for all the places which one path may reach."""
    folded = [
        KEY + key[1:].lower() if key[0] in (KEY, EXACT_KEY) else key for key in keys_in(place)
    ]
    spelled = "\0".join(folded).encode(errors="backslashreplace")
    return hashlib.blake2b(field_id + spelled, digest_size=8).digest()
