"""`load --stream`."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import pytest

import index
from index.cli import load_stream
from index.write import load as loading
from persist import NotFoundError
from tests.index.cli.conftest import finished, spawn

ACCESS = '10.0.0.{} - ann [14/Mar/2025:09:30:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "curl"\n'
TEXTS = {
    "csv": ('n,text\n1,"a\nb, ""c""\n"\n2,5" nail\n3,é\n4,last', []),
    "tsv": ("n\ttext\n1\ta,b\n2\tc\n", []),
    "one column": ("n\n1\n2\n3\n", []),
    "title": ("Report\nn,a,b\n1,x,y\n2,x,y\n", ["--header-line", "2"]),
    "no header": ("1,x\n2,y\n", ["--header-line", "0"]),
    "jsonl": ('{"n": 1}\n\n{"n": 2, "more": "a\\"b"}\n{"n": 3}\n', []),
    "cut jsonl": ('1,"a":2}\n{"n":1,"a":2}\n{"n":2,"a":3}\n', ["--skip-bad-rows"]),
    "raw": ('the server started at noon\nuser,name\nit said "hi\na,b\n', []),
    "combined": (ACCESS.format(1) + ACCESS.format(2), ["--format", "combined"]),
    "access": (ACCESS.format(1) + "worker,exited\n" + ACCESS.format(2) * 2, []),
    "timed": ("2025-03-14 09:30:00 up\n2025-03-14 09:30:01 a,b\n", []),
    "flows": ("srcaddr dstaddr start\n::1 - 1741957509\n- ::2 1741957510\n", []),
    "new fields": (
        "#Version: 1.0\n#Fields: date time c-ip s-ip\n2025-03-14 09:30:00 ::1 ::2\n"
        "#Fields: date time s-ip c-ip\n2025-03-14 09:30:01 ::2 ::1\n",
        [],
    ),
    "semicolons": ('n;text\n1;a,"b\n2;"c\nd"\n3;e\n', []),
    "escapes": ("n,text\n1,'a\\'\nb'\n2,c\n", ["--quote", "'", "--escape", "\\"]),
    "journal": ('{"__REALTIME_TIMESTAMP": "1741957509000000", "MESSAGE": [104, 105]}\n' * 2, []),
    "bad rows": ("n,a\n1,x\n2,x,y\n3,z\n", ["--skip-bad-rows", "--format", "csv"]),
}


@pytest.fixture
def stream(run, monkeypatch):
    """Run a streamed load whose input arrives in these pieces."""

    def stream(pieces, *flags, code=0):
        monkeypatch.setattr(
            load_stream._Pipe, "__init__", lambda self, _: setattr(self, "signal", None)
        )
        monkeypatch.setattr(load_stream._Pipe, "arrivals", lambda self: pieces)
        return run("load", "s", "streamed", "-", "--stream", *flags, code=code)

    return stream


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(("text", "flags"), TEXTS.values(), ids=TEXTS)
def test_a_stream_gives_the_rows_that_the_file_does(run, stream, text, flags, size):
    data = text.encode()
    with open("data", "wb") as file:
        file.write(data)
    run("load", "s", "whole", "data", *flags)
    stream([data[at : at + size] for at in range(0, len(data), size)], *flags)
    whole, streamed = (
        run("query", "s", name, "--format", "jsonl").rows for name in ("whole", "streamed")
    )
    assert streamed == whole
    assert len(whole) > 1
    assert size > 1 or len(run("history", "s", "streamed", "--json").json) > 1


@pytest.mark.parametrize(
    "start",
    [
        b"#separator \\x09\n#fields\tn\tagent\n#types\tcount\tstring\n1\ta\n2\t",
        b"n;agent\n1;a\n2;b,",
    ],
)
def test_a_quote_that_opens_no_value_holds_no_line_back(run, stream, start):
    def pieces():
        yield start + b'"curl\n'
        assert run("count", "s", "streamed").out == "2\n"

    stream(pieces())


def test_a_bad_row_is_placed_in_the_stream_and_earlier_ones_stay(run, stream):
    error = stream([b"n,a\n1,x\n2,y\n", b"3,x,y\n"], code=1).err
    assert "line 2 of this batch is line 4 of the stream" in error
    assert run("count", "s", "streamed").out == "2\n"


def test_a_stream_goes_on_through_changes_of_its_table(run, stream, monkeypatch):
    commit = loading.commit

    def overtaken(version, prepare):
        monkeypatch.setattr(loading, "commit", commit)
        with index.open("s") as database:
            database.table("streamed").set_type("n", "string")
        return commit(version, prepare)

    def pieces():
        yield b"n,a,at\n1.5,x,2025-03-01T12:00Z\n"
        monkeypatch.setattr(loading, "commit", overtaken)
        yield b"2.50,y,2025-03-01T12:00\n"
        with index.open("s") as database:
            database.table("streamed").rename_column("a", "b")
        yield b"many,z,2025-03-01T12:00\n"
        yield b"4,z,2025-03-01T12:00\n"

    zone, renamed = stream(pieces()).err.splitlines()
    assert zone.startswith("note: column 'at' has a time zone")
    assert renamed.startswith("note: column 'a' was renamed to 'b'")
    found = run("query", "s", "streamed", "--columns", "n,b,a", "--format", "csv").out
    assert found == "n,b,a\n1.5,x,\n2.50,y,\nmany,,z\n4,,z\n"


def test_a_stream_says_that_its_table_has_gone(run, stream):
    def pieces():
        yield b"n\n1\n"
        with index.open("s") as database:
            database.rename_table("streamed", "old")
        yield from (b"2\n", b"3\n")

    assert stream(pieces()).err.count("'streamed' was renamed or dropped") == 1
    assert [run("count", "s", name).out for name in ("old", "streamed")] == ["1\n", "2\n"]


def wait_for_rows(count):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(NotFoundError), index.open("s", read_only=True) as database:
            if database.table("t").count() == count:
                return
        time.sleep(0.05)
    raise AssertionError(f"the table never had {count} rows")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, None])
def test_lines_land_while_the_pipe_is_open_and_the_end_flushes(run, number):
    # A test run in the background would pass on that it ignores Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = spawn("load", "s", "t", "-", "--stream", stdin=subprocess.PIPE)
    signal.signal(signal.SIGINT, before)
    try:
        os.write(process.stdin.fileno(), b"n,a\n1,x\n2,")
        wait_for_rows(1)
        os.write(process.stdin.fileno(), b"y\n3,z\n4,cut")
        if number:
            process.send_signal(number)
            process.wait(60)
    finally:
        result = finished(process)
    assert result.code == (128 + number if number else 0)
    assert ("line 5" in result.err) == bool(number)
    rows = "n,a\n1,x\n2,y\n3,z\n" + "4,cut\n" * (not number)
    assert run("query", "s", "t", "--format", "csv").out == rows
