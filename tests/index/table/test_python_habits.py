"""What Python's users expect of a database and a table."""

from html.parser import HTMLParser
from importlib.metadata import version

import pyarrow as pa
import pytest

import index
from persist import NotFoundError


def test_a_table_has_a_length_and_is_true_even_if_empty(db):
    t = db.create_table("t", pa.schema({"n": pa.int64()}))
    assert (len(t), bool(t)) == (0, True)
    t.append([{"n": 1}, {"n": 2}, {"n": 3}])
    t.delete("n = 2")
    assert len(t) == 2


def test_a_database_is_indexed_by_name(db):
    db.create_table("t", [{"n": 1}])
    assert ("t" in db, "u" in db, 0 in db, db["t"].count()) == (True, False, False, 1)
    with pytest.raises(NotFoundError):
        db["u"]
    with pytest.raises(TypeError, match="not iterable"):
        list(db)


def test_the_package_has_its_version():
    assert index.__version__ == version("bitstrata")


def test_a_notebook_shows_the_schema_and_the_first_rows_as_text(db):
    rows = [{"<b>": "<script>x</script>\x1b", "o": {"<img src=x>": n}} for n in range(7)]
    rows[1]["<b>"] = None
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(db.create_table("a&b", rows)._repr_html_())
    assert tags == {"table", "caption", "thead", "tbody", "tr", "th", "td", "i"}
    assert texts[:5] == [
        "a&b: 7 rows, version 1",
        "<b>",
        "o",
        "string",
        "struct<<img src=x>: int64>",
    ]
    assert texts[5:8] == ["<script>x</script>\\x1b", '{"<img src=x>":0}', "null"]
    assert len(texts) == 5 + 2 * 5
    assert "0 rows" in db.create_table("empty", pa.schema([]))._repr_html_()
