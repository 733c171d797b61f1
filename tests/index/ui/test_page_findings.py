"""An investigation on the page: searching, comparing, a row's neighbours, and the field list."""

import json
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

import index
from tests.index.ui.conftest import (
    START,
    cells,
    click,
    expect_count,
    export,
    run_filter,
    serving,
    visit,
)

MESSAGES = {
    10: "reverse mapping failed - POSSIBLE BREAK-IN ATTEMPT! [preauth]",
    11: "Failed password for root",
    12: "password Failed, with code 4040 from 203.0.113.70",
}


def event(n):
    """One a minute, but for a burst of 40 denied calls by one user in the sixth hour."""
    is_burst = n >= 600
    user = "mallory" if is_burst else f"user{n % 5}"
    made = {
        "eventVersion": "1.08",
        "userIdentity": {"type": "IAMUser", "arn": f"arn:aws:iam::111122223333:user/{user}"},
        "eventTime": f"{START + timedelta(minutes=305 if is_burst else n):%FT%TZ}",
        "eventSource": ["s3", "ec2", "iam"][n % 3] + ".amazonaws.com",
        "eventName": "ListSecrets" if is_burst else ["GetObject", "PutObject"][n % 2],
        "awsRegion": ["us-east-1", "eu-west-1"][n % 2],
        "sourceIPAddress": "203.0.113.7" if n == 20 else f"10.0.0.{n % 7}",
        "request": {f"key{n % 30}": {"limit": [5, "5"][n % 60 // 30]}},
        "eventID": f"{n * 7919:032x}",
        "n": n,
    }
    made["request"] |= {"peers": [{"ip": "203.0.113.7:443", "code": 404}]} if n in (21, 22) else {}
    made |= {"errorCode": "AccessDenied"} if is_burst else {}
    return made | ({"errorMessage": MESSAGES[n]} if n in MESSAGES else {})


@pytest.fixture(scope="module")
def trail(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trail")
    (folder / "a.jsonl").write_text("".join(json.dumps(event(n)) + "\n" for n in range(640)))
    with index.open(folder / "store") as database:
        database.create_table("trail", folder / "a.jsonl")
    with serving(folder / "store") as site:
        yield site


def test_a_table_opens_with_what_who_where_and_the_outcome(page, trail):
    visit(page, trail)
    telling = ["eventName", "userIdentity.arn", "sourceIPAddress", "errorCode"]
    assert page.locator("#rows .sort").all_inner_texts()[:5] == ["eventTime", *telling]
    expect(page.locator(".facet h2")).to_have_text(telling)


def test_bare_text_is_searched_for_in_every_field(page, trail):
    visit(page, trail, columns='["n", "sourceIPAddress"]')
    for typed, marks in (
        ("404", ["404"] * 3),
        ("POSSIBLE BREAK-IN ATTEMPT", ["POSSIBLE", "BREAK-IN", "ATTEMPT"]),
        ("[preauth]", ["[preauth]"]),
        ('"Failed password"', ["Failed password"]),
        ("preau*", ["preauth"]),
        ("203.0.113.7", ["203.0.113.7"] * 3),
    ):
        run_filter(page, typed)
        expect(page.locator(".holder mark")).to_have_text(marks)
    expect_count(page, 3)
    expect(page.locator(".holder small")).to_have_text(
        ["request.peers.ip"] * 2 + ["sourceIPAddress"]
    )
    expect(page.locator("#found button")).to_have_text(["request.peers.ip 2", "sourceIPAddress 1"])
    page.locator("#found button").first.click()
    expect_count(page, 2)
    cells(page, 1).first.click()
    expect(page.locator("#record mark")).to_have_text(["203.0.113.7"])


def test_a_view_is_compared_with_the_rest(page, trail):
    visit(page, trail, where="errorCode = 'AccessDenied' OR n < 10")
    click(page, "Compare")
    pair = page.locator(".pair").filter(has_text="ListSecrets")
    expect(pair).to_contain_text("eventNameListSecrets80%0%")
    widths = [bar.bounding_box()["width"] for bar in pair.locator(".bars i").all()]
    assert widths[0] > 40 and widths[1] == 0
    pair.locator(".bars").click()
    expect_count(page, 40)


def test_a_dragged_spike_is_compared_with_the_rest_of_its_range(page, trail):
    visit(page, trail, start="2025-03-01T05:00:00Z", end="2025-03-01T05:10:00Z")
    page.locator("#chart .bar").nth(5).hover()
    page.mouse.down()
    page.locator("#chart .bar").nth(6).hover()
    page.mouse.up()
    expect_count(page, 42)
    with page.expect_request("**/api/compare*") as asked:
        click(page, "Compare")
    expect(page.locator(".pair").filter(has_text="mallory")).to_contain_text("95%0%")
    question = json.loads(parse_qs(urlsplit(asked.value.url).query)["q"][0])
    assert trail.ask("count", **trail.matches("trail", where=question["baseline"]))["matches"] == 8


def test_an_open_row_leads_to_its_neighbours_in_time(page, trail):
    visit(page, trail, where="n = 100", columns='["n"]')
    cells(page, 1).click()
    click(page, "Neighbours")
    expect(cells(page, 1)).to_have_text([str(n) for n in range(110, 89, -1)])
    expect(page.locator(".centre")).to_have_text("100")
    page.get_by_label("With the same").select_option("userIdentity.arn")
    expect(cells(page, 1)).to_have_text([str(n) for n in range(150, 49, -5)])
    click(page, "Back to the matches")
    expect(cells(page, 1)).to_have_text(["100"])


def test_every_field_is_listed_and_found_by_any_part_of_its_name(page, trail):
    visit(page, trail, facets="[]")
    click(page, "Fields inside request")
    expect(page.locator("#fields .name").filter(has_text="limit")).to_have_count(30)
    page.get_by_label("Find a field").fill("COD eer")
    expect(page.locator("#fields .name span")).to_have_text(["request.peers.code"])
    click(page, "Facet of request.peers.code")
    click(page, "Include request.peers.code: 404")
    expect_count(page, 2)


def test_a_note_of_the_library_is_shown(page, trail):
    visit(page, trail, where="request.key1.limt = 5")
    expect(page.locator("#notes")).to_contain_text("request.key1.limit")


@pytest.mark.parametrize("spell", [lambda t: int(t.timestamp() * 1000), lambda t: f"{t:%F %T}"])
def test_a_nested_time_is_the_time_of_the_page(page, serve, tmp_path, spell):
    times = [spell(START + timedelta(hours=n)) for n in (2, 0, 1)]
    (tmp_path / "a.jsonl").write_text("".join(f"{json.dumps({'m': {'at': t}})}\n" for t in times))
    with index.open(tmp_path / "store") as database:
        database.create_table("t", tmp_path / "a.jsonl", time="m.at")
    visit(page, serve(tmp_path / "store"), zone="local", start="2025-03-01T00:30:00Z")
    expect(cells(page, 1)).to_have_text([f"2025-02-28 {h}:00:00-05:00" for h in (21, 20)])
    expect(page.locator("#chart .bar")).to_have_count(2)
    cells(page, 1).first.click()
    page.locator("#record [aria-label^='Include m.at']").press("Enter")
    expect_count(page, 1)


def test_objects_come_back_as_they_were_loaded(page, serve, tmp_path):
    lines = ['{"o":{"a":1.50,"z":null},"v":"x"}', '{"o":{"b":[]},"v":7}']
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    with index.open(tmp_path / "store") as database:
        database.create_table("t", tmp_path / "a.jsonl")
    visit(page, serve(tmp_path / "store"), ascending="1", row="0")
    expect(page.locator("#rows td")).to_have_text(['{"a":1.50,"z":null}', "x", '{"b":[]}', "7"])
    expect(page.locator("#record .line:visible .text")).to_have_text(["1.50", "null", "x"])
    assert export(page, "JSON Lines").path().read_text().splitlines() == lines
    csv = export(page, "CSV").path().read_text().splitlines()
    assert csv == ["o,v", '"{""a"":1.50,""z"":null}",x', '"{""b"":[]}",7']
