"""The page while the store changes under it: erasure, newer and older versions, and restarts."""

import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

import index
from tests.index.ui.conftest import (
    START,
    cells,
    click,
    expect_count,
    export,
    open_version,
    serving,
    visit,
)
from tests.index.ui.tables import logs


@pytest.fixture
def database(tmp_path):
    with index.open(tmp_path / "store") as database:
        database.create_table("t", logs([START + timedelta(minutes=n) for n in range(12)]))
        yield database


@pytest.fixture
def site(database, serve, tmp_path):
    return serve(tmp_path / "store")


def test_erased_rows_leave_a_page_that_is_open(page, serve, location):
    with index.open(location) as database:
        table = database.create_table("t", logs([START] * 12))
        visit(page, serve(location), table="t", row="1")
        expect(page.locator("#record")).to_contain_text("user1")
        table.delete("actor.name = 'user1'")
        expect(page.locator("#newer")).to_have_text("Show the newer v2")
        expect(page.locator("#version-button")).to_have_text("v1")
        database.compact()
        database.store.gc(timedelta(0))
    expect(page.locator("#notice")).to_contain_text("This version has expired")
    assert "user1" not in page.content()
    click(page, "Show the latest version")
    expect_count(page, 9)
    expect(page.locator("#record")).to_contain_text("has no row")


def test_with_live_on_an_open_row_follows_its_redaction_and_erasure(page, database, site):
    visit(page, site, table="t", row="1", live="1")
    record = page.locator("#record")
    expect(record).to_contain_text("timeouts: none 1")
    database.table("t").update("n = 1", {"message": "redacted"})
    expect(record).not_to_contain_text("timeouts: none 1")
    page.get_by_role("cell", name="redacted").click()
    expect(record).to_contain_text("redacted")
    database.table("t").delete("n = 1")
    expect(record).to_contain_text("has no row")
    expect(page.locator("#record-copy")).to_be_disabled()


def test_an_export_of_an_expired_version_says_so_and_offers_the_latest(page, database, site):
    page.route("**/api/news*", lambda route: None)  # The click comes before the page has heard.
    visit(page, site, table="t")
    database.table("t").delete("n < 2")
    database.store.gc(timedelta(0))
    assert export(page, "CSV").failure()
    expect(page.locator("#exports")).to_contain_text("The export failed.This version has expired")
    click(page, "Show the latest version")
    expect_count(page, 10)
    assert len(export(page, "CSV").path().read_text().splitlines()) == 11
    expect(page.locator("#exports")).to_contain_text("Exported 10 rows as CSV.")


def test_a_view_opens_before_and_after_its_table_and_columns_were_renamed(page, database, site):
    database.store.pin("before")
    database.table("t").rename_column("level", "severity")
    database.table("t").rename_column("severity", "how to rank")
    database.table("t").rename_column("actor", "who")
    database.table("t").add_column("later", "string")
    database.rename_table("t", "events")
    database.store.gc(timedelta(0))  # No history is left to tell of the renames.
    where = "\"how to rank\" = 'info' AND who.name = 'user0'"
    lists = {"columns": '["n", "who.name", "later"]', "facets": '["how to rank"]'}
    visit(page, site, table="events", where=where, order_by="how to rank", **lists)
    open_version(page, "v1")
    expect(page.locator("#filter")).to_have_value("level = 'info' AND actor.name = 'user0'")
    expect_count(page, 2)
    expect(page.locator("#rows .sort")).to_have_text(["n", "actor.name"])
    expect(page.locator(".facet")).to_contain_text("level\N{MULTIPLICATION SIGN}info2")
    expect(page.locator("#notes")).to_contain_text("events is named t in this version")
    expect(page.locator("#notes")).to_contain_text("This version has no field later")
    page.locator("#version-button").click()
    click(page, "Latest")
    expect(page.locator("#rows .sort")).to_have_text(["n", "who.name", "later"])
    expect(page.locator("#filter")).to_have_value(where)
    expect(page.get_by_label("Table")).to_have_value("events")


def test_the_pin_of_a_dropped_table_opens(page, database, site):
    database.store.pin("kept")
    database.drop_table("t")
    database.store.gc(timedelta(0))
    for state, said, rows in (({}, "no tables", 12), ({"table": "t", "where": "n < 5"}, "'t'", 5)):
        visit(page, site, **state)
        expect(page.locator("#notice")).to_contain_text(said)
        page.locator("#version-button").click()
        page.get_by_role("button", name=re.compile("^kept")).click()
        expect_count(page, rows)


def test_a_time_in_the_version_menu_is_in_the_zone_of_the_page(page, database, site):
    between = datetime.now(UTC).astimezone(ZoneInfo("America/New_York"))
    database.table("t").delete("n < 2")
    visit(page, site, table="t", zone="local")
    open_version(page, f"{between:%F %T.%f}")
    expect_count(page, 12)
    expect(page.locator("#version-button")).to_have_text(f"As of {between} · v1")


def test_a_bookmark_with_live_on_keeps_the_address_that_is_being_typed(page, database, tmp_path):
    with serving(tmp_path / "store") as old:
        visit(page, old, table="t", live="1")
    with serving(tmp_path / "store", int(old.host.partition(":")[2])) as new:
        box = page.get_by_label("The new address")
        box.fill(new.address)
        for _ in range(2):
            with page.expect_response("**/api/news*"):
                pass
        expect(box).to_have_value(new.address)
        box.press("Enter")
        expect_count(page, 12)


def test_a_store_that_is_made_anew_is_opened_anew(page, site, tmp_path):
    visit(page, site, table="t", columns=json.dumps(["n"]))
    shutil.rmtree(tmp_path / "store")
    with index.open(tmp_path / "store") as anew:
        anew.create_table("t", [{"n": 70}, {"n": 71}])  # Its version has the same number.
    expect(page.locator("#notice")).to_contain_text("The store has been made anew")
    click(page, "Show the latest version")
    expect(cells(page, 1)).to_have_text(["71", "70"])
