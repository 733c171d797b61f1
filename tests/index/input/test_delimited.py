import csv
import io
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from index.errors import InputError
from index.input import Files, InputLimits
from tests.index.input.reading import rows, table

CLEAN = "id,name,price,day\n1,José,1234.5,2025-03-14\n2,Zoë €,,2025-04-03\n"
ROWS = [
    {"id": 1, "name": "José", "price": 1234.5, "day": date(2025, 3, 14)},
    {"id": 2, "name": "Zoë €", "price": None, "day": date(2025, 4, 3)},
]
HEADER, BODY = CLEAN.split("\n", 1)
TWINS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-16 of Windows without a mark": CLEAN.encode("utf-16-le"),
    "utf-16 with cr": CLEAN.replace("\n", "\r").encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no last line feed": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "german": "id;name;price;day\n1;José;1.234,5;14.03.2025\n2;Zoë €;;03.04.2025\n",
    "american": 'id,name,price,day\n1,José,"1,234.50",3/14/2025\n2,Zoë €,N/A,4/3/2025\n',
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n  \n"),
    "empty rows": CLEAN + ",,,\n,,,\n",
    "title": "Sales\n" + CLEAN,
    "title with a comma": "Sales, March\nBy: me\n\n" + CLEAN,
    "padded title": "Sales report,,,\n,,,\n" + CLEAN,
    "group names above the header": "Who,,What,\n" + CLEAN,
    "group names up to the last column": "Who,,,When\n" + CLEAN,
    "comment": "# made, today\n" + CLEAN,
    "padded header": " id ,name  , price,day\n" + BODY,
    "spaces after commas": CLEAN.replace(",", ", ").replace("José", '"José"'),
    "spaces but for an empty field": CLEAN.replace(",", ", ").replace(", ,", ",,"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing delimiter in header": HEADER + ",\n" + BODY,
    "header again": CLEAN.replace("\n2", f"\n{HEADER}\n2"),
}


@pytest.mark.parametrize("content", TWINS.values(), ids=TWINS)
def test_an_ordinary_file_reads_as_its_clean_twin(load, content):
    assert load(content).to_pylist() == ROWS


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ('a,b\n"x\ny","say ""hi"""\n', {"a": ["x\ny"], "b": ['say "hi"']}),
        ('a,b\n"",x\n,y\n', {"a": ["", None], "b": ["x", "y"]}),
        ('a\tb\n5" disk\t"Stop" he said\n', {"a": ['5" disk'], "b": ['"Stop" he said']}),
        ('a, b\n1, "x, y"\n', {"a": [1], "b": ["x, y"]}),
        ("a,b\n x ,y\0\n", {"a": [" x "], "b": ["y\0"]}),
        ("a,a,,a_2\n1,2,3,4\n", {"a": [1], "a_3": [2], "column_3": [3], "a_2": [4]}),
        (",v\n0,x\n1,y\n", {"column_1": [0, 1], "v": ["x", "y"]}),
        ("land,2019,2020\nx,1,2\n", {"land": ["x"], "2019": [1], "2020": [2]}),
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("a,b\nx;y;z,1\nu;v;w,2\n", {"a": ["x;y;z", "u;v;w"], "b": [1, 2]}),
        ("tags\na;b\nc\nd\n", {"tags": ["a;b", "c", "d"]}),
        ("path\na|b\nc|d\n", {"path": ["a|b", "c|d"]}),
        ("a,b\n", {"a": [], "b": []}),
        ("a,b\n1," + "x" * 200_000 + "\n", {"a": [1], "b": ["x" * 200_000]}),
        ("a,,,b\nx,,,NA\ny,,,1\n", {"a": ["x", "y"], "b": [None, 1]}),
        (
            "a,,,b\nx,p,q,NA\ny,r,s,1\n",
            {"a": ["x", "y"], "column_2": ["p", "r"], "column_3": ["q", "s"], "b": [None, 1]},
        ),
    ],
    ids=range(16),
)
def test_fields_and_names(load, content, columns):
    assert load(content).to_pydict() == columns


