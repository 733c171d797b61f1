"""The page in Chromium, used as a person would."""

import json
import re
import threading
from datetime import UTC, datetime, timedelta

import pyarrow as pa
from playwright.sync_api import expect

import index
from index.ui.store import Store
from persist.testing import FaultyBlob
from tests.index.ui.conftest import START, cells, click, expect_count, run_filter, settled, visit
from tests.index.ui.tables import MARKUP, TEXTS, logs


def test_facets_filter_and_the_address_holds_the_view(page, site):
    visit(page, site, table="logs", where="n < 12 OR n > 275")
    click(page, "Exclude level: info")
    expect_count(page, 12)  # The nulls stay.
    click(page, "Include level: null")
    where = "(n < 12 OR n > 275) AND level IS DISTINCT FROM 'info' AND level IS NULL"
    expect(page.locator("#filter")).to_have_value(where)
    expect_count(page, 4)
    click(page, "n")
    expect(page.locator("[aria-sort=descending]")).to_have_text("n\N{MULTIPLICATION SIGN}")
    click(page, "n")
    click(page, "Column actor.name")
    expect(cells(page, 6)).to_have_text(["user1", "user3"] * 2)
    page.reload()
    expect(cells(page, 3)).to_have_text(["5", "11", "281", "287"])
    expect(cells(page, 6)).to_have_count(4)
    for _ in range(4):
        page.go_back()
    expect_count(page, 12)
    click(page, "Exclude level: warn")
    click(page, "Exclude level: error")
    expect_count(page, 4)


def test_the_filter_box_completes_and_marks_mistakes(page, site):
    visit(page, site, table="logs")
    keys, box, options = page.keyboard, page.locator("#filter"), page.locator("#completions span")
    keys.type("/lev")
    expect(options.first).to_have_text("level")
    keys.press("Tab")
    keys.type("IN ('info', 'w")
    expect(options).to_have_text(["'warn'"])
    keys.press("ArrowDown")
    keys.press("Enter")
    keys.type(")\n")
    expect(box).to_have_value("level IN ('info', 'warn' )")
    expect_count(page, 192)
    run_filter(page, "message != '😀😀😀😀😀😀' AND levl = 'x'")
    expect(page.locator("#mistake")).to_contain_text("did you mean level?")
    expect(page.locator("#filter-mirror mark")).to_have_text("levl")
    expect(cells(page, 1)).to_have_count(0)
    run_filter(page, "search(message, 'timeout conn*')")
    expect_count(page, 24)
    expect(page.locator("#rows tbody tr").first.locator("mark:visible")).to_have_text(
        ["Connection", "timeout"]
    )
    run_filter(page, "n < 0")
    click(page, "Clear the filter")
    expect_count(page, 288)


