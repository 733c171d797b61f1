"""Workers share one large file of JSON."""

import gzip
import json

import pytest

from index import Files, InputError
from index.input import InputLimits, prepare, read_pieces
from index.input.fingerprints import fingerprints
from tests.index.input.reading import joined, rows

LIMITS = InputLimits(share_bytes=500, bundle_bytes=100)
ROWS = [
    {"n": n, "o": [{"text": "}\n{"}, {"k": n}], "late": n if n < 90 else "x"} for n in range(99)
]


def pieces(path, **options):
    source = prepare(Files(path, **options), {}, LIMITS)
    found = fingerprints(source.settings({}), {}, False, 0, source.entries)
    return source.only([each.entry for each in found]).pieces({}, map)


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_shares_give_each_row_once_and_in_order(write, indent, ending):
    text = "".join(json.dumps(row, indent=indent) + "\n" for row in ROWS)
    shared = pieces(write(text.replace("\n", ending), "data.json"))
    assert len(shared) > 10
    assert rows(joined(read_pieces(shared))) == ROWS


@pytest.mark.parametrize(
    "content",
    [json.dumps(ROWS, indent=0), gzip.compress("\n".join(map(json.dumps, ROWS)).encode(), 0)],
    ids=["array", "packed"],
)
def test_what_cannot_be_entered_midway_stays_whole(write, content):
    (piece,) = pieces(write(content, "data"))
    assert rows(joined(piece.read())) == ROWS


@pytest.mark.parametrize(("bad", "message"), [('{"n": }', "this object"), ('{"n": "x"}', "'x'")])
def test_a_bad_row_is_named_by_its_line_in_the_whole_file(write, bad, message):
    lines = list(map(json.dumps, ROWS))
    lines[76] = bad
    path = write("\n".join(lines), "data.json")
    with pytest.raises(InputError, match=f"line 77: {message}"):
        pieces(path, types={"n": "int64"})