def test_the_header_line_can_be_given(load):
    assert load("x,y\nz,w\na,b\n1,2\n", header_line=3).to_pydict() == {"a": [1], "b": [2]}
    assert load("1,x\n", header_line=0).to_pydict() == {"column_1": [1], "column_2": ["x"]}
    with pytest.raises(InputError, match="no header on line 9"):
        load("a\n1\n", header_line=9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n"x\ny",1\n\n2\n', "line 5: expected 2 fields, found 1"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: expected 2 fields, found 3"),
        ("a,b\nx,y,z\nu,v,w\n", "line 2: expected 2 fields, found 3"),
        ("a,b\nx,y\nx,y,z\n1,2,3\n1,2,3\n", "line 3: expected 2 fields, found 3"),
        ("name\nSmith, Jo\nDoe, Al\n", "line 2: expected 1 fields, found 2"),
        ('a,b\n1,x\n2,"cut sho', "line 3: a quote opens"),
        ('a,b\n1,"open\n2,x\n3,"y"\n', "line 2: a quote opens"),
        ("a,b\r\n1,2\r\nx\ry,3\r\n", "line 3: expected 2 fields, found 1"),
        ("1,alice\n2,bob\n", "line 1: .*--header-line 0"),
        ("a,b\né,1\né,2\n".encode() + b"\xff,3\n", "line 4: .*not valid utf-8"),
        (b"a,b\n\xcf\xf0\xe8\xe2\xe5\xf2,1\n", "line 2: .*--encoding"),
        (b"\x7fELF\x02\x01\0\0\0", "not CSV"),
    ],
)
def test_a_bad_row_is_named(load, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        load(content)


@pytest.mark.parametrize(
    "word", ["é", "£5", "€12", "it\u2019s", "Zoë", "Größe", "«déjà»", "„viel Spaß“ für"]
)
def test_a_lone_western_word_is_read_as_windows_1252(load, word):
    assert rows(load(f"id,name\n1,{word}\n".encode("cp1252"))) == [{"id": 1, "name": word}]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Москва", "cp1251"),
        ("こんにちは", "cp932"),
        ("שלום עולם", "cp1255"),
        ("서울특별시", "cp949"),
    ],
)
def test_another_script_is_refused_with_its_likely_encoding(load, words, encoding):
    content = ("id,name\n" + "1,plain\n" * 300 + f"2,{words}\n").encode(encoding)
    with pytest.raises(InputError, match=f"line 302: .*--encoding, which may be {encoding}"):
        load(content)
    assert rows(load(content, encoding=encoding))[-1] == {"id": 2, "name": words}


@pytest.mark.usefixtures("small_blocks")
def test_what_comes_far_into_a_file(load):
    start = "a,b\n" + '1,"x\ny"\n' * 400
    table = load((start + "one,é\n").encode("cp1252"))
    assert table.num_rows == 401
    assert rows(table)[-2:] == [{"a": 1, "b": "x\ny"}, {"a": "one", "b": "é"}]
    with pytest.raises(InputError, match="line 802: expected 2"):
        load(start + "1\n")
    with pytest.raises(InputError, match="line 804: 'one' in column 'a' does not fit int64"):
        load(start + "\n,\none,x\n", types={"A": "int64"})


@given(
    rows=st.lists(st.tuples(*[st.text('ab", ;\né\\', min_size=1, max_size=6)] * 2), max_size=40),
    block=st.integers(8, 200),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, block, ending, encoding):
    text = io.StringIO()
    csv.writer(text, lineterminator=ending).writerows([("left", "right"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    limits = InputLimits(block_bytes=block)
    try:
        columns = table(path, limits=limits).to_pydict().values()
    except InputError as error:
        assert "each line looks like a whole row" in str(error)
        columns = table(Files(path, quote='"'), limits=limits).to_pydict().values()
    assert list(zip(*columns, strict=True)) == rows
