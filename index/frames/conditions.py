"""Approximates another engine's condition by filters that a table can answer.

The engine's own condition is applied to the rows afterwards. So a filter here may select too many
rows, but never too few. NOT turns "too many" into "too few", which is why a `Condition` bounds the
rows where it is false as well as those where it is true.
"""

from collections.abc import Sequence

import pyarrow as pa
from msgspec import Struct

from index.errors import QueryError
from index.filters import FALSE, TRUE, Filter, Path, compile_filter, path_at
from index.filters.tree import all_of, any_of

MAX_DEPTH = 64  # What is nested deeper is not looked at.


class Condition(Struct, frozen=True):
    true: Filter  # Selects at least the rows where the condition is true.
    false: Filter  # Selects at least the rows where it is false.
    exact: bool  # Neither selects any other row.

    def negated(self) -> "Condition":
        return Condition(self.false, self.true, self.exact)

    def inexact(self) -> "Condition":
        return Condition(self.true, self.false, False)


UNKNOWN = Condition(TRUE, TRUE, False)


def constant(value: bool | None) -> Condition:
    return Condition(TRUE if value else FALSE, TRUE if value is False else FALSE, True)


def every(parts: Sequence[Condition]) -> Condition:
    """SQL's AND."""
    true, false = all_of(part.true for part in parts), any_of(part.false for part in parts)
    return Condition(true, false, all(part.exact for part in parts))


def some(parts: Sequence[Condition]) -> Condition:
    """SQL's OR."""
    return every([part.negated() for part in parts]).negated()


def choice(test: Condition, then: Condition, otherwise: Condition) -> Condition:
    """One condition where the test is true, another where it is false, and else null."""
    return Condition(
        any_of([all_of([test.true, then.true]), all_of([test.false, otherwise.true])]),
        any_of([all_of([test.true, then.false]), all_of([test.false, otherwise.false])]),
        test.exact and then.exact and otherwise.exact,
    )


class FieldRef(Struct, frozen=True):
    """A column, or a field of a struct in one."""

    path: Path
    column_type: pa.DataType

    @staticmethod
    def find(schema: pa.Schema, names: Sequence[str]) -> "FieldRef | None":
        if (index := schema.get_field_index(names[0])) < 0:
            return None
        type = schema.field(index).type
        path = path_at(names[0], names[1:], type)
        return None if path is None or path.view else FieldRef(path, type)

    def test(self, form: str, value: object = None) -> Condition:
        """The condition that is written as `form`, with `{}` for the field and `:v` for a value."""
        parts = (self.path.column, *self.path.steps)
        text = form.format(".".join('"' + part.replace('"', '""') + '"' for part in parts))
        columns = {self.path.column: self.column_type}
        try:
            true = compile_filter(text, {"v": value}, columns, reads_times=False)
            false = compile_filter(f"NOT ({text})", {"v": value}, columns, reads_times=False)
        except QueryError:
            return UNKNOWN
        return Condition(true, false, True)

    def compare(self, operator: str, value: pa.Scalar) -> Condition:
        found = self.test(f"{{}} {operator} :v", value)
        if not pa.types.is_floating(self.path.type):
            return found
        if value.is_valid and value.as_py() != value.as_py():
            return UNKNOWN
        # Arrow says that NaN is neither less nor greater than a number, and here it is greater.
        return Condition(found.true, any_of([found.false, self.test("{} = 'nan'").true]), False)

    def is_in(self, values: pa.Array) -> Condition:
        """Engines differ on whether a null is in a list, so a null row may come out either way."""
        found = self.test("{} IN :v", values.drop_null())
        nulls = self.test("{} IS NULL").true
        true = any_of([found.true, nulls]) if values.null_count else found.true
        if pa.types.is_floating(self.path.type):  # They differ on -0.0 and NaN too.
            return Condition(true, TRUE, False)
        return Condition(true, any_of([found.false, nulls]), found.exact and not values.null_count)

    def has_text(self, before: str, text: str, after: str) -> Condition:
        """LIKE, for plain text between two wildcards that may be empty."""
        plain = text.replace("!", "!!").replace("%", "!%").replace("_", "!_")
        return self.test("{} LIKE :v ESCAPE '!'", before + plain + after)
