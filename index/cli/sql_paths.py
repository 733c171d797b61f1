"""Dotted paths in the SQL of `sql`, where DuckDB's own would fail or mean something else.

Each becomes a call of a function on its column, which reads the path as a filter does.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import dropwhile
from typing import Any

import pyarrow as pa

from index import QueryError, Table
from index.api.paths import is_mixed, typed, values_at
from index.filters import Path
from index.filters.names import UnknownNameError, find_path
from index.values import is_text
from index.values.types import is_list

# Text and comments, in which nothing is a name.
NOT_CODE = r"""\b[eE]'(?:[^'\\]|\\.)*'|'[^']*'|\$(\w*)\$.*?\$\1\$|--[^\n]*|/\*.*?\*/"""

_NAME = r'(?:[^\W\d]\w*+|"(?:[^"]|"")*+")'
_DOTTED = re.compile(rf"{NOT_CODE}|(?P<names>{_NAME}(?:\.{_NAME}(?!\())*)", re.DOTALL)
_CALL = re.compile(r'"?bitstrata_path_(\d+)"?\(((?:"[^"]*"|[^()"])*)\)')
_ON_NUMBERS = re.compile(r"\b(?:min|max|sum|avg|median|quantile\w*)\s*\(\s*\Z", re.IGNORECASE)
_MOST_QUALIFIERS = 2  # A schema and a table may come before a column.


class DottedPaths:
    """The paths of one query, into the tables that it names."""

    def __init__(self, connection: Any, tables: Mapping[str, Table], text: str) -> None:
        self._connection, self._text = connection, text
        words = {_bare(word).lower() for word in re.findall(_NAME, text)}
        self._tables = [table for name, table in tables.items() if name.lower() in words]
        self._paths: list[Path] = []  # By the number of its function.

    def rewritten(self, all: bool) -> str:
        """Return the query with calls for its paths.

        Without `all`, those into a column of text or lists stay. DuckDB refuses such a path, unless
        what looks like the column is an alias of a table.
        """
        return _DOTTED.sub(lambda found: self._call(found, all) or found[0], self._text)

    def seen_as_text(self) -> list[str]:
        """Return the columns and paths whose numbers DuckDB gets as text, among other values."""
        found = (each for each in _DOTTED.finditer(self._text) if each["names"])
        uses = ((each["names"], "." in each["names"] and self._is_summed(each)) for each in found)
        mixed = []
        for name, is_summed in dict.fromkeys(uses):
            for table in self._tables:
                own = list(dropwhile(partial(_is_no_column, table), re.findall(_NAME, name)))
                if own and not (own[1:] and is_summed) and is_mixed(table, own):
                    mixed.append(name)
        return list(dict.fromkeys(mixed))

    def restored(self, text: str) -> str:
        """Return a message or a column's name with paths in place of their calls."""
        return _CALL.sub(lambda call: ".".join([call[2], *self._paths[int(call[1])].steps]), text)

    def name_of(self, column: str) -> str:
        """Return the name of a result's column. A lone path is named as a struct's field is."""
        call = _CALL.fullmatch(column)
        return self._paths[int(call[1])].steps[-1] if call else self.restored(column)

    def _is_summed(self, dotted: re.Match[str]) -> bool:
        """Say whether a path is all that a function of numbers is given first."""
        is_alone = self._text[dotted.end() :].lstrip().startswith((")", ","))
        return is_alone and _ON_NUMBERS.search(self._text, 0, dotted.start()) is not None

    def _call(self, dotted: re.Match[str], all: bool) -> str | None:
        names = re.findall(_NAME, dotted["names"] or "")
        for at in range(min(len(names) - 1, _MOST_QUALIFIERS + 1)):
            found = [(t, path) for t in self._tables if (path := _open_path(t, names[at:], all))]
            if found:
                with suppress(QueryError):  # DuckDB then says what is wrong.
                    tables = [table for table, _ in found]
                    number = self._function(typed(tables, found[0][1], self._is_summed(dotted)))
                    return f"bitstrata_path_{number}({'.'.join(names[: at + 1])})"
        return None

    def _function(self, path: Path) -> int:
        if path not in self._paths:
            self._connection.create_function(
                f"bitstrata_path_{len(self._paths)}",
                _reader(path),
                return_type=self._connection.from_arrow(
                    pa.table({"x": pa.nulls(0, path.type)})
                ).types[0],
                type="arrow",
                null_handling="special",
            )
            self._paths.append(path)
        return self._paths.index(path)


def _reader(path: Path) -> Callable[[Any], Any]:
    return lambda column: values_at(path, column)


def _open_path(table: Table, names: list[str], all: bool) -> Path | None:
    """Return the path that some names mean, if they lead into JSON text, a list, or twin fields."""
    types = {field.name: field.type for field in table.schema if "." not in field.name}
    try:
        path = find_path(names, types)
    except UnknownNameError:
        return None
    own = types[path.column]
    is_due = all or not (is_text(own) or is_list(own))
    return path if path.steps and not path.is_plain and is_due else None


def _is_no_column(table: Table, name: str) -> bool:
    return _bare(name).lower() not in map(str.lower, table.schema.names)


def _bare(name: str) -> str:
    return name[1:-1].replace('""', '"') if name[0] == '"' else name
