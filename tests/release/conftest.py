"""The stores that each format was released with, and what they must hold."""

import json
import shutil
from functools import cache, partial
from pathlib import Path

import pyarrow as pa
import pytest

from tests.release import older
from tools import fixture

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURE = Path(__file__).with_name("format1")
FIXTURE_2 = Path(__file__).with_name("format2")
FIXTURE_3 = Path(__file__).with_name("format3")


class Fixture:
    """A folder that `tools.fixture` wrote."""

    def __init__(self, folder):
        self.folder, self.store = folder, folder / "store"
        self.expected = json.loads((folder / "expected.json").read_text())

    def rows(self, name):
        return pa.ipc.open_file(self.folder / f"{name}.arrow").read_all()

    def copy(self, folder):
        return shutil.copytree(self.store, folder / "store")

    def upgraded(self, folder):
        """Return format 1's store, as it was after this format had written to it."""
        store = Fixture(FIXTURE).copy(folder)
        return shutil.copytree(self.folder / "upgrade", store, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def today(tmp_path_factory, moto):
    """What this build writes."""
    folder = tmp_path_factory.mktemp("fixture") / "today"
    fixture.write(folder, moto.client())
    return Fixture(folder)


def chosen(request):
    if request.param == "today":
        return request.getfixturevalue("today")
    return Fixture(FIXTURE.with_name(request.param))


@pytest.fixture(params=["format1", "format2", "format3", "today"])
def any_format(request):
    return chosen(request)


@pytest.fixture(params=["format2", "format3", "today"])
def format2(request):
    """A fixture that has what format 2 added."""
    return chosen(request)


@pytest.fixture(params=["format3", "today"])
def format3(request):
    return chosen(request)


@pytest.fixture(scope="session")
def older_code(tmp_path_factory):
    """Gives a folder with the code of an older release, by its number."""
    return cache(partial(older.check_out, REPOSITORY, tmp_path_factory.mktemp("releases")))


@pytest.fixture(scope="session")
def expected():
    return Fixture(FIXTURE).expected


@pytest.fixture(scope="session")
def kinds():
    return Fixture(FIXTURE).rows("kinds")


@pytest.fixture
def copy(tmp_path):
    return Fixture(FIXTURE).copy(tmp_path)


def in_any_order(updates):
    return sorted(json.dumps(list(each), default=bytes.hex, sort_keys=True) for each in updates)


def assert_same_columns(found, wanted):
    """Compare tables. Arrow's equality has no NaN equal to itself, and -0.0 equal to 0.0."""
    assert found.schema == wanted.schema
    for field, ours, theirs in zip(found.schema, found.columns, wanted.columns, strict=True):
        if pa.types.is_floating(field.type):
            assert repr(ours.to_pylist()) == repr(theirs.to_pylist()), field
        else:
            assert ours.equals(theirs), field
