"""What every test shares: a harmless AWS environment, Hypothesis profiles, and store locations."""

import os
import socket
import uuid

import pytest
from hypothesis import HealthCheck, settings

from persist.testing import FaultyBlob
from tools import servers

BUCKET = "bitstrata-tests"

# Each run draws new examples. A failure prints how to repeat it.
_unhurried = {
    "deadline": None,
    "derandomize": False,
    "print_blob": True,
    "suppress_health_check": [HealthCheck.too_slow],
}
settings.register_profile("quick", max_examples=10, **_unhurried)
settings.register_profile("ci", max_examples=100, **_unhurried)
settings.register_profile("long", max_examples=2000, **_unhurried)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "ci"))


@pytest.fixture(scope="session", autouse=True)
def dummy_aws():
    """Hide the user's account. A test that asks for no server gets a port that never answers."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in servers.S3Server(reserved.getsockname()[1]).environment.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def moto(dummy_aws):
    with servers.moto_server() as server:
        server.create_bucket(BUCKET)
        yield server


@pytest.fixture(scope="session")
def minio(dummy_aws):
    if servers.find_minio() is None:
        reason = "MinIO is not installed: set MINIO_BINARY, or put `minio` on PATH"
        if os.environ.get("BITSTRATA_REQUIRE_MINIO") == "1":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    with servers.minio_server() as server:
        server.create_bucket(BUCKET)
        yield server


@pytest.fixture
def blob():
    return FaultyBlob()


def fresh_url(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def s3_url(moto, monkeypatch):
    """An empty prefix on moto, which subprocesses reach too."""
    return fresh_url(moto, monkeypatch)


@pytest.fixture
def minio_url(minio, monkeypatch):
    """An empty prefix on MinIO, which subprocesses reach too."""
    return fresh_url(minio, monkeypatch)


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    """A place for a new store, as a str: first a folder that does not exist yet, then S3."""
    if request.param == "s3":
        return request.getfixturevalue("s3_url")
    return str(tmp_path / "store")
