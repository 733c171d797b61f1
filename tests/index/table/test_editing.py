"""How `update` reads its values, and what `update` and `restore` say when they refuse."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from index import InputError
from persist import NotFoundError
from tests.index.table.driving import column


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
@pytest.mark.parametrize(
    "text",
    [
        "2025-07-04 15:30:00 Europe/Paris",
        "2025-07-04 15:30 CEST",
        "2025-07-04T15:30+02",
        "2025/7/4 13:30:00Z",
        "2025-07-04 13:30",
    ],
)
def test_update_reads_a_time_as_a_filter_does(db, zone, text):
    t = db.create_table("t", pa.table({"at": pa.nulls(1, pa.timestamp("s", zone))}))
    t.update("TRUE", {"at": text})
    assert column(t, "at") == [datetime(2025, 7, 4, 13, 30, tzinfo=UTC if zone else None)]
    assert t.count(f"\"at\" = '{text}'") == 1


def test_update_cuts_nothing_off_a_time(db):
    types = {"day": pa.date32(), "at": pa.timestamp("s")}
    t = db.create_table("t", pa.table({name: pa.nulls(1, kind) for name, kind in types.items()}))
    t.update("TRUE", {"day": "2025-07-04T00:00:00Z", "at": "4 Jul 2025 13:30"})
    for values in {"day": "2025-07-04 13:30"}, {"at": "2025-07-04 13:30:00.5"}, {"at": "infinity"}:
        with pytest.raises(InputError, match="cannot be stored"):
            t.update("TRUE", values)
    assert column(t, "day") + column(t, "at") == [date(2025, 7, 4), datetime(2025, 7, 4, 13, 30)]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"o.a": 2}, "o.a is a field inside the column 'o'. Only a whole column"),
        ({"k": 2}, "key k = 2 already. Choose another value, or first delete the row that has it$"),
    ],
)
def test_update_says_why_it_refuses(db, values, message):
    t = db.create_table("t", [{"k": 1, "o": {"a": 1}}, {"k": 2}], key="k")
    with pytest.raises(InputError, match=message):
        t.update("k = 1", values)


def test_restore_says_how_far_back_a_table_goes(db):
    db.create_table("t", [{"n": 1}])
    db.drop_table("t")
    t = db.create_table("t", [{"n": 2}])
    with pytest.raises(NotFoundError, match=r"version 2\. It was created at version 3, [^.]*$"):
        t.restore(2)
    with pytest.raises(NotFoundError, match="Another table had its name then"):
        t.restore(1)
