import pytest

import index


@pytest.fixture
def db(blob):
    with index.open(blob) as database:
        yield database


@pytest.fixture
def other(db, blob):
    """A second handle on the same store, whose calls `blob` neither counts nor hooks."""
    with index.open(blob.inner) as database:
        yield database
