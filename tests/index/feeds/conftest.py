import uuid
from collections import Counter

import pytest

from tests.index.feeds.places import Bucket, Folder
from tests.index.table.conftest import db, other

__all__ = ["db", "other"]


@pytest.fixture
def folder(db, tmp_path):
    return Folder(db, tmp_path / "in")


@pytest.fixture
def bucket(db, moto):
    client, name, requests = moto.client(), f"logs-{uuid.uuid4().hex[:8]}", Counter()
    client.create_bucket(Bucket=name)
    client.meta.events.register("before-call.s3", lambda model, **_: requests.update([model.name]))
    return Bucket(db, client, name, requests)


@pytest.fixture(params=["folder", "bucket"])
def place(request):
    return request.getfixturevalue(request.param)
