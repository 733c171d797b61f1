import logging

import pytest

from index.input import Files
from tests.index.input.reading import SMALL, table


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(write, request):
    """Reads content as one file, into a table."""
    usual = SMALL if "small_blocks" in request.fixturenames else None

    def load(
        content, name="data.csv", known=None, remembered=None, limits=usual, named=(), **options
    ):
        files = Files(write(content, name), **options)
        return table(files, known, remembered=remembered, limits=limits, named=frozenset(named))

    return load


@pytest.fixture
def small_blocks():
    """Makes `load` use small limits."""


@pytest.fixture
def notes():
    """The notes written so far."""
    written = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: written.append(record.getMessage())
    logging.getLogger("index").addHandler(handler)
    yield written
    logging.getLogger("index").removeHandler(handler)
