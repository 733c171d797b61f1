"""How a notebook shows a table: its columns and its first rows, all as escaped text."""

from collections.abc import Iterable
from html import escape

import pyarrow as pa

from index.render.escapes import visible
from index.render.values import plain_columns, text_of
from index.values import show_type

SHOWN_ROWS = 5
_MOST_CHARACTERS = 200


def html_of(name: str, version: int, schema: pa.Schema, count: int, rows: pa.Table) -> str:
    """Return HTML for a table of `count` rows, of which `rows` are the first."""
    columns = [text_of(column).to_pylist() for column in plain_columns(rows)]
    title = f"{name}: {count:,} row{'s' * (count != 1)}, version {version}"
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
