"""Asking the page a question: hints, times and zones, long facets, and the same rows everywhere."""

import json
import shlex
import time
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

import index
from index.cli import main
from index.ui.launch import browsing
from tests.index.ui.conftest import (
    START,
    cells,
    click,
    expect_count,
    export,
    run_filter,
    settled,
    visit,
)


@pytest.fixture
def explore(page, serve, tmp_path):
    def explore(rows, **state):
        with index.open(tmp_path / "store") as database:
            database.create_table("t", rows)
        visit(page, serve(tmp_path / "store"), **state)

    return explore


def test_the_private_file_leads_to_the_page(chromium, site, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    with browsing(site.address), chromium.new_page() as page:
        page.goto(opened[0], wait_until="commit")
        expect(page.locator("#count")).to_have_text("3 rows")


def test_the_filter_that_was_meant_is_one_click_away(page, site):
    visit(page, site, table="logs")
    for typed, meant, matches in (
        ("level:warn", "level = 'warn'", 48),
        ("ts >= 2025-03-02", "ts >= '2025-03-02'", 144),
        ("level = \u2018error\u2019", "level = 'error'", 48),
        ("level != NULL", "level IS NOT NULL", 240),
        ("name = 'user1'", "actor.name = 'user1'", 72),
    ):
        run_filter(page, typed)
        click(page, meant)
        expect(page.locator("#filter")).to_have_value(meant)
        expect_count(page, matches)


def test_a_bar_at_the_edge_of_a_range_zooms_to_its_own_rows_and_out_again(page, explore):
    rows = [{"ts": START + timedelta(minutes=n)} for n in range(3000)]
    explore(rows, start="2025-03-01T10:07:00Z", end="2025-03-02T10:11:00Z")
    for bar, matches in ((0, 8), (-1, 11)):
        page.locator("#chart .bar").nth(bar).hover()
        expect(page.locator("#tip b")).to_have_text(f"{matches} rows")
        page.mouse.down()
        page.mouse.up()
        expect_count(page, matches)
        click(page, "Zoom out")
        expect_count(page, 3 * matches)
        page.evaluate("() => history.go(-2)")
        expect_count(page, 1444)


def test_a_local_time_shows_its_offset_and_means_what_was_shown(page, explore):
    first = datetime(2025, 11, 2, 4, tzinfo=UTC)  # New York has 01:00 at 05:00 and at 06:00.
    rows = [{"ts": first + timedelta(minutes=10 * n), "n": n} for n in range(24)]
    explore(rows, zone="local", start="2025-11-02T06:10:00Z")
    page.locator("#range-button").click()
    bound = page.get_by_label("From")
    bound.fill(bound.input_value().replace("01:10:00-05:00", "01:30:00-05:00"))
    page.keyboard.press("Enter")
    expect_count(page, 9)
    shown = cells(page, 1).last.inner_text()
    assert shown == "2025-11-02 01:30:00-05:00"
    run_filter(page, f"ts = '{shown}'")
    expect(cells(page, 2)).to_have_text(["15"])
    run_filter(page, "ts = '2025-11-02 02:10:00'")
    expect(cells(page, 2)).to_have_text(["19"])
    expect(page.locator("#notes")).to_contain_text("local zone, as 2025-11-02 02:10:00-05:00")
    run_filter(page, "n > 21")
    expect_count(page, 2)
    cells(page, 2).first.click()
    page.locator("#record [aria-label^='Include ts']").press("Enter")
    expect(cells(page, 2)).to_have_text(["23"])


def test_a_facet_counts_its_other_values_offers_the_rarest_and_shows_names_whole(page, explore):
    role = "arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_AdministratorAccess/user"
    rows = [{"arn": f"{role}{n}"} for n in [*range(260), *range(1, 260)]]
    explore(rows, facets='["arn"]')
    facet, values = page.locator(".facet"), page.locator(".value > span")
    for left in (255, 235, 60):
        expect(facet).to_contain_text(f"{left} more")
        click(page, "More" if left > 60 else "Rarest")
    expect(values.first).to_have_text(f"{role}0")
    assert values.first.evaluate("(name) => name.scrollWidth <= name.clientWidth")
    page.set_viewport_size({"width": 375, "height": 700})
    end = cells(page, 1).first.locator("span").last
    expect(end).to_contain_text("user259")
    expect(end).to_be_in_viewport(ratio=0.99)


@pytest.mark.parametrize("only_shown", [False, True])
def test_the_count_the_export_and_the_command_have_the_same_rows_and_columns(
    page, explore, tmp_path, capsys, only_shown
):
    now = datetime.now(UTC)
    rows = [{"ts": now + timedelta(milliseconds=20 * n), "n": n} for n in range(3000)]
    explore(rows, where="ts < now()", columns='["n"]')
    counted = int(page.locator("#count b").inner_text().replace(",", ""))
    with index.open(tmp_path / "store") as database:
        database.table("t").delete("n = 0")
    time.sleep(0.05)
    click(page, "Export")
    page.get_by_label("Only the columns").set_checked(only_shown)
    expect(page.locator("#command-copy")).to_be_enabled()
    assert main([*shlex.split(page.locator("#command").inner_text())[1:], "--format", "jsonl"]) == 0
    page.keyboard.press("Escape")
    lines = export(page, "JSON Lines").path().read_text().splitlines()
    assert lines == capsys.readouterr().out.splitlines() and len(lines) == counted < 3000
    assert list(json.loads(lines[0])) == (["n"] if only_shown else ["ts", "n"])


def test_a_csv_export_says_how_many_values_it_guarded(page, explore):
    explore([{"phone": "+44 20"}, {"phone": "=1"}, {"phone": "020"}])
    assert export(page, "CSV").path().read_text().split("\n")[1:4] == ["020", "'=1", "'+44 20"]
    expect(page.locator("#exports")).to_contain_text("2 values got a ' in front")
    expect(page.locator("#exports")).to_contain_text("JSON Lines and Parquet keep every value")


def test_adding_a_column_from_an_open_row_keeps_both_scroll_positions(page, explore):
    rows = [{"n": n, "more": {f"key{k}": k for k in range(80)}} for n in range(200)]
    explore(rows, columns='["n"]')
    page.locator("#rows").evaluate("(area) => area.scrollTo(0, area.scrollHeight)")
    expect(cells(page, 1)).to_have_count(100)
    cells(page, 1).nth(60).click()
    button = page.locator("#record [aria-label='Column more.key70']")
    button.focus()
    places = "() => ['rows', 'record-body'].map((id) => document.getElementById(id).scrollTop)"
    before = page.evaluate(places)
    button.press("Enter")
    expect(cells(page, 2)).to_have_text(["70"] * 100)
    assert page.evaluate(places) == before and min(before) > 500
    expect(button).to_have_attribute("aria-pressed", "true")
    page.locator("#rows").evaluate("(area) => area.scrollTo(0, area.scrollHeight)")
    expect(cells(page, 2)).to_have_count(150)


@pytest.mark.parametrize("width", [375, 800])
def test_a_narrow_window_and_a_long_pin_leave_the_header_usable(page, serve, tmp_path, width):
    pin = "before-the-quarterly-access-review-" * 5
    with index.open(tmp_path) as database:
        database.create_table("cloudtrail_management_events", [{"ts": START}])
        database.store.pin(pin)
    page.set_viewport_size({"width": width, "height": 700})
    visit(page, serve(tmp_path), as_of=pin, zone="local", start="2025-02-01T00:00:00Z")
    assert page.locator("#table").bounding_box()["width"] > 200
    for name in ("#schema-button", "#export-button", "#range-button", "#run"):
        expect(page.locator(name)).to_be_in_viewport(ratio=1)
    page.locator("#version-button").click()
    expect(page.locator("#version-list small").first).to_be_in_viewport(ratio=1)
    settled(page)
    assert page.evaluate("() => document.documentElement.scrollWidth") == width
