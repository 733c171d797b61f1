"""Logs of no particular format: their times, their stack traces, and that none is a table."""

import io
import os
import re
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from index import Files, InputError
from tests.index.input.reading import table

QUESTION = "How did you like the service (n=5)?"
RAW = {
    "milliseconds": "2025-03-14 09:05:07,120 INFO up\n2025-03-14 09:05:08,001 WARN slow\n",
    "milliseconds and bars": "2025-03-14 09:05:07,120|up|1\n2025-03-14 09:05:08,001|slow|2\n",
    "commas": "2025-03-14 09:05:07 got a, b\n2025-03-14 09:05:08 got c, d\n",
    "semicolons": "2025-03-14 09:05:07;till;up\n2025-03-14 09:05:08;till;5\n",
    "bars": "2025-03-14 09:05:07 | main | up\n2025-03-14 09:05:08 | pool | slow\n",
    "tabs and a level": "2025-03-14T09:05:07Z\tinfo\tup\n2025-03-14T09:05:08Z\twarn\tslow\n",
    "bars and a level": "till|INFO|up\nshop|ERROR|5\n",
    "bars and a service": "web|listening\nweb|ready\ndb|ready\n",
    "colour": "\x1b[1;32mINFO\x1b[0m up\n\x1b[1;31mERROR\x1b[0m slow\n",
    "colour later": "\x1b[1;32mup\n\x1b[1;3;5\n",
    "levels": "INFO:root:up\nWARNING:root:slow, very\n",
    "prose": 'Starting the server\nLoaded 3 plugins, 2 failed\nsaid "bye\n',
    "a greeting": "Hello, World!\nbye\n",
    "kernel": "[    0.000000] Linux version 6\n[    0.100000] Command line: a,b\n",
    "one line": "2025-03-14T09:05:07Z started\n",
    "a level where syslog has a host": "2025-03-14T09:05:07+01:00 INFO till[7]: up\n",
}
WRITTEN = datetime(2025, 3, 20, tzinfo=UTC)
SPELLINGS = {
    "2025-03-14 13:05:09,250 INFO up": "13:05:09.250",
    "2025-03-14T14:05:09.123456789+01:00 up": "13:05:09.123456789",
    "2025-03-14 06:05:09.25 PDT [7] LOG: up": "13:05:09.25",
    "2025-03-14 13:05:09 -1234 items left": "13:05:09",
    "2025-03-14 13:05:09 -12 degrees": "13:05:09",
    "2025-03-14 10:05:09 -03 [7] LOG: up": "13:05:09",
    "2025-03-14 13:05 up": "13:05",
    "2025/03/14 13:05:09 [error] 7#7: down": "13:05:09",
    "2025-03-14-13.05.09.250000 up": "13:05:09.25",
    "20250314-13:5:9:25|up": "13:05:09.025",
    "20250314T130509Z up": "13:05:09",
    "250314 130509 7 INFO up": "13:05:09",
    "25/03/14 13:05:09 INFO Executor: up": "13:05:09",
    "14.03.2025 13:05:09 up": "13:05:09",
    "3/14/2025 1:05:09 PM up": "13:05:09",
    "14-Mar-2025 13:05:09.250 INFO [main] up": "13:05:09.25",
    "[14/Mar/2025:14:05:09 +0100] up": "13:05:09",
    "[Fri Mar 14 13:05:09.25 2025] [core:notice] up": "13:05:09.25",
    "Fri Mar 14 14:05:09 CET 2025 up": "13:05:09",
    "Mar 14, 2025 1:05:09 PM shop.Till open": "13:05:09",
    "Mar 14 13:05:09 up at last": "13:05:09",
    "7:M 14 Mar 2025 13:05:09.250 * up": "13:05:09.25",
    "I0314 13:05:09.250000 7 till.go:1] up": "13:05:09.25",
    "03-14 13:05:09.250  7  7 D Till: up": "13:05:09.25",
    "I, [2025-03-14T13:05:09.25 #7]  INFO -- : up": "13:05:09.25",
    "web-1  | 2025-03-14T13:05:09Z up since 2020-01-01T00:00:00Z": "13:05:09",
    "web-1  | Mar 14 13:05:09 up since 2020-01-01T00:00:00Z": "13:05:09",
    " [till][2025-03-14\t13:05:09] up": "13:05:09",
    "\x1b[2m2025-03-14 \x1b[0m13:05:09 up": "13:05:09",
    "1741957509.250 7 192.0.2.1 TCP_MISS/200": "13:05:09.25",
    "type=LOGIN msg=audit(1741957509.250:7): pid=1": "13:05:09.25",
}
TRACE = """\
2025-03-14 09:05:07,120 ERROR failed
shop.Closed: since 2025-03-01 18:00:00
\tat shop.Till.open(Till.java:4)

Caused by: night"""


