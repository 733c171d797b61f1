"""How a notebook shows a table: its columns and its first rows, all as escaped text."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from index.render.escapes import visible
from index.render.values import plain_columns, text_of
from index.values import show_type

if TYPE_CHECKING:
    from index.api.table import Table

_ROWS = 5
_MOST_CHARACTERS = 200


def page_of(table: "Table") -> str:
    """Return HTML for a table that is fixed at one version."""
    schema, count = table.schema, len(table)
    rows = table.page(limit=_ROWS, descending=False, as_json=True).rows
    columns = [text_of(column).to_pylist() for column in plain_columns(rows)]
    title = f"{table.name}: {count:,} row{'s' * (count != 1)}, version {table.version}"
    head = _row("th", schema.names) + _row("td", map(show_type, schema.types))
    body = "".join(_row("td", row) for row in zip(*columns, strict=True))
    # Without these classes, a notebook would typeset text between dollar signs as a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{_text(title)}</caption>'
        f"<thead>{head}</thead><tbody>{body}</tbody></table>"
    )


def _row(tag: str, cells: Iterable[str | None]) -> str:
    shown = ("<i>null</i>" if cell is None else _text(cell) for cell in cells)
    return f"<tr>{''.join(f'<{tag}>{each}</{tag}>' for each in shown)}</tr>"


def _text(text: str) -> str:
    return escape(visible(text[:_MOST_CHARACTERS])) + "…" * (len(text) > _MOST_CHARACTERS)
