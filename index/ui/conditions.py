"""The filter text that a click on a value adds."""

import re
from typing import TypedDict

import pyarrow as pa

from index import QueryError
from index.filters import literal
from index.ui.fields import ShownField, kind_of
from index.values import is_keyed

_LONGEST_LITERAL = 20_000
_UTC_TIME = re.compile(r"^(TIMESTAMP(?:_NS)? '[^']*)'$")
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")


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


def for_literal(field: ShownField, written: str | None, in_list: bool) -> Conditions:
    if written is None:
        return {}
    if in_list:
        include = f"list_contains({field.spelled}, {written})"
        return {"include": include, "exclude": f"{include} IS NOT TRUE", "literal": written}
    include = f"{field.spelled} = {written}"
    # `!=` would drop the nulls too, and in JSON also the values of other kinds.
    exclude = f"{field.spelled} IS DISTINCT FROM {written}"
    if field.path.view:
        exclude = f"({include}) IS NOT TRUE"
    return {"include": include, "exclude": exclude, "literal": written}


def for_counted(field: ShownField, value: pa.Scalar) -> Conditions:
    """Return the conditions for a value of a facet."""
    if not value.is_valid:
        return for_null(field)
    in_list = kind_of(field.path.type) == "list"
    as_given = for_literal(field, literal_of(value), in_list)
    if not (field.path.view and as_given):
        return as_given
    # A facet gives JSON's values as text, so the 1 that it counted may have been 1 or "1".
    text = value.as_py()
    if text.startswith(("{", "[")):
        return {}
    if not _JSON_SCALAR.fullmatch(text):
        return as_given
    either = f"({for_literal(field, text, in_list)['include']} OR {as_given['include']})"
    return {"include": either, "exclude": f"{either} IS NOT TRUE", "literal": text}


def literal_of(value: object) -> str | None:
    """Return a value as filter text, or None if it has none of a reasonable length."""
    if isinstance(value, pa.Scalar) and not is_keyed(value.type):
        return None
    try:
        # A time says its zone, because one without is read in the zone of the page.
        written = _UTC_TIME.sub(r"\1Z'", literal(value))
        written.encode()
    except (QueryError, UnicodeError):
        return None
    return written if len(written) <= _LONGEST_LITERAL else None
