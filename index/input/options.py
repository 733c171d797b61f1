"""The settings of a load: its own options, those that the table remembers, and the limits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa

from index.input.columns import ByName
from index.values import LOOSE, parse_type

Known = Mapping[str, pa.DataType]


@dataclass(frozen=True)
class InputLimits:
    """The sizes that bound a load's memory. Tests pass small ones."""

    block_bytes: int = 4 << 20  # Text is parsed this much at a time.
    row_bytes: int = 64 << 20
    columns: int = 10_000
    batch_rows: int = 65_536
    batch_bytes: int = 32 << 20
    keep_bytes: int = 64 << 20  # This much parsed text is kept for the second pass to reuse.
    spool_bytes: int = 512 << 20  # And this much more, compressed, in a temporary file.
    piece_rows: int = 4_000_000  # Parquet files are shared out to workers in parts of this size.
    share_bytes: int = 32 << 20  # And plain files of JSON Lines in parts of this size.
    bundle_bytes: int = 2 << 20  # Small files are read together, up to this stored size.
    fetch_bytes: int = 4 << 20  # This much of an S3 object is asked for in one request.


class Options(msgspec.Struct, frozen=True, omit_defaults=True):
    """The options of `Files` that a table remembers. They are stored under these names."""

    format: str | None = None  # A name in the catalog of formats, or "parquet".
    pattern: str | None = None
    named_as: str | None = None  # The format that the file's name showed when `format` was given.
    types: dict[str, Any] = {}  # See `spell_type`.
    time_format: dict[str, str] = {}
    null: list[str] = []
    flatten: list[str] = []
    delimiter: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    quote: str | None = None  # Empty if nothing quotes.
    escape: str | None = None  # Empty if nothing escapes.
    filename: str | None = None


def spell_type(kind: str | pa.DataType) -> str | bytes:
    """A type in storable form. A name is kept as given, since `timestamp` implies no unit."""
    parsed = parse_type(kind)
    return kind if isinstance(kind, str) else pa.schema([("", parsed)]).serialize().to_pybytes()


def read_type(spelled: str | bytes) -> pa.DataType:
    if isinstance(spelled, str):
        return parse_type(spelled)
    return pa.ipc.read_schema(pa.py_buffer(spelled)).field(0).type


def merged(remembered: Mapping[str, Any], given: Options) -> dict[str, Any]:
    """What a table remembers after a load that gave these options."""
    result = dict(remembered)
    if given.format:
        result.pop("pattern", None)
        result.pop("named_as", None)
    for name, value in msgspec.to_builtins(given, builtin_types=[bytes]).items():
        if name == "flatten":
            value = list(dict.fromkeys([*result.get(name, ()), *value]))
        elif isinstance(value, dict):
            replaced = {column.casefold() for column in value}
            earlier = result.get(name, {})
            value = {c: v for c, v in earlier.items() if c.casefold() not in replaced} | value
        result[name] = value
    return result


def after_rename(remembered: Mapping[str, Any], old: str, new: str | None) -> dict[str, Any]:
    """What a table remembers once a column is renamed, or with no `new` name, dropped."""
    result = dict(remembered)
    if result.get("filename", "").casefold() == old.casefold():
        del result["filename"]
        result |= {"filename": new} if new else {}
    if new is None:
        return result
    for option in ("types", "time_format"):
        # The old name keeps its entry too, for files that still use it.
        if (value := ByName[Any](result.get(option, {})).get(old)) is not None:
            others = {c: v for c, v in result[option].items() if c.casefold() != new.casefold()}
            result[option] = others | {new: value}
    return result


@dataclass
class Settings:
    """Everything that decides how data is read.

    A `given` option is obeyed. An `earlier` one came with other files, so it gives way where a
    file plainly shows something else.
    """

    given: Options = field(default_factory=Options)
    earlier: Options = field(default_factory=Options)
    limits: InputLimits = field(default_factory=InputLimits)
    skip_bad_rows: bool = False
    strict: bool = False  # The table's types cannot change.
    types: Known = field(default_factory=dict)  # Of the table's columns.
    named: frozenset[str] = frozenset()  # Those of them whose type the user has chosen.
    once_numbers: frozenset[str] = frozenset()  # Those that `set_type` has taken from numbers.
    replacing_key: str | None = None  # The table's key, if the rows replace those that have it.

    def __post_init__(self) -> None:
        given, earlier = self.given, self.earlier
        self.known, self._named = ByName(self.types), ByName(dict.fromkeys(self.named))
        self.given_types, self.earlier_types = ByName(given.types), ByName(earlier.types)
        self.given_times, self.earlier_times = (ByName(o.time_format) for o in (given, earlier))
        self.nulls = tuple(given.null or earlier.null)
        self.filename = given.filename or earlier.filename
        self.pattern = given.pattern or earlier.pattern or ""
        # If the table has a column "a.b", flatten "a" too, or filters on a.b would miss new rows.
        dotted = {name.partition(".")[0] for name in self.types if "." in name}
        whole = {name for name in dotted if _holds_objects(self.known.get(name))}
        self.flatten = {n.casefold() for n in (*given.flatten, *earlier.flatten, *(dotted - whole))}

    @property
    def has_types(self) -> bool:
        return any(o.types or o.time_format for o in (self.given, self.earlier))

    def is_named(self, name: str) -> bool:
        """Whether the user has named a column's type, by an option or by `set_type`."""
        sources = self.given_types, self.earlier_types, self._named
        return any(source.spelling(name) for source in sources)

    def type_of(self, name: str) -> pa.DataType | None:
        """The type that is given for a column, or else the table's, or else the remembered one."""
        if (spelled := self.given_types.get(name)) is None:
            known = self.known.get(name)
            if known is not None and not pa.types.is_null(known):
                return known
            spelled = self.earlier_types.get(name)
        return None if spelled is None else read_type(spelled)


def _holds_objects(kind: pa.DataType | None) -> bool:
    return kind == LOOSE or isinstance(kind, pa.StructType | pa.MapType | pa.JsonType)
