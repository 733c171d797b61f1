import json
from datetime import UTC, date, datetime, time

import pyarrow as pa
import pytest

from index.errors import InputError

NAIVE = datetime(2025, 3, 14, 9, 5, 7)
AWARE = NAIVE.replace(tzinfo=UTC)


@pytest.fixture(params=["csv", "jsonl"])
def column(request, load):
    """Reads values as one column. JSON and CSV must agree."""

    def column(values, **options):
        if request.param == "csv":
            text = "n,t\n" + "".join(f'1,"{value}"\n' for value in values)
        else:
            text = "".join(json.dumps({"t": value}) + "\n" for value in values)
        return load(text, f"data.{request.param}", **options)["t"]

    return column


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("14/Mar/2025:10:05:07 +0100", AWARE),
        ("[14/Mar/2025:09:05:07 +0000]", AWARE),
        ("Fri, 14 Mar 2025 10:05:07 +0100 (CET)", AWARE),
        ("Fri, 14 Mar 2025 03:05:07 CST", AWARE),
        ("Friday, 14-Mar-25 09:05:07 GMT", AWARE),
        ("Fri Mar 14 09:05:07 2025", NAIVE),
        ("Tue Mar  4 09:05:07.000000 2025", NAIVE.replace(day=4)),
        ("Fri Mar 14 02:05:07 PDT 2025", AWARE),
        ("Fri Mar 14 09:05:07 +0000 2025", AWARE),
        ("Fri Mar 14 14:35:07 2025 +0530", AWARE),
        ("Fri Mar 14 2025 10:05:07 GMT+0100 (Central European Standard Time)", AWARE),
        ("3/14/2025, 9:05:07\u202fAM", NAIVE),
        ("March 14, 2025 at 9:05:07 a.m. UTC", AWARE),
        ("2025-03-14 10:05:07.5 +0100 CET m=+0.001", AWARE.replace(microsecond=500_000)),
        ("2025-03-14T10:05:07+01:00[Europe/Paris]", AWARE),
        ("2025-03-14 09:05:07+00", AWARE),
        ("2025-03-14 09:05:07,120", NAIVE.replace(microsecond=120_000)),
        ("2025/03/14 09:05:07", NAIVE),
        ("14 Mar 2025 09:05:07.000", NAIVE),
        ("20250314T090507Z", AWARE),
        ("/Date(1741943107000+0100)/", AWARE),
    ],
)
def test_times_as_programs_write_them(column, notes, text, expected):
    assert column([text, ""]).to_pylist() == [expected, None]
    assert notes == []


@pytest.mark.parametrize(
    "nothing",
    [
        "0001-01-01T00:00:00Z",
        "0001-01-01 00:00:00 +0000 UTC",
        "0000-00-00 00:00:00",
        "Invalid Date",
    ],
)
def test_a_placeholder_for_no_time_is_null(column, notes, nothing):
    times = column([nothing, "1970-01-01T00:00:00.000000001Z"])
    assert times.cast(pa.int64()).to_pylist() == [None, 1]
    assert len(notes) == 1
    assert "stands for no time" in notes[0]


def test_the_greatest_time_of_dotnet(column):
    assert column(["9999-12-31T23:59:59.9999999"]).to_pylist() == [datetime.max]


@pytest.mark.parametrize(
    "values",
    [["2025-03-14 09:05 IST"], ["2025-03-14 09:05", "2025-03-14 09:05Z"], ["2025-02-30"]],
)
def test_times_that_stay_text_have_a_note(column, notes, values):
    assert column(values).to_pylist() == values
    assert len(notes) == 1
    assert f"{values[-1]!r} in column 't'" in notes[0]


@pytest.mark.parametrize(
    "values", [["1.2.10"], ["March 2025"], ["12:30"], ["2025-03-14 09:05 started"], ["may 1"]]
)
def test_text_that_only_resembles_a_time(column, notes, values):
    assert column(values).to_pylist() == values
    assert notes == []


def test_a_short_year_has_a_note_only_if_it_could_come_first(column, notes):
    assert column(["3/14/25"]).to_pylist() == [date(2025, 3, 14)]
    assert column(["21/04/08"], date_order="ymd").to_pylist() == [date(2021, 4, 8)]
    assert notes == []
    assert column(["21/04/08"]).to_pylist() == [date(2008, 4, 21)]
    assert "--date-order ymd" in notes[0]


def test_an_ambiguous_date_in_json_stays_text(load, notes):
    assert load('{"t": "03/04/2025"}')["t"].to_pylist() == ["03/04/2025"]
    assert "--date-order" in notes[0]


def test_numbers_named_as_timestamps(column):
    counts = [1741943107, 1741943107000, 1741943107000000, 1741943107000000000, 1741943107.25]
    expected = [AWARE] * 4 + [AWARE.replace(microsecond=250_000)]
    assert column(counts, types={"t": "timestamptz"}).to_pylist() == expected
    assert column([5], types={"t": "timestamp[ms]"}).cast(pa.int64()).to_pylist() == [5]
    assert column([5], types={"t": pa.timestamp("us")}).cast(pa.int64()).to_pylist() == [5]
    assert column([10**18 + 1], types={"t": "timestamp"}).type == pa.timestamp("ns")
    assert column([20250314090507], types={"t": "timestamp"}).to_pylist() == [NAIVE]
    with pytest.raises(InputError, match=r"'5\.5' in column 't' does not fit"):
        column([5.5], types={"t": "timestamp[s]"})


@pytest.mark.parametrize(
    ("format", "text", "expected"),
    [
        ("%d %b %Y %H.%M.%S", "14 Mar 2025 09.05.07", NAIVE),
        ("%y%m%d %H%M%S %z", "250314 100507 +0100", AWARE),
        ("%F %T.%f %Z", "2025-03-14 04:05:07.000 EST", AWARE),
        ("%c", "Fri Mar 14 09:05:07 2025", NAIVE),
        ("%x %X", "03/14/25 09:05:07", NAIVE),
        ("%Y%j", "2025073", NAIVE.date()),
        ("%Hh%M", "09h05", time(9, 5)),
        ("%s", "1741943107", AWARE),
    ],
)
def test_a_time_format(column, format, text, expected):
    assert column([text, "-"], time_format={"t": format}).to_pylist() == [expected, None]
    with pytest.raises(InputError, match="'soon' in column 't' does not match --time-format"):
        column([text, "soon"], time_format={"t": format})


@pytest.mark.parametrize("format", ["%Y %Y", "%F %d", "%c %Y", "%x %m", "%X %H"])
def test_a_time_format_names_each_part_once(column, format):
    with pytest.raises(InputError, match="format"):
        column(["2025"], time_format={"t": format})


def test_a_time_format_without_a_year_is_not_in_1900(column, notes):
    (moment,) = column(["Mar 14 09:05"], time_format={"t": "%b %d %H:%M"}).to_pylist()
    assert -3 <= (datetime.now() - moment).days <= 366
    assert "has no year" in notes[0]
