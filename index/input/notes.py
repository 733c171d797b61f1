"""Gathering the notes of a load, so that each kind is written once."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from index.notes import note

PLACES_SHOWN = 5


@dataclass
class Notes:
    """The notes of one load. Workers send theirs back, and the caller writes each kind once."""

    are_read: bool = True  # If not, as in a second pass, nobody need look for things to note.
    _first: dict[str, str] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)
    _skipped: int = 0
    _places: list[tuple[str, str]] = field(default_factory=list)  # Each with why it was skipped.

    def add(self, kind: str, text: str) -> None:
        self._first.setdefault(kind, text)
        self._counts[kind] += 1

    def add_once(self, kind: str, text: str) -> None:
        """Like `add`, but the note does not say how many more there were."""
        if not self.has(kind):
            self.add(kind, text)

    def has(self, kind: str) -> bool:
        return kind in self._first

    @property
    def wants_place(self) -> bool:
        """Whether the place of the next skipped row would be shown. Finding one can be slow."""
        return len(self._places) < PLACES_SHOWN

    def skip(self, place: str, reason: str) -> None:
        """Count a row that `--skip-bad-rows` leaves out."""
        self._skipped += 1
        if self.wants_place:
            self._places.append((place, reason))

    def merge(self, other: "Notes") -> None:
        self._first |= {kind: self._first.get(kind, text) for kind, text in other._first.items()}
        self._counts += other._counts
        self._skipped += other._skipped
        self._places = [*self._places, *other._places][:PLACES_SHOWN]

    def write(self) -> None:
        for kind, text in self._first.items():
            more = self._counts[kind] - 1
            note(f"{text} (and {more:,} more like it)" if more else text)
        if self._skipped:
            rows = "1 bad row" if self._skipped == 1 else f"{self._skipped:,} bad rows"
            others = "; and others" if self._skipped > len(self._places) else ""
            places = "; ".join(
                f"{'; '.join(place for place, _ in alike)} ({reason})"
                for reason, alike in groupby(self._places, itemgetter(1))
            )
            note(f"--skip-bad-rows skipped {rows}: {places}{others}")