@pytest.fixture
def log(write):
    """Reads text as a log that was last changed at a known time."""

    def log(text, known=None, written=WRITTEN, **options):
        os.utime(path := write(text, "app.log"), (0, written.timestamp()))
        return table(Files(path, **options), known)

    return log


@pytest.mark.parametrize("name", ["app.log", "app.log.1", "data"])
@pytest.mark.parametrize("text", RAW.values(), ids=RAW)
def test_a_raw_log_keeps_every_line(load, text, name):
    assert load(text, name)["line"].to_pylist() == text.splitlines()


@pytest.mark.parametrize(("line", "clock"), SPELLINGS.items())
def test_a_line_gets_its_time(log, line, clock):
    rows = log(f"{line}\n" * 2)
    time = pa.array([f"2025-03-14T{clock}Z"] * 2).cast(rows["time"].type)
    assert rows.equals(pa.table({"time": time, "line": [line] * 2}))


@pytest.mark.parametrize(
    "text",
    [
        "order 1741957509 was sent\n" * 3,
        "2025-02-30 is no day\n",
        "13:05:09 up\n",
        "2025-03-14 12.50 paid\n",
        "Notes\nWe met at 2025-03-14 13:05:09.\nIt rained.\nWe left.\n",
    ],
)
def test_what_is_no_time_of_a_line(log, text):
    assert log(text).to_pydict() == {"line": text.splitlines()}


def test_the_order_of_day_and_month_is_not_guessed(log, notes):
    def months(text, **options):
        return [time and time.month for time in log(text, **options)["time"].to_pylist()]

    text = "01/02/2025 10:00:00 up\n"
    assert months(text + "13/02/2025 10:00:00 up\n") == [2, 2]
    assert months(text, date_order="mdy") == [1]
    assert months(text, written=datetime(2025, 2, 1, 11, tzinfo=UTC)) == [2]
    assert not any("--date-order" in note for note in notes)
    assert months(text * 2) == [None, None]
    assert "--date-order" in notes[-1]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_stack_trace_is_one_event(load, ending):
    text = "\tat the.End(of the last file)\n" + f"{TRACE}\n\n" * 20
    rows = load(text.replace("\n", ending), "app.log").to_pydict()
    assert list(rows) == ["time", "line"]
    assert rows["line"] == ["\tat the.End(of the last file)", *[TRACE] * 20]
    assert rows["time"] == [None, *[datetime(2025, 3, 14, 9, 5, 7, 120_000, UTC)] * 20]


def test_output_without_times_does_not_become_one_endless_row(log):
    lines = log(text := "2025-03-14 09:05:07 up" + "\nx" * 25_000)["line"].to_pylist()
    assert (len(lines), "\n".join(lines)) == (3, text)


@pytest.mark.parametrize("text", [TRACE, "Feb  3 08:00:01 web cron[7]: up\n", "a=1 b=2\n"])
def test_a_table_of_lines_goes_on_as_it_began(log, text):
    lines = {"line": pa.string(), "day": pa.date32()}
    assert log(text, lines).to_pydict() == {"line": list(filter(None, text.splitlines()))}
    timed = {"time": pa.timestamp("us", "UTC"), "line": pa.string()}
    assert log(text, timed)["line"].to_pylist() == [text.rstrip()]


def test_the_zero_bytes_that_a_crash_leaves_are_dropped(log):
    assert log(f"{TRACE}\n\0\0\0\0\0{TRACE}\n")["line"].to_pylist() == [TRACE] * 2


