"""An explorer on a thread of this process, and a page of Chromium that is open on it."""

import json
import os
import threading
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

import index
from index.ui.server import Server
from tests.index.ui.tables import MARKUP, UNTIDY, awkward, logs
from tools import browser

START = datetime(2025, 3, 1, tzinfo=UTC)
# The page asks for news every two seconds, which tests need not wait for.
_HURRY = """{
  const later = setTimeout;
  window.setTimeout = (task, ms) => later(task, ms === 2000 ? 250 : ms);
}"""


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes


class Site:
    def __init__(self, address):
        self.address, self.host = address, urlsplit(address).netloc
        self.token = address.partition("token=")[2]

    def get(self, path, headers=None, method="GET"):
        connection = HTTPConnection(self.host, timeout=60)
        try:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def path(self, name, **question):
        return f"/api/{name}?{urlencode({'token': self.token, 'q': json.dumps(question)})}"

    def ask(self, name, status=200, **question):
        reply = self.get(self.path(name, **question))
        assert reply.status == status, reply.body
        return json.loads(reply.body)

    def matches(self, table, **view):
        """What the page repeats in each request of one view."""
        found = self.ask("view", table=table, **view)
        return found["at"] | {"where": found["where"]}


@contextmanager
def serving(location, port=0, **options):
    server = Server(partial(index.open, location, read_only=True, **options), str(location), port)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield Site(server.address)
    finally:
        server.stop()
        thread.join()


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda location, **options: stack.enter_context(serving(location, **options))


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A store that no test changes. `logs` has a row every ten minutes for two days."""
    folder = tmp_path_factory.mktemp("explored") / "store"
    with index.open(folder) as database:
        times = [START + timedelta(minutes=10 * n) for n in range(288)]
        database.create_table("logs", logs(times), search=["message"])
        database.create_table("awkward", awkward())
        folder.with_name("untidy.jsonl").write_text(UNTIDY)
        database.create_table("untidy", folder.with_name("untidy.jsonl"))
        database.create_table("plain", [{"n": n} for n in range(3)])
        rows = [{"ts": START, MARKUP: MARKUP, "inner": {MARKUP: [MARKUP]}}] * 3
        database.create_table(MARKUP, rows)
    return folder


@pytest.fixture(scope="session")
def site(store):
    with serving(store) as site:
        yield site


@pytest.fixture(scope="module")
def chromium():
    """Playwright keeps an event loop running, which must end before other tests start theirs."""
    if browser.find_chromium() is None:
        if os.environ.get("BITSTRATA_REQUIRE_CHROMIUM") == "1":
            pytest.fail(browser.MISSING, pytrace=False)
        pytest.skip(browser.MISSING)
    expect.set_options(timeout=20_000)
    with browser.chromium() as running:
        yield running


@pytest.fixture
def page(chromium):
    """A page that fails its test if a script throws, breaks the policy or calls another host."""
    page = chromium.new_page(
        timezone_id="America/New_York", viewport={"width": 1280, "height": 720}
    )
    page.add_init_script(_HURRY)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda r: urlsplit(r.url).hostname != "127.0.0.1" and faults.append(r.url))
    yield page
    page.close()
    assert not faults


def settled(page):
    page.locator("[data-state=ready]").wait_for()


def visit(page, site, **state):
    page.goto(f"{site.address}#{urlencode(state)}")
    settled(page)


def run_filter(page, text):
    page.locator("#filter").fill(text)
    page.keyboard.press("Enter")


def cells(page, column):
    return page.locator(f"#rows td:nth-child({column})")


def expect_count(page, matches):
    expect(page.locator("#count b")).to_have_text(f"{matches:,}")
    settled(page)


def click(page, name):
    target = page.get_by_role("button", name=name, exact=True).first
    target.locator("xpath=../..").hover()  # Some buttons appear only under the pointer.
    target.click()


def open_version(page, typed):
    page.locator("#version-button").click()
    page.get_by_label("A pin, version or time").fill(typed)
    page.keyboard.press("Enter")


def export(page, format):
    """Return the download, which may yet fail."""
    click(page, "Export")
    with page.expect_download() as download:
        page.get_by_role("link", name=format).click()
    return download.value
