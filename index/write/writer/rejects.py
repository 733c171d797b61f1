"""Finding the rows of a batch that a table cannot take, without committing anything."""

from copy import copy
from dataclasses import dataclass, field
from types import NoneType

import numpy as np
import pyarrow as pa

from index.errors import InputError
from index.format.ids import add_ids, common, ids_of, spans_of
from index.format.version import TableVersion
from index.values import NeedsText, convert, encode_keys
from index.values.buffers import whole
from index.write.cutting import cut
from index.write.keys import LoadKeys, duplicate, shown
from index.write.load import source_for
from index.write.schema import Draft
from index.write.writer.pending import Pending
from persist.bulk import Ints

Refused = list[tuple[Pending, InputError]]


@dataclass(slots=True)
class Fitting:
    """The rows whose values fit a table, also as Arrow batches, and those whose values do not."""

    draft: Draft
    rows: list[Pending] = field(default_factory=list)
    batches: list[pa.RecordBatch] = field(default_factory=list)
    refused: Refused = field(default_factory=list)


def fit(version: TableVersion, rows: list[Pending]) -> Fitting:
    """Read the rows in order, halving each run that is refused until the bad rows stand alone."""
    fitting, runs = Fitting(_draft_of(version)), alike(rows)[::-1]
    while runs:
        run, trial = runs.pop(), copy(fitting.draft)
        try:
            source = source_for(version, [each.row for each in run])
            batches = list(source.batches(trial.manifest.types))
            list(cut(batches, trial, 0, version.limits))
        except InputError as error:
            if len(run) > 1:
                runs += reversed(halves(run))
            elif isinstance(error, NeedsText):
                fitting.refused.append((run[0], trial.explained(error, error.column or "")))
            else:
                fitting.refused.append((run[0], error))
        else:
            fitting.draft = trial
            fitting.rows += run
            fitting.batches += batches
    return fitting


def alike(rows: list[Pending]) -> list[list[Pending]]:
    """Cut rows into runs in which each column has one kind of value.

    Values that are read together get one type, so in a mixed run one caller's value could change
    how another's is stored.
    """
    runs: list[list[Pending]] = [[]]
    seen: set[tuple[object, type]] = set()
    for each in rows:
        if not seen.issuperset(own := _kinds(each)):
            kinds = {(name, int if kind is float else kind) for name, kind in seen | own}
            names = [name for name, kind in kinds if kind is not NoneType]
            if len(set(names)) < len(names):
                runs.append([])
                seen.clear()
            seen |= own
        runs[-1].append(each)
    return runs


def _kinds(each: Pending) -> set[tuple[object, type]]:
    return set(zip(each.row, map(type, each.row.values()), strict=True))


def halves(rows: list[Pending]) -> list[list[Pending]]:
    return [rows[: len(rows) // 2], rows[len(rows) // 2 :]]


def clashes(version: TableVersion, fitting: Fitting) -> tuple[Refused, list[Pending]]:
    """Return the rows whose key the table has, and the others that repeat an earlier row's key."""
    if fitting.draft.manifest.key is None or not fitting.rows:
        return [], []
    name, column = fitting.draft.manifest.key_name, _key_column(version, fitting)
    keys = LoadKeys.of_column(column, keep_last=False)
    found = keys.in_table(version)
    stored = add_ids({}, found.theirs)
    live = ids_of(common(stored, version.live(spans_of(stored))))
    taken = _with_repeats(column, found.ours[np.isin(found.theirs, live)])
    errors = (
        duplicate(f"the table has the key {name} = {shown(column[at])} already", column[at])
        for at in taken
    )
    repeats = sorted(set(keys.superseded.tolist()).difference(taken))
    refused: Refused = [(fitting.rows[at], error) for at, error in zip(taken, errors, strict=True)]
    return refused, [fitting.rows[at] for at in repeats]


def _with_repeats(column: pa.Array, places: Ints) -> list[int]:
    """Return the places of all the keys that equal those at `places`."""
    keys = encode_keys(column).to_pylist()
    wanted = {keys[at] for at in places.tolist()}
    return [at for at, key in enumerate(keys) if key in wanted]


def _key_column(version: TableVersion, fitting: Fitting) -> pa.Array:
    draft = _draft_of(version)
    slabs = list(cut(fitting.batches, draft, 0, version.limits))
    key = draft.manifest.by_id[draft.manifest.key or b""]
    return pa.concat_arrays([convert(whole(slab.rows[key.name]), key.type) for slab in slabs])


def _draft_of(version: TableVersion) -> Draft:
    return Draft(version.name, version.manifest, version.tally)
