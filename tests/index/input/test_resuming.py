"""Reading a file from the middle, and finding where its last record begins."""

from contextlib import closing

import pytest

from index.input import formats
from index.input.inference.bad_rows import read_cells
from index.input.notes import Notes
from index.input.options import Settings
from index.input.origins.contents import open_contents
from index.input.origins.listing import FileRef, InputFile, Span

STAMP = "2025-03-14T13:05:09Z"
# The text before the last record, and that record.
FILES = {
    "csv": ('Sales\n\nn,q\n1,"é\n2"\n', '2,"a\n\nb,c"\n'),
    "csv with other quotes": ("'n';'q'\n1;'a'\n", "2;'a\nb'"),
    "json": ('{"n": "é"}\n' * 2, '{"n": "2"}\n'),
    "log": (f"{STAMP} é\n\tat a\n", f"{STAMP} failed\nshop.Closed\n\n\tat é"),
    "syslog": ("<1>Mar 14 13:05:09 web a: é\n", "<1>Mar 14 13:05:10 web a: failed\n\tat b\n"),
    "cri": (f"{STAMP} stdout F é\n" * 2, f"{STAMP} stdout P a\n{STAMP} stdout P b\n"),
    "w3c": ("#Fields: a b\n1 2\n#Fields: b a\n3 4\n", "5 6\n"),
    "vpc-flow": ("srcaddr dstaddr bytes\n::1 ::2 5\n", "::3 - 6\n"),
}
SETTINGS = Settings()


def opened(data, start=0, line=1):
    ref = FileRef("data", len(data), "")
    entry = InputFile("data", ref, modified=1.75e9, data=data, span=Span(start, None, line))
    return closing(open_contents([entry], SETTINGS.limits, Notes()))


def rows(data, start=0, line=1):
    with opened(data, start, line) as contents:
        format = formats.format_of(content := next(contents), SETTINGS, Notes())
        return [
            (cells.place(row), {name: each[row].as_py() for name, each in cells.columns.items()})
            for cells in read_cells([content], format, SETTINGS, Notes())
            for row in range(cells.rows)
        ]


def last_record(data, start):
    with opened(data) as contents:
        format = formats.format_of(content := next(contents), SETTINGS, Notes())
        return formats.last_record(format, content, data[start:], SETTINGS, whole=not start)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(("before", "last"), FILES.values(), ids=FILES)
def test_the_last_record_is_found_and_reads_by_itself(before, last, encoding):
    data, start = (before + last).encode(encoding), len(before.encode(encoding))
    assert last_record(data, 0) == start
    assert rows(data, start, before.count("\n") + 1) == rows(data)[-1:]
    for cut in range(4, start, 4):
        assert last_record(data, cut) in (-1, start - cut)


def test_a_record_that_lies_among_others_is_not_read_again():
    data = f"{STAMP} stdout P a\n{STAMP} stderr F b\n".encode()
    assert last_record(data, 0) == len(data)


def test_half_a_line_after_the_parts_of_a_message_stands_alone():
    before = f"{STAMP} stdout P a\n".encode()
    assert last_record(before + b"2025-03", 0) == len(before)


def test_a_header_is_no_row_wherever_the_reading_starts():
    assert [row for _, row in rows(b"Sales\n\nn,q\n1,a\n", 7, 3)] == [{"n": "1", "q": "a"}]
