"""A very short run with kills, and proof that its audit notices what it should."""

import pytest

from tools.faults.alerts import check_once
from tools.faults.audit import check_commits, check_files, check_lines, check_reads
from tools.faults.journal import Record
from tools.faults.runner import new_site, run_faults, run_race


@pytest.mark.parametrize("backend", ["folder", "minio"])
def test_kills_lose_nothing(backend, request):
    if backend == "minio":
        request.getfixturevalue("minio")  # Skips or fails, as the other tests do, without one.
    with new_site(backend) as site:
        assert run_faults(site, seconds=1).problems == []


def test_eight_writers_all_commit():
    with new_site("folder") as site:
        assert run_race(site, seconds=0.5).problems == []


COMMITS = [
    *(Record("begun", tag) for tag in ("a", "b", "refused", "unknown")),
    Record("acknowledged", "a", 1, time=10),
    Record("acknowledged", "b", 2, time=20),
    Record("refused", "refused"),
]


@pytest.mark.parametrize(
    ("final", "problems"),
    [
        ("a b", []),
        ("a b unknown", []),
        ("a", ["acknowledged, and lost: 1, such as b"]),
        ("a b b", ["committed twice: 1, such as b"]),
        ("a b refused", ["refused, and committed: 1, such as refused"]),
        ("a b c", ["committed, and never asked for: 1, such as c"]),
    ],
)
def test_the_audit_of_commits(final, problems):
    assert list(check_commits(COMMITS, final.split())) == problems


@pytest.mark.parametrize(
    ("seqno", "tags", "time", "problems"),
    [
        (1, "a", 15, []),
        (1, "a", 25, ["too new for the read at 1: 1, such as b"]),
        (2, "b", 25, ["wrong in the read at 2: 1, such as a"]),
        (1, "a a", 15, ["the read at 1 saw a commit twice"]),
        (3, "a b unknown", 25, ["read, and gone later: 1, such as unknown"]),
    ],
)
def test_the_audit_of_reads(seqno, tags, time, problems):
    read = Record("read", "", seqno, tags.split(), time)
    assert list(check_reads([*COMMITS, read], ["a", "b"])) == problems


@pytest.mark.parametrize(
    ("tags", "problems"),
    [
        ("aaabbb", []),
        ("bbb", ["files lost: 1, such as a"]),
        ("aaabbbbbb", ["files loaded twice: 1, such as b"]),
        ("aa", ["files half loaded: 1, such as a"]),
    ],
)
def test_the_audit_of_files(tags, problems):
    assert list(check_files({"a"}, list(tags))) == problems


@pytest.mark.parametrize(
    ("tags", "problems"),
    [
        ("b a", []),
        ("a", ["lines lost: 1, such as b"]),
        ("a b b", ["lines loaded twice: 1, such as b"]),
        ("a b c", ["half lines, or lines of bad files: 1, such as c"]),
    ],
)
def test_the_audit_of_lines(tags, problems):
    assert list(check_lines(["a", "b"], tags.split())) == problems


@pytest.mark.parametrize(
    ("found", "problems"),
    [
        ([2, 1], []),
        ([1], ["alerts lost: 1"]),
        ([1, 2, 2, 3], ["alerts twice, or for no match: 2"]),
    ],
)
def test_the_audit_of_alerts(found, problems):
    assert list(check_once("alerts", [1, 2], found)) == problems
