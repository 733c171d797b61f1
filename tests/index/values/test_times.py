"""The one grammar for times."""

import datetime as dt

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from index.values.times import TIME_TYPE, read_time, read_times

TIMES = {
    "2025-03-14": "2025-03-14 00:00",
    " 2025-03-14T10:05:07Z ": "2025-03-14 10:05:07",
    "2025-03-14 10:05": "2025-03-14 10:05",
    "2025-03-14T10:05:07.123456789+01:00": "2025-03-14 09:05:07.123456",
    "1969-12-31T23:59:59.9999999Z": "1969-12-31 23:59:59.999999",
    "0001-01-01T00:00:00Z": "0001-01-01 00:00",
    "2025/3/14 9:05:07,25": "2025-03-14 09:05:07.25",
    "20250314T100507Z": "2025-03-14 10:05:07",
    "14.03.2025": "2025-03-14 00:00",
    "14MAR25": "2025-03-14 00:00",
    "2025 Mar 14": "2025-03-14 00:00",
    "March 14th, 2025 at 1:05 PM": "2025-03-14 13:05",
    "[14/Mar/2025:10:05:07 -0700]": "2025-03-14 17:05:07",
    "Fri, 14 Mar 2025 10:05:07 GMT": "2025-03-14 10:05:07",
    "Fri Mar  7 10:05:07 PST 2025": "2025-03-07 18:05:07",
    "2025-03-14 10:05:07 +0100 CET m=+0.5": "2025-03-14 09:05:07",
    "2025-07-14 10:05:07 Europe/Paris": "2025-07-14 08:05:07",
    "2025-04-06 02:30:00 Pacific/Chatham": "2025-04-05 12:45",
    "2025-04-06 02:50:00 Pacific/Chatham": "2025-04-05 14:05",
    "/Date(1741946707000)/": "2025-03-14 10:05:07",
}
OTHERS = ["", "20140328", "1741946707", "03/04/2025", "13/04/2025", "2025-02-30", "0000-00-00"]
OTHERS += ["2025-03-14 24:30", "2025-03-14T10:61:00Z", "2025-03-14 10:05:07 INFO started", "10:05"]
OTHERS += ["2025-03-14 10:05:07 IST", "2025-03-14 10:05 localtime", "10.0.1.2", "epoch", "é", None]
OTHERS += ["2025-03-14T10:05+25:00", "0000-01-01", "Mar 14 10:05:07", "2025-03-14|1|2"]


def expected(text):
    return dt.datetime.fromisoformat(TIMES[text] + "Z") if text in TIMES else None


@pytest.mark.parametrize("text", [*TIMES, *filter(None, OTHERS)])
def test_one_text(text):
    assert read_times(pa.array([text])).to_pylist() == [expected(text)]
    time = read_time(text)
    count = time and (time[0] - time[1]) // 1000
    assert pa.array([count], TIME_TYPE).to_pylist() == [expected(text)]


@given(st.lists(st.sampled_from([*TIMES, *OTHERS])), st.sampled_from(["string", "large_string"]))
def test_neighbours_decide_nothing(texts, kind):
    times = read_times(pa.array(["skipped", *texts], kind)[1:])
    assert times.type == TIME_TYPE
    assert times.to_pylist() == list(map(expected, texts))
