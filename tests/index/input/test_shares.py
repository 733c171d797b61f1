"""Workers share one large file of JSON, and what is parsed is kept for the second pass."""

import errno
import gzip
import json
import pickle

import pytest

from index import Files, InputError
from index.input import InputLimits, prepare, read_pieces
from index.input.fingerprints import fingerprints
from index.input.inference.survey import Survey
from tests.index.input.reading import joined, rows

LIMITS = InputLimits(share_bytes=500, bundle_bytes=100)
ROWS = [
    {"n": n, "o": [{"text": "}\n{"}, {"k": n}], "late": n if n < 90 else "x"} for n in range(99)
]


def no_room(**_):
    raise OSError(errno.ENOSPC, "No space left on device")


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


@pytest.mark.parametrize("on_workers", [False, True])
@pytest.mark.parametrize(
    ("room", "full"), [(0, False), (1500, False), (10**6, False), (10**6, True)]
)
def test_a_file_is_read_again_only_for_lack_of_room(write, monkeypatch, on_workers, room, full):
    path = write("\n".join(map(json.dumps, ROWS)), "data.json")
    if full:
        monkeypatch.setattr("tempfile.TemporaryFile", no_room)
    source = prepare(path, {}, InputLimits(256, keep_bytes=500, spool_bytes=room))
    opened, read_again = [], Survey.read_again
    monkeypatch.setattr(Survey, "read_again", lambda *given: opened.append(1) or read_again(*given))
    batches = source.batches({})
    if on_workers:
        batches = read_pieces(pickle.loads(pickle.dumps(source.pieces({}, map, nearby=True))))
    assert rows(joined(batches)) == ROWS
    # One reading more finds the line for the note on the column `late`.
    assert len(opened) == (1 if room == 10**6 and not full else 2)