def test_time_is_zoomed_bounded_split_and_shown_in_either_zone(page, site):
    visit(page, site, table="logs", split="level")
    expect(page.locator("#legend .key")).to_have_text(["info144", "error48", "warn48", "null48"])
    bars = page.locator("#chart .bar.series-0")
    expect(bars).to_have_count(48)
    bars.nth(2).hover()
    page.mouse.down()
    bars.nth(4).hover()
    page.mouse.up()
    expect_count(page, 18)
    expect(page.locator("#range-button")).to_contain_text("02:00:00 \N{EN DASH} 05:00:00 · UTC")
    page.locator("#range-button").click()
    page.get_by_label("Time zone").select_option("local")
    expect(cells(page, 1).first).to_have_text("2025-02-28 23:50:00-05:00")
    page.locator("#range-button").click()
    page.get_by_label("Until").fill("2025-02-30")
    page.keyboard.press("Enter")
    expect(page.locator("#range-mistake")).to_contain_text("not 2025-02-30")
    page.get_by_label("Until").fill("2025-02-28 21:30:00.000000001")
    page.keyboard.press("Enter")
    expect_count(page, 4)
    page.locator("#range-button").click()
    click(page, "Last hour")
    click(page, "Search all time")
    expect_count(page, 288)
    page.locator("#chart").focus()
    for key in ("ArrowRight", "Shift+ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect_count(page, 12)


def test_rows_load_by_cursor_and_open_by_keyboard(page, site):
    visit(page, site, table="logs", where="n < 120")
    for rows in (100, 120):
        page.locator("#rows").evaluate("(area) => area.scrollTo(0, area.scrollHeight)")
        expect(cells(page, 3)).to_have_count(rows)
    assert cells(page, 3).all_inner_texts() == [str(n) for n in reversed(range(120))]
    page.locator("#rows tbody tr").first.focus()
    for key in ("Enter", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#record")).to_contain_text("timeouts: none 118")
    page.get_by_role("button", name="Include actor.roles: team0").press("Enter")
    expect_count(page, 60)
    page.keyboard.press("Escape")
    expect(page.locator("#record")).to_be_hidden()
    expect(page.locator("#rows tbody tr").first).to_be_focused()
    click(page, "Export")
    expect(page.locator("#command")).to_contain_text("actor.roles = 'team0'")
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON Lines").click()
    lines = download.value.path().read_text().splitlines()
    assert [json.loads(line)["n"] for line in lines] == list(range(118, -1, -2))


def test_awkward_values_stay_exact_through_the_filter_box(page, site):
    visit(page, site, table="awkward", columns='["at", "big"]', facets='["text"]', zone="local")
    expect(cells(page, 1).nth(1)).to_have_text("2023-11-14 17:13:20.123456789-05:00")
    expect(cells(page, 2).nth(1)).to_have_text("9223372036854775807")
    click(page, "More")
    expect(page.locator(".value")).to_have_count(len(TEXTS))
    for left in reversed(range(len(TEXTS))):
        page.locator(".value [aria-label^=Exclude]").first.press("Enter")
        expect_count(page, left)
    page.locator("#filter").press("Enter")
    page.reload()
    expect_count(page, 0)
    visit(page, site, table="awkward", time="day")  # From the year 1 to 2025.
    expect(page.locator("#chart .bar")).to_have_count(2)


def test_markup_in_values_and_names_is_only_text(page, site):
    visit(page, site, table=MARKUP, split=MARKUP, facets=json.dumps([MARKUP]))
    cells(page, 2).first.click()
    page.locator("#chart").hover()
    for place in ("#table", "th", "td", ".value", "#legend", "#tip", "#record", "#fields"):
        expect(page.locator(place).filter(has_text=MARKUP).first).to_be_visible()
    page.locator(".value [aria-label^=Include]").press("Enter")
    expect(page.locator("#filter-mirror")).to_contain_text("planted")
    expect_count(page, 3)
    click(page, "Schema")
    expect(page.locator("#schema tr").filter(has_text=MARKUP).first).to_contain_text("values")
    expect(page.locator("#planted, img[onerror]")).to_have_count(0)


def test_a_slow_answer_never_replaces_a_newer_one(page, site, monkeypatch):
    visit(page, site, table="logs")
    asked, release, answered = threading.Event(), threading.Event(), threading.Event()
    table_of = Store.open

    def slowly(store, question):
        if hasattr(question, "cursor") and question.where == "n < 7":
            asked.set()
            release.wait(60)
            answered.set()
        return table_of(store, question)

    monkeypatch.setattr(Store, "open", slowly)
    run_filter(page, "n < 7")
    assert asked.wait(60)
    expect(page.locator("#rows")).to_have_css("opacity", "0.45")
    run_filter(page, "n < 2")
    expect_count(page, 2)
    release.set()
    assert answered.wait(60)
    page.wait_for_timeout(400)
    assert cells(page, 3).all_inner_texts() == ["1", "0"]


def test_a_store_is_followed_from_empty_through_versions_and_failure(page, serve, tmp_path):
    notice = page.locator("#notice")
    with index.open(tmp_path) as database:
        blob = FaultyBlob(tmp_path)
        visit(page, serve(blob))
        expect(notice).to_contain_text("bitstrata load")
        table = database.create_table("t", logs([START] * 2))
        database.store.pin("first")
        expect_count(page, 2)
        click(page, "Live")
        settled(page)
        passing = table.append(logs([datetime.now(UTC)]))
        expect_count(page, 3)
        expect(page.locator(".fresh")).to_have_count(1)
        table.append(logs([START]))
        page.locator("#version-button").click()
        page.get_by_role("button", name=re.compile("^first")).click()
        expect_count(page, 2)
        database.store.gc(timedelta(0))
    page.locator("#version-button").click()
    page.get_by_label("A pin, version or time").fill(str(passing))
    page.keyboard.press("Enter")
    expect(notice).to_contain_text("This version has expired")
    blob.fail_before = 1
    click(page, "Show the latest version")
    expect(notice).to_contain_text("The storage is not answering")
    blob.fail_before = 0
    expect_count(page, 4)


def test_an_old_bookmark_opens_in_a_narrow_dark_window_on_a_table_without_time(page, site):
    page.set_viewport_size({"width": 380, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(f"http://{site.host}/?token=old#table=plain&where=n>0")
    page.get_by_label("The new address").fill(site.address)
    page.keyboard.press("Enter")
    expect(cells(page, 1)).to_have_text(["2", "1"])
    expect(page.locator("#histogram")).to_be_hidden()
    expect(page.locator("#range-button")).to_be_hidden()
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 29)")
    page.get_by_label("Table").select_option("logs")
    expect_count(page, 288)
    assert page.evaluate("() => document.documentElement.scrollWidth") == 380
    click(page, "Fields")
    click(page, "Include level: warn")
    expect_count(page, 48)


def test_keys_inside_json_text_are_completed_counted_and_split_by(page, serve, tmp_path):
    texts = ['{"bucket": "web"}'] * 250
    texts[125] = '{"bucket": "pay", "rareKey": 7}'
    with index.open(tmp_path) as database:
        database.create_table("t", pa.table({"ts": [START] * 250, "request": texts}))
    visit(page, serve(tmp_path), facets="[]")
    click(page, "Facet of request.bucket")
    expect(page.locator(".value > span")).to_have_text(["web", "pay"])
    click(page, "Facet of request.rareKey")
    page.get_by_label("Split by").select_option("request.rareKey")
    expect(page.locator("#legend .key")).to_have_text(["null249", "71"])
    page.locator("#filter").press_sequentially("request.b")
    expect(page.locator("#completions span")).to_have_text(["request.bucket"])
    click(page, "Schema")
    expect(page.locator("#schema td:first-child")).to_contain_text(
        ["ts", "request", "request.rareKey"]
    )


def test_long_and_odd_text_hides_nothing_else(page, serve, tmp_path):
    message, keys = "word " * 70 + "denied", json.dumps({"\u202etxt": 1, "": 2})
    row = {"huge": "x" * 19_000, "message": message, "keys": keys, "last": "the end"}
    with index.open(tmp_path) as database:
        database.create_table("t", [row])
    where = "search(message, 'denied')"
    visit(page, serve(tmp_path), where=where, columns='["message"]', row="0")
    expect(page.locator("#rows mark:visible")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#record .inside .label").first).to_have_text("\\u202etxt")
    expect(page.locator("#record .inside .label").nth(1)).to_have_text('""')
    assert page.locator("#record .line").first.bounding_box()["height"] < 360
    page.locator("#record [aria-label^='Include huge']").press("Enter")
    expect(page.locator("#filter-mirror")).to_contain_text("xxx")
    expect(page.locator("#rows mark:visible")).to_be_in_viewport()


def test_the_keyboard_skips_the_fields(page, site):
    visit(page, site, table="logs")
    for tabs, target in ((1, "#chart"), (2, "#rows tbody tr")):
        page.locator("#run").focus()
        for key in ["Tab"] * tabs + ["Enter"]:
            page.keyboard.press(key)
        expect(page.locator(target).first).to_be_focused()


def test_a_lone_bar_does_not_fill_the_chart(page, site):
    visit(page, site, table="logs", where="n = 7")
    assert page.locator("#chart .bar").bounding_box()["width"] < 60
