import csv
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from index import Files, InputError
from index.input import InputLimits
from tests.index.input.reading import table


@pytest.mark.parametrize(
    ("text", "values", "flag"),
    [
        ('n\tq\n1\t"big\n2\tx\n3\t5"\n4\t"a"\n', ['"big', "x", '5"', '"a"'], "--quote none"),
        ('n\tq\n1\t"big\n2\tx\n', ['"big', "x"], "--quote none"),
        ('n\tq\n1\t"two\nlines"\n2\t"a""b"\n', ["two\nlines", 'a"b'], None),
        ('n,q\n1,"5 Elm St\nAlton,IL"\n', ["5 Elm St\nAlton,IL"], None),
        ('n,q\nann,"5 Elm St\nAlton, IL"\n', ["5 Elm St\nAlton, IL"], None),
        ('n,q\n1,"a\n2,b"\n3,"c\nd"\n', ["a\n2,b", "c\nd"], None),
        ('n,q\n1,"a \\"b\\", c\\\\"\n2,d:\\e\n', ['a "b", c\\', "d:\\e"], "--escape"),
        ('n,q\n1,"5\\""\n2,x\n', ['5"', "x"], "--escape"),
        ('n,q\n1,"c:\\dir\\"\n2,"x"\n', ["c:\\dir\\", "x"], None),
        ("n,q\n1,'a, b'\n2,'it''s'\n", ["a, b", "it's"], None),
        ("n,q\n1,'tis\n2,dogs'\n", ["'tis", "dogs'"], None),
    ],
)
def test_quoting_is_detected(load, notes, text, values, flag):
    assert load(text)["q"].to_pylist() == values
    assert [flag in note for note in notes] == ([True] if flag else [])


@pytest.mark.parametrize("mark", ",;")
@pytest.mark.parametrize("first", ["0,nut,4", '0,"nut, large",4'])
def test_a_stray_quote_never_joins_whole_rows(load, notes, mark, first):
    text = f'id,item,qty\n{first}\n1,"pipe,5\n2,rod,6\n3,nail 2",7\n'.replace(",", mark)
    with pytest.raises(InputError, match=r"line 3: .*--quote none"):
        load(text)
    assert load(text, quote='"')["qty"].to_pylist() == [4, 7]
    assert notes == []
    assert load(text, skip_bad_rows=True)["qty"].to_pylist() == [4, 6, 7]
    assert "line 3" in notes[0]


@pytest.mark.parametrize("block", [8, 16, 32, 1 << 20])
def test_a_block_that_ends_inside_a_field_is_no_sign_of_escapes(block):
    rows = [("0", "x")] * 30 + [("1", 'cd "c:\\dir\\"\nrun\nexit'), ("2", '\\"\n\\\\host')] * 9
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("n", "q"), *rows])
    read = table(io.StringIO(text.getvalue()), limits=InputLimits(block_bytes=block))
    assert read["q"].to_pylist() == [q for _, q in rows]


def test_a_row_too_wide_after_an_escaped_delimiter_is_refused(load):
    with pytest.raises(InputError, match="line 2: expected 2 fields, found 3"):
        load('n,q\na\\,","\n",b\n', escape="\\")


def test_a_quote_that_an_escape_leaves_open_is_refused(load):
    with pytest.raises(InputError, match="line 2: a quote opens"):
        load('n,q\n1,"c:\\dir\\"\n2,"x"\n', escape="\\")


@pytest.mark.parametrize("options", [{"quote": "'"}, {"quote": "none"}, {"escape": "\\"}])
def test_a_space_after_each_delimiter_is_dropped_in_any_style(load, options):
    assert load("n, q\n1, x\n", **options)["q"].to_pylist() == ["x"]


@pytest.mark.usefixtures("small_blocks")
def test_a_stray_quote_far_into_a_file(load):
    stray = '1\t"big\n2\tx\n3\t5"\n'
    assert load("n\tq\n" + "0\tx\n" * 640 + stray).num_rows == 643
    with pytest.raises(InputError, match=r"line 642: .*--quote none"):
        load("n\tq\n" + '0\t"x"\n' * 640 + stray)


@given(
    rows=st.lists(st.tuples(*[st.text("ab\"',\\\n", min_size=1, max_size=5)] * 2), max_size=20),
    block=st.integers(8, 100),
    style=st.sampled_from(
        [
            ({"quotechar": "'"}, {"quote": "'"}),
            ({"escapechar": "\\", "doublequote": False}, {"escape": "\\"}),
            (
                {"escapechar": "\\", "quoting": csv.QUOTE_NONE, "quotechar": None},
                {"escape": "\\", "quote": "none"},
            ),
        ]
    ),
)
@example(
    rows=[("\\", "\\")] * 12 + [("\\", end) for end in ("\n", "\n", "\n\\", "\\\n", '\\\\"\n')],
    block=8,
    style=({"quotechar": "'"}, {"quote": "'"}),
)
def test_other_dialects_of_the_csv_module_come_back(rows, block, style):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **style[0]).writerows([("left", "right"), *rows])
    files = Files(io.StringIO(text.getvalue()), delimiter=",", header_line=1, **style[1])
    columns = table(files, limits=InputLimits(block_bytes=block)).to_pydict().values()
    assert list(zip(*columns, strict=True)) == rows
