"""Columns whose value is the same for a whole file: its name, and its Hive partitions."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from index.errors import InputError
from index.input.inference.candidates import readings_for, target_of
from index.input.inference.mixed import as_loose
from index.input.inference.reading import Rank, takes_text, without_nulls
from index.input.options import Settings
from index.input.origins.listing import Document, InputFile
from index.input.origins.names import near_partitions, partitions
from index.input.text.cells import Style
from index.values import LOOSE, NeedsText, is_number, show_type
from index.values.buffers import text_array
from index.values.parsing.checks import Trust, all_match

_STYLE = Style()


def file_columns(documents: Sequence[Document], settings: Settings) -> dict[str, pa.Array]:
    """The file name and partition columns, with one value for each document."""
    found = [_partitions(document.entry, settings) for document in documents]
    columns = {}
    for name in dict.fromkeys(name for values in found for name in values):
        texts = _texts([values.get(name) for values in found])
        columns[name] = _partition(name, texts, documents, settings)
    if settings.filename:
        columns[settings.filename] = _texts([document.name for document in documents])
    return columns


def _partitions(entry: InputFile, settings: Settings) -> dict[str, str | None]:
    """The values that a file's folders give it.

    A folder above the path that was given, as in `lake/day=2/run7`, may have nothing to do with the
    data. It counts if the table has that column, or if the table is new and no nearer one counts.
    """
    if "=" not in entry.name + entry.ref.name:
        return {}
    near, far = near_partitions(entry.name, entry.root), partitions(entry.ref.name)
    if near or settings.known.entries:
        far = {name: value for name, value in far.items() if settings.known.spelling(name)}
    return far | near


def _texts(values: list[str | None]) -> pa.Array:
    return text_array(values, pa.string())


def _loose(texts: pa.Array) -> pa.Array:
    return as_loose(pc.replace_substring_regex(texts, r"^00?(\d)$|^0(\d\d)$", r"\1\2"), ".")


def _partition(
    name: str, texts: pa.Array, documents: Sequence[Document], settings: Settings
) -> pa.Array:
    target = target_of(name, _STYLE, settings)
    if target.type == LOOSE:
        return _loose(texts)
    if target.type is not None and takes_text(target.type):
        return texts.cast(target.type)
    values = without_nulls(texts, settings.nulls, text=True)
    if values.null_count == len(values):
        return pa.nulls(len(values))
    # Months, days and hours are padded so that they sort. Longer digits are more often an id.
    numeric = target.type is not None and is_number(target.type)
    if numeric or all_match(values, r"^\d{1,3}$"):
        values = pc.replace_substring_regex(values, r"^0+(\d)", r"\1")
    readings = [
        # No order of day and month is assumed, so 03-04-2025 stays text.
        replace(each, convention="ymd") if each.convention == "dmy" and each.rank else each
        for each in readings_for(name, target, _STYLE, settings)
        # A value such as 3.10 is a label, unless the column's type says otherwise.
        if (each.convention, each.rank) != ("mdy", Rank.USUAL)
        and (each.trust > Trust.GUESSED or each.type != pa.float64())
    ]
    worst = 0
    for reading in sorted(readings, key=lambda r: r.rank):
        respelled = reading.respell(values)
        if (at := reading.first_misfit(respelled)) is None:
            return reading.parse(respelled)
        worst = max(worst, at)
    if target.type is None:
        return texts
    if not target.fixed:
        return _loose(texts)
    error = (NeedsText if target.stored else InputError)(
        f"{documents[worst].name}: the partition value {texts[worst].as_py()[:80]!r} does not fit "
        f"column {name!r}, which is {show_type(target.type)}"
    )
    if isinstance(error, NeedsText):
        error.column = settings.known.spelling(name)
    raise error
