"""The page on a bucket that hangs, fails in mid-download, and refuses expired credentials."""

import random
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

import index
from index.render import files
from index.ui import app
from tests.conftest import fresh_url
from tests.index.ui.conftest import START, click, expect_count, export, run_filter, visit
from tests.index.ui.tables import logs
from tools.servers import Fault, proxy_server

DOWN = {"status": 503, "code": "ServiceUnavailable", "times": None}


@pytest.fixture
def proxy(moto):
    with proxy_server(moto) as proxy:
        yield proxy


@pytest.fixture
def bucket(proxy, monkeypatch):
    url = fresh_url(proxy, monkeypatch)
    with index.open(url) as database:
        database.create_table("t", logs([START] * 12))
    return url


def test_storage_that_hangs_is_reported_before_any_read_gives_up(
    page, serve, proxy, bucket, monkeypatch
):
    monkeypatch.setattr(app, "_STALL_SECONDS", 0.5)
    visit(page, serve(bucket, timeout=60), table="t")
    back = threading.Event()
    proxy.rules.append(lambda request: None if back.wait(60) else Fault(drop=True))
    try:
        run_filter(page, "n < 5")
        expect(page.locator("#trouble")).to_contain_text("Waiting for the storage")
    finally:
        back.set()
    expect_count(page, 5)
    expect(page.locator("#trouble")).to_be_hidden()


def test_an_export_while_the_storage_is_down_says_why(page, serve, proxy, bucket):
    visit(page, serve(bucket, timeout=1), table="t")
    expect_count(page, 12)
    proxy.inject(Fault(**DOWN))
    assert export(page, "Parquet").failure()
    expect(page.locator("#exports")).to_contain_text("The storage is not answering")
    proxy.faults.clear()
    click(page, "Export again")
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON Lines").click()
    assert len(download.value.path().read_text().splitlines()) == 12


def test_storage_that_fails_in_mid_download_leaves_no_file(page, serve, proxy, bucket, monkeypatch):
    noise = random.Random(0)
    with index.open(bucket) as database:
        rows = [{"n": n, "noise": noise.randbytes(100).hex()} for n in range(140_000)]
        database.create_table("big", rows, index=["n"])
    write, written = files.write_json_lines, []

    def write_then_fail(sink, batch):
        write(sink, batch)
        written.append(len(batch))
        proxy.inject(Fault(**DOWN))

    monkeypatch.setattr(files, "write_json_lines", write_then_fail)
    visit(page, serve(bucket, timeout=1), table="big")
    expect_count(page, len(rows))
    assert export(page, "JSON Lines").failure()
    assert 0 < sum(written) < len(rows)
    expect(page.locator("#exports")).to_contain_text("failed.The storage is not answering")


def test_credentials_that_expire_are_named_and_then_renewed(
    page, serve, proxy, bucket, monkeypatch, tmp_path
):
    def sign_in(key):
        Path(tmp_path / "credentials").write_text(
            f"[default]\naws_access_key_id = {key}\naws_secret_access_key = secret\n"
        )

    def expired(request):
        is_old = "Credential=first/" in request.headers["authorization"]
        return Fault(status=400, code="ExpiredToken") if is_old else None

    sign_in("first")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    visit(page, serve(bucket, timeout=2), table="t")
    expect_count(page, 12)
    proxy.rules.append(expired)
    run_filter(page, "n < 5")
    expect(page.locator("#notice")).to_contain_text("ExpiredToken")
    sign_in("second")
    expect_count(page, 5)