@pytest.mark.parametrize(
    ("text", "name", "columns"),
    [
        ("Wait in ms\n5\n", "data", {"Wait in ms": [5]}),
        (f"{QUESTION},n\nwell,5\n", "data", {QUESTION: ["well"], "n": [5]}),
        ("At 09:05:07, by me\n\na,b,c\nx,y,z\n", "data.csv", {"a": ["x"], "b": ["y"], "c": ["z"]}),
        ("error,n\nerror: full,5\n", "data", {"error": ["error: full"], "n": [5]}),
        ("Full name\nAnn Lee\n", "data.csv", {"Full name": ["Ann Lee"]}),
        (
            "level,msg\nINFO,up at 09:05:07\n",
            "app.log",
            {"level": ["INFO"], "msg": ["up at 09:05:07"]},
        ),
        ("v src bytes\n2 10.0.0.1 5\n", "flow.log", {"v": [2], "src": ["10.0.0.1"], "bytes": [5]}),
    ],
)
def test_a_table_is_not_taken_for_a_log(load, notes, text, name, columns):
    assert load(text, name).to_pydict() == columns
    assert [note for note in notes if "title" not in note] == []


@pytest.mark.parametrize("name", ["data", "data.csv"])
@pytest.mark.parametrize("text", ["ann,10.0.0.1\nbob,10.0.0.2\n", "2025-03-14 09:05:07,a\n" * 2])
def test_a_table_without_a_header_is_refused(load, text, name):
    with pytest.raises(InputError, match="--header-line 0"):
        load(text, name)


def test_bytes_that_are_not_text_are_kept(load, notes):
    assert load(b"ok\n\xff\xfe x\n", format="lines")["line"].to_pylist() == ["ok", "\\xff\\xfe x"]
    assert "line 2" in notes[0]


def test_logfmt(load):
    text = 'at=2025-03-14T09:05:07Z msg="a \\"b\\"\\n" ms=1.5 cached\nms=2 url=/?a=b msg=\n'
    assert load(text, format="logfmt").drop_columns("at").to_pydict() == {
        "msg": ['a "b"\n', ""],
        "ms": [1.5, 2],
        "cached": [True, None],
        "url": [None, "/?a=b"],
    }


def test_a_pattern(load):
    pattern = r"^(?<level>\w+) (in )?(?P<ms>\d+)?"
    assert load("up in 5\ndown \n", pattern=pattern).to_pydict() == {
        "level": ["up", "down"],
        "ms": [5, None],
    }


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("n=1\nTraceback: (last)\n\nn=2\n  at x\n", {"format": "logfmt"}),
        ("1\nx\n\n2\ny\n", {"pattern": r"(?P<n>\d)"}),
        ("n,m\n1\n1,x\n2,x\n1,2,3\n", {}),
        ('n,m\n5,"a"b"\n1,x\n2,x\n3,"cut\n', {}),
        ("n,m\nx,x\n1,x\n2,x\n0.5,x\n", {"types": {"n": "int8"}}),
        ('{"n":1}\n{"n": "cut\n{"n":2}\n\noops\n', {}),
    ],
)
def test_bad_rows_are_refused_unless_they_are_to_be_skipped(load, notes, text, options):
    with pytest.raises(InputError, match="line 2"):
        load(text, **options)
    assert load(text, skip_bad_rows=True, **options)["n"].to_pylist() == [1, 2]
    (note,) = notes
    assert "skipped 2 bad rows" in note
    assert re.search(r"data.csv, line 2\b.*data.csv, line 5 \(.+\)$", note)


def test_a_later_part_of_a_log_needs_no_note(notes):
    lines = table(io.BytesIO(b"stop,now\nbye,all\n"), {"line": pa.string()})["line"]
    assert (lines.to_pylist(), notes) == (["stop,now", "bye,all"], [])


@pytest.mark.parametrize(("banner", "name"), [("Logging started", "out"), ("Starting", "app.log")])
def test_a_banner_is_no_header(load, banner, name):
    line = "2025-01-01 10:00:00 INFO request served"
    table = load(f"{banner}\n{line}\n{line}\n", name)
    assert table.column_names == ["time", "line"]
    assert table["line"].to_pylist() == [banner, line, line]
