import bz2
import gzip
import io
import lzma
import os
import pickle
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from index.errors import InputError
from index.input import Files, InputLimits, prepare
from tests.index.input.reading import SMALL, read
from tools.flights import flights_file

NUMBERS = list(range(2000))
CSV = ("n\n" + "".join(f"{n}\n" for n in NUMBERS)).encode()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet(columns, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, **options)
    return buffer.getvalue()


def values(batches):
    return [n for batch in batches for n in batch["n"].to_pylist()]


PACKED = {
    "gzip": gzip.compress(CSV),
    "bz2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": pa.compress(CSV, "zstd", asbytes=True),
    "zip": zipped({"README": "x", "__MACOSX/._a.csv": "x", "a.csv": CSV}),
    "parquet": parquet({"n": NUMBERS}),
    "parquet in gzip": gzip.compress(parquet({"n": NUMBERS})),
}


@pytest.mark.parametrize("content", PACKED.values(), ids=PACKED)
def test_packed_files_are_told_by_content_and_must_be_whole(load, content):
    assert load(content, "data")["n"].to_pylist() == NUMBERS
    with pytest.raises(InputError, match="data is cut short or damaged"):
        load(content[:-30], "data")


def test_a_spreadsheet_is_refused(load):
    with pytest.raises(InputError, match="Save it as CSV"):
        load(zipped({"[Content_Types].xml": "x"}), "book.xlsx")


def test_globs_lists_and_empty_files(write, tmp_path):
    second, first = write("n\n2\n", "b[1].csv"), write("n\n1\n", "a.csv")
    assert list(read(write("", "empty.csv"), {})) == []
    assert values(read(tmp_path / "*.csv", {})) == [1, 2]
    assert values(read([second, str(first)], {})) == [2, 1]
    assert values(read(tmp_path.glob("a*"), {})) == [1]


def test_standard_input_and_pipes(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(PACKED["parquet in gzip"])))
    assert values(read("-", {})) == NUMBERS
    out, into = os.pipe()
    os.write(into, b"n\n1\n")
    os.close(into)
    assert values(read(f"/dev/fd/{out}", {})) == [1]
    os.close(out)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("missing.csv", {}, "no such file"),
        ("*.json", {}, "no file matches"),
        ("data.csv", {"format": "xml"}, "--format"),
        ("data.csv", {"types": {"a": "strng"}}, "'strng' is not a type"),
        ("data.csv", {"delimiter": "::"}, "--delimiter"),
        ("data.csv", {"encoding": "hex"}, "--encoding"),
        ("data.csv", {"date_order": "dym"}, "--date-order"),
        ("data.csv", {"decimal": ";"}, "--decimal"),
        ("data.csv", {"header_line": -1}, "--header-line"),
        ("data.csv", {"pattern": "(a"}, "not a regular expression"),
        ("data.csv", {"pattern": "(a)"}, "needs a named group"),
        ("data.csv", {"time_format": {"a": "yyyy"}}, "--time-format"),
        ("data.csv", {"quote": "<>"}, "--quote"),
    ],
)
def test_check(write, name, options, message):
    with pytest.raises(InputError, match=message):
        Files(write(CSV).parent / name, **options).check()


def test_parquet_keeps_its_types_unless_told(load):
    content = parquet({"a": pa.array([1], pa.int8()), "b": ["07"]})
    assert load(content, known={"a": pa.int64()})["a"].type == pa.int8()
    assert load(content, types={"a": "string", "B": "int"}).to_pylist() == [{"a": "1", "b": 7}]
    with pytest.raises(InputError, match="column 'b' cannot take --type date32"):
        load(content, types={"b": "date"})
    assert load(parquet({"a": pa.array([], pa.int8())})).schema == pa.schema({"a": pa.int8()})


def test_progress_rises_to_one(write):
    seen = []
    list(
        read(
            [write(CSV * 5), write(CSV, "b.csv"), write(PACKED["parquet"], "p")],
            {},
            seen.append,
            limits=SMALL,
        )
    )
    assert seen == sorted(seen)
    assert 0 < seen[0] < 0.25
    assert seen[-1] == 1


def test_pieces_give_what_read_gives(write, tmp_path, monkeypatch):
    write(CSV, "1.csv")
    write(parquet({"n": NUMBERS}, row_group_size=300), "2.parquet")
    write('{"n": 0.5}', "3.json")
    monkeypatch.chdir(tmp_path)
    whole = list(read("*", {}))

    def elsewhere(function, *lists):
        for items in zip(*lists, strict=True):
            call, arguments = pickle.loads(pickle.dumps((function, items)))
            yield pickle.loads(pickle.dumps(call(*arguments)))

    pieces = pickle.loads(
        pickle.dumps(prepare("*", {}, InputLimits(piece_rows=800)).pieces({}, elsewhere))
    )
    monkeypatch.chdir("/")
    assert [piece.rows for piece in pieces] == [2000, 900, 900, 200, 1]
    assert [batch for piece in pieces for batch in piece.read()] == whole
    write(CSV + b"1\n", "1.csv")
    with pytest.raises(InputError, match="changed while"):
        list(pieces[0].read())


@pytest.mark.parametrize("data", ["-", [{"a": 1}]])
def test_only_files_can_be_split(data):
    with pytest.raises(InputError, match="other processes"):
        prepare(data, {}).pieces({}, map)


def test_the_flights():
    path = flights_file()
    table = pa.Table.from_batches(list(read(Files(path, null="NA"), {})))
    assert (table.num_rows, table["tailnum"].null_count) == (336_776, 2512)
    assert table["dep_delay"].type == pa.int64()
    assert table["time_hour"].type == pa.timestamp("us", "UTC")


def test_reading_csv_imports_neither_pandas_nor_parquet(write):
    path = write("a,b,c,d\n1,0.30000000000000004,x,2025-01-01\nNA,,,\n")
    script = (
        f"import sys, index.input; list(index.input.prepare({str(path)!r}, {{}}).batches({{}}));"
        "print({'pandas', 'pyarrow.parquet'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
