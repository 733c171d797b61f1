"""The command, who the server answers, its bounds, and its failures."""

import hashlib
import os
import signal
import socket
import sys
import threading
from datetime import timedelta
from http.client import HTTPConnection, IncompleteRead
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pyarrow as pa
import pytest

import index
from index.cli import main
from index.ui import rows, summaries
from persist import StorageError
from persist.testing import FaultyBlob
from tests.conftest import fresh_url
from tests.index.cli.conftest import spawn
from tests.index.ui.conftest import START, Site
from tests.index.ui.tables import logs
from tools.servers import Fault, proxy_server

QUESTIONS = {
    "count": {},
    "rows": {"columns": ["n"], "order_by": "ts"},
    "row": {"id": "1"},
    "cells": {"columns": ["n"], "ids": ["1"]},
    "facet": {"column": "level"},
    "histogram": {"column": "ts", "by": "level"},
    "neighbours": {"columns": ["n"], "id": "1"},
    "found": {"terms": ["timeout"]},
    "compare": {"where": "n < 3"},
    "fields": {},
    "schema": {},
    "export": {"format": "csv"},
}


def every_path(site):
    at = site.ask("view", table="logs")["at"]
    paths = [site.path(name, **at | more) for name, more in QUESTIONS.items()]
    paths += [site.path("news"), site.path("outcome", ticket="t"), site.path("command", **at)]
    return [*paths, *(site.path(name, table="logs") for name in ("store", "view", "versions"))]


def test_the_command_prints_its_address_first_and_stops_on_ctrl_c(store):
    def as_on_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    arguments = "ui", str(store), "--port", "0", "--no-browser"
    with spawn(*arguments, text=True, preexec_fn=as_on_a_terminal) as process:
        try:
            site = Site(process.stdout.readline().strip())
            assert site.host.startswith("127.0.0.1:") and len(site.token) >= 32
            assert "logs" in site.ask("store")["tables"]
        finally:
            process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (130, "")
    assert "Traceback" not in err and site.token not in err


def test_the_browser_is_started_on_a_private_file_without_the_token(store, tmp_path):
    browser, given = tmp_path / "browser", tmp_path / "arguments"
    os.mkfifo(given)
    browser.write_text(f'#!/bin/sh\necho "$@" > "{given}"\n')
    browser.chmod(0o700)
    with spawn("ui", str(store), "--port", "0", env=os.environ | {"BROWSER": str(browser)}) as ui:
        try:
            site, arguments = Site(ui.stdout.readline().decode().strip()), given.read_text()
            assert site.token not in arguments
            file = Path(url2pathname(urlsplit(arguments.strip()).path))
            assert file.stat().st_mode & 0o077 == 0 and f'url={site.address}"' in file.read_text()
        finally:
            ui.terminate()
    assert not file.exists()


def test_the_command_says_why_it_cannot_start(store, tmp_path, capsys, monkeypatch):
    def refusal(*arguments):
        assert main(["ui", *map(str, arguments), "--no-browser"]) == 1
        return capsys.readouterr().err

    assert "no store" in refusal(tmp_path / "typo") and not (tmp_path / "typo").exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port 0" in refusal(store, "--port", taken.getsockname()[1])
    monkeypatch.delitem(sys.modules, "index.ui.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "extra `ui`" in refusal(store)


def test_the_variable_that_a_timeout_advises_sets_the_wait(moto, monkeypatch, capsys):
    monkeypatch.setenv("BITSTRATA_STORAGE_TIMEOUT", "0.5")
    with proxy_server(moto) as proxy:
        proxy.inject(Fault(stall=3, times=None))
        assert main(["ui", fresh_url(proxy, monkeypatch), "--port", "0", "--no-browser"]) == 1
    assert "BITSTRATA_STORAGE_TIMEOUT" in capsys.readouterr().err  # Not "there is no store".


def test_no_data_is_served_without_the_token(site):
    for path in every_path(site):
        for wrong in ("", site.token[:-1], "%C3%A9"):
            reply = site.get(path.replace(site.token, wrong))
            assert reply.status == 403 and b"logs" not in reply.body


def test_no_request_serves_a_version_that_has_expired(location, serve):
    with index.open(location) as database:
        table = database.create_table("logs", logs([START] * 6))
        site = serve(location)
        at = site.ask("view", table="logs")["at"]
        paths = [site.path(name, **at | more) for name, more in QUESTIONS.items()]
        assert {site.get(path).status for path in paths} == {200}  # Now all is in the cache.
        table.delete("n = 1")
        database.compact()
        database.store.gc(timedelta(0))
    assert {site.get(path).status for path in paths} == {410}


def test_other_host_names_are_refused(site):
    for path in ("/", site.path("store")):
        assert site.get(path, {"Host": "localhost:1234"}).status == 200
        assert site.get(path, {"Host": "example.test"}).status == 400
        assert site.get(path, {"Host": "127.0.0.1.example.test"}).status == 400


def test_every_reply_has_the_security_policy(site):
    for path in ("/", "/main.js", "/missing", "/api/store", *every_path(site)):
        policy = site.get(path).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


def test_nothing_is_written_to_the_store(store, serve):
    def contents():
        files = (path for path in store.rglob("*") if path.is_file())
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}

    before, blob = contents(), FaultyBlob(store)
    site = serve(blob)
    for path in every_path(site):
        assert site.get(path).status == 200
        assert site.get(path, method="POST").status == 405
    assert {call.op for call in blob.calls} <= {"get", "list"} and contents() == before


