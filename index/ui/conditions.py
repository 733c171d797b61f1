"""The filter text that a click on a value adds."""

import re
from typing import TypedDict

import pyarrow as pa

from index import QueryError
from index.filters import literal
from index.filters.rewriting import ZONELESS_TIME
from index.ui.fields import ShownField
from index.values import is_keyed, is_text
from index.values.json_text import is_json_text

_LONGEST_LITERAL = 20_000
_WITHOUT_ZONE = re.compile(rf"(?:TIMESTAMP(?:_NS)? )?'{ZONELESS_TIME.pattern}'")


class Conditions(TypedDict, total=False):
    """Every row meets exactly one of `include` and `exclude`. Empty if a filter cannot say it."""

    include: str
    exclude: str
    literal: str


def narrowed(where: str | None, condition: str | None) -> str | None:
    if where is None or condition is None:
        return where or condition
    # A comment at the end of the filter would swallow a bracket on the same line.
    return f"{condition} AND ({where}\n)" if "--" in where else f"{condition} AND ({where})"


def for_null(field: ShownField) -> Conditions:
    return {"include": f"{field.spelled} IS NULL", "exclude": f"{field.spelled} IS NOT NULL"}


def for_counted(field: ShownField, value: pa.Scalar) -> Conditions:
    """A facet gives a whole object as text, which no condition tells from such a string."""
    text = (value.as_py() or "") if is_text(value.type) else ""
    return {} if text.startswith("{") and is_json_text(text) else for_value(field, value)


def for_value(field: ShownField, value: object) -> Conditions:
    """Return the conditions for a value of Python or Arrow."""
    if isinstance(value, pa.Scalar) and not value.is_valid:
        return for_null(field)
    if isinstance(value, pa.Scalar) and not is_keyed(value.type):
        return {}
    try:
        written = literal(value)
        written.encode()
    except (QueryError, UnicodeError):
        return {}
    return for_literal(field, written)


def for_literal(field: ShownField, written: str) -> Conditions:
    if len(written) > _LONGEST_LITERAL:
        return {}
    if field.kind == "time" and _WITHOUT_ZONE.fullmatch(written):
        # Without one, it would be read in the zone of the page.
        written = written[:-1] + ("Z'" if ":" in written else " 00:00:00Z'")
    if field.kind == "json":  # `=` cannot compare a whole column of JSON, so look in its array.
        include = f"list_contains({field.spelled}, {written})"
        return {"include": include, "exclude": f"{include} IS NOT TRUE", "literal": written}
    # `!=` would drop the nulls too.
    exclude = f"{field.spelled} IS DISTINCT FROM {written}"
    return {"include": f"{field.spelled} = {written}", "exclude": exclude, "literal": written}
