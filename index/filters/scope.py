"""Looks up the names in a parsed filter, and refuses those that do not fit their place."""

from collections.abc import Mapping
from typing import NoReturn

import pyarrow as pa

from index.errors import QueryError
from index.filters.coercion import locate
from index.filters.names import UnknownNameError, find_path
from index.filters.paths import Path, innermost, whole_column
from index.filters.syntax import Name, Node, Value
from index.filters.tokens import MisplacedError
from index.values.display import printable
from index.values.domain import Domain, find_domain
from index.values.sets import Edge
from index.values.types import is_list

QUOTE_TEXT = "text goes in single quotes"

NOWHERE = Path("\ud801", (), "", pa.null())
"""Stands for a name that the table lacks. No compiled filter has a condition on it."""


class Scope:
    """The columns that a filter can name."""

    __slots__ = ("columns", "lacking", "reads_times")

    def __init__(
        self, columns: Mapping[str, pa.DataType], reads_times: bool, lacking: list[str] | None
    ) -> None:
        self.columns, self.lacking = columns, lacking
        self.reads_times = reads_times  # Whether text that spells a time compares as one.

    def path(self, node: Node, hint: str = "") -> Path:
        """What a name means. `hint` is added to the error if there is no such column."""
        if not isinstance(node, Name):
            refuse(node, "expected a column here")
        first = node.parts[0]
        if len(node.parts) == 1 and first[0] != '"' and first in self.columns:
            return whole_column(first, self.columns[first])
        try:
            return find_path(node.parts, self.columns)
        except QueryError as error:
            part = error.part if isinstance(error, UnknownNameError) else 0
            if len(node.parts) == 1 and first[0] == '"':
                hint = hint or QUOTE_TEXT
            is_unknown = isinstance(error, UnknownNameError) and not part
            message = f"{error} ({hint})" if hint and is_unknown else str(error)
            if self.lacking is not None and isinstance(error, UnknownNameError):
                self.lacking.append(f"{printable('.'.join(node.parts))} is null: {message}")
                return NOWHERE
            raise MisplacedError(message, node.at + 2 * part) from None

    def scalar(self, node: Node, hint: str = "") -> tuple[Path, Domain | None]:
        """A path that can be compared, and its values' domain: None if it has held only nulls."""
        path = self.path(node, hint)
        type = innermost(path.type)
        if pa.types.is_null(type) and is_list(path.type):
            # An empty list is no null: it is known to hold no value that meets a condition.
            path, type = Path(path.column, path.steps, "any", pa.list_(pa.string())), pa.string()
        domain = find_domain(type)
        if domain is None and not pa.types.is_null(type):
            usable = "IS NULL"
            if isinstance(type, pa.StructType | pa.MapType | pa.JsonType):
                usable += f", or name a field of it, as in {printable(str(path))}.name"
            refuse(node, f"{named(path)} cannot be compared; test it with {usable}")
        return path, domain


def named(path: Path) -> str:
    """A path and its type, for an error."""
    what = "field" if path.steps else "column"
    kind = "struct" if pa.types.is_struct(path.type) else str(path.type)[:100]
    return printable(f'the {kind} {what} "{path.name[:100]}"')


def refuse(node: Node, message: str) -> NoReturn:
    raise MisplacedError(message, node.at) from None


def place_in(domain: Domain, node: Value) -> tuple[Edge, Edge]:
    """The half-open interval of the domain that equals a value."""
    try:
        return locate(domain, node.value)
    except QueryError as error:
        refuse(node, str(error))