@pytest.mark.parametrize(
    ("name", "question", "said"),
    [
        ("rows", {"columns": ["n"], "limit": 501}, "<= 500"),
        ("rows", {"columns": ["n"], "cursor": "x"}, "cursor"),
        ("rows", {"columns": ["nope"]}, "unknown column"),
        ("facet", {"column": "n", "limit": 201}, "<= 200"),
        ("facet", {"column": "n", "seconds": 21}, "<= 20"),
        ("histogram", {"column": "n", "every": "x"}, "every"),
        ("export", {"format": "csv", "where": "n ="}, "position"),
    ],
)
def test_a_bad_request_is_told_why(site, name, question, said):
    assert said in site.ask(name, 400, **site.matches("logs") | question)["message"]


@pytest.mark.parametrize(
    ("question", "status", "said"),
    [
        ({"table": "nope"}, 404, "nope"),
        ({"as_of": "nope"}, 404, "nope"),
        ({"as_of": "2025-13-01"}, 400, "2025-13-01"),
        ({"start": "2025-02-30T00:00:00Z"}, 400, "2025-02-30"),
        ({"start": "9025-02-03T00:00:00.123456789Z"}, 400, "9025"),
        ({"time": "level"}, 400, "level"),
    ],
)
def test_a_bad_view_is_told_why(site, question, status, said):
    assert said in site.ask("view", status, **{"table": "logs"} | question)["message"]


def test_queries_are_bounded_in_time_and_in_bars(site, monkeypatch):
    matches = site.matches("logs", where="message LIKE '%e%'")
    monkeypatch.setattr(summaries, "_MOST_BINS", 100)
    assert "bars" in site.ask("histogram", 400, **matches, column="ts", every="1m")["message"]
    for module in (rows, summaries):
        monkeypatch.setattr(module, "SECONDS", 0)
    matches["where"] += " AND n > 0"
    for name in ("count", "rows", "row", "histogram"):
        assert site.ask(name, 504, **matches, **QUESTIONS[name])["kind"] == "slow"
    assert site.ask("facet", 504, **matches, column="level", seconds=0)["kind"] == "slow"


def export_from(batches, site, monkeypatch):
    """Return the address of an export whose scan yields these batches of one column."""
    readers = [pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches)]
    monkeypatch.setattr(index.Table, "scan", lambda *arguments, **options: readers.pop())
    return site.path("export", **site.matches("logs"), format="csv")


@pytest.mark.parametrize("good_batches", [0, 1])
def test_an_export_that_fails_never_passes_for_whole(site, monkeypatch, good_batches):
    def batches():
        yield from [pa.record_batch({"n": [1]})] * good_batches
        raise StorageError("it went away")

    path = export_from(batches(), site, monkeypatch)
    if good_batches:
        with pytest.raises(IncompleteRead):
            site.get(path)
    else:
        assert site.get(path).status == 503


def test_an_export_streams_and_stops_when_it_is_cancelled(site, monkeypatch):
    stopped, batch = threading.Event(), pa.record_batch({"n": range(10_000)})

    def endless():
        try:
            while True:
                yield batch
        finally:
            stopped.set()

    connection = HTTPConnection(site.host, timeout=60)
    connection.request("GET", export_from(endless(), site, monkeypatch))
    with connection.getresponse() as response:
        assert response.read(6) == b"n\n0\n1\n"
    connection.close()
    assert stopped.wait(60)
