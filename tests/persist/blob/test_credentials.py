"""How often credentials are fetched, and what happens when a fetch fails."""

import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.persist.blob.conftest import ATTEMPTS, hasty, refusal
from tools.servers import Fault

KEYS = {"Version": 1, "AccessKeyId": "fetched", "SecretAccessKey": "secret"}


@pytest.fixture
def no_keys(proxy, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


@pytest.fixture
def provider(no_keys, tmp_path, monkeypatch):
    """Get credentials from a program whose first runs fail. Returns a count of its runs."""

    def install(failures):
        runs, script, config = (tmp_path / name for name in ("runs", "fetch.sh", "config"))
        script.write_text(
            f"echo >> '{runs}'; [ $(wc -l < '{runs}') -gt {failures} ] && echo '{json.dumps(KEYS)}'"
        )
        config.write_text(f"[default]\ncredential_process = sh '{script}'\n")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
        return lambda: len(runs.read_text())

    return install


def test_the_tasks_of_a_process_fetch_credentials_once(s3_url, provider):
    runs, sent = provider(failures=0), pickle.dumps(hasty(s3_url))
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda n: pickle.loads(sent).put_if_absent(f"{n}", b""), range(12)))
    assert runs() == 1


def test_a_failed_fetch_is_retried(s3_url, provider):
    runs = provider(failures=3)
    assert hasty(s3_url).put_if_absent("key", b"")
    assert runs() == 4


def test_a_fetch_that_keeps_failing_is_named_and_not_remembered(blob, provider):
    provider(failures=ATTEMPTS)
    assert refusal(blob.put_if_absent, "key", b"", match="no usable credentials").unapplied
    assert blob.put_if_absent("key", b"")


def test_refused_credentials_are_fetched_anew_for_the_next_call(blob, proxy, provider):
    runs = provider(failures=0)
    proxy.inject(Fault(status=400, code="InvalidToken"))
    assert not refusal(blob.get, "key", match="credentials were refused").refused
    assert (blob.get("key"), runs()) == (None, 2)


def test_expired_credentials_get_one_more_attempt_with_new_ones(blob, proxy, provider):
    runs = provider(failures=0)
    proxy.inject(Fault(status=400, code="ExpiredToken"))
    assert (blob.put_if_absent("key", b""), runs()) == (True, 2)
    proxy.inject(Fault(status=400, code="ExpiredToken", times=None))
    assert refusal(blob.put_if_absent, "other", b"", match="2 attempts: the credentials").unapplied


def test_a_role_is_asked_for_again_when_sts_fails(blob, proxy, no_keys, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("token")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/loader")
    error = b"<ErrorResponse><Error><Code>Refused</Code></Error></ErrorResponse>"
    proxy.inject(Fault("POST", status=400, body=error), Fault("POST", status=403, body=error))
    assert refusal(blob.put_if_absent, "key", b"", match="2 attempts: .*no usable cred").unapplied


def test_a_new_handle_sees_a_changed_credentials_file(
    s3_url, proxy, no_keys, tmp_path, monkeypatch
):
    file = tmp_path / "credentials"
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    for moment, name in enumerate(["first", "second"]):
        file.write_text(f"[default]\naws_access_key_id = {name}\naws_secret_access_key = x\n")
        os.utime(file, (moment, moment))
        hasty(s3_url).get("key")
        assert f"Credential={name}/" in proxy.requests[-1].headers["authorization"]


def test_a_client_that_cannot_be_made_has_written_nothing(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "not a url")
    assert refusal(hasty("s3://bucket").put_if_absent, "key", b"", match="not a url").unapplied
